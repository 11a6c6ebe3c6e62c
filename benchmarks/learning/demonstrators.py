"""Scripted demonstrations, for the learning benchmark."""

import numpy as np

from tune.envs.datasets.writer import write_dataset
from tune.envs.factory import make_env
from tune.envs.names import resolve_env
from tune.training.inference.collection import run_episode


def pick_and_place(observation):
    """Hovers over the cube, sinks around it, closes the fingers and carries it to the goal."""
    hand, opening, cube = (
        observation["observation"][:3],
        observation["observation"][6],
        observation["achieved_goal"],
    )
    if np.linalg.norm(cube - hand) < 0.02:
        target, fingers = (observation["desired_goal"] + hand - cube if opening < 0.05 else cube), -1
    else:
        target, fingers = cube + np.array([0, 0, min(0.06, 2 * np.linalg.norm((cube - hand)[:2]))]), 1
    return np.float32([*np.clip(15 * (target - hand), -1, 1), fingers])


def record_demonstrations(env_name, controller, episodes, directory):
    rng = np.random.default_rng(0)

    def act_with_noise(observation):
        action = controller(observation)
        return np.float32(np.clip(action + rng.normal(0, 0.1, action.shape), -1, 1))

    with make_env(resolve_env(env_name)) as env:
        return write_dataset(
            str(directory), env, (run_episode(env, act_with_noise, n) for n in range(episodes))
        )
