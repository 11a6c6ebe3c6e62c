"""Stable-Baselines3 and its JAX port SBX, each with its updates grouped, which is their fastest setting."""

import importlib

import ale_py  # noqa: F401
import numpy as np
import panda_gym  # noqa: F401
import pybullet_envs_gymnasium  # noqa: F401
import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecFrameStack
from work import PONG, measure


def start(work, library):
    torch.set_num_threads(1)
    name, policy = work.algorithm, "MlpPolicy"
    options = {"batch_size": work.batch_size, "policy_kwargs": {"net_arch": list(work.hidden)}, "seed": 0}
    if work.env == PONG:
        env = VecFrameStack(make_atari_env(PONG, work.n_envs, seed=0, env_kwargs={"frameskip": 1}), 4)
        policy, options["policy_kwargs"] = "CnnPolicy", {}  # Its own ends in one layer of 512.
    else:
        env = make_vec_env(work.env, work.n_envs, seed=0)
    if work.on_policy:
        passes = {"ppo": "n_epochs", "trpo": "n_critic_updates"}
        options |= {"n_steps": work.rollout_steps} | ({passes[name]: work.updates} if name in passes else {})
    else:
        options |= {
            "train_freq": work.rollout_steps,
            "gradient_steps": work.updates,
            "buffer_size": work.buffer_size,
            "learning_starts": work.learning_starts,
        }
    if name == "a2c":
        del options["batch_size"]
    if name == "her":
        name, policy, options["replay_buffer_class"] = "ddpg", "MultiInputPolicy", HerReplayBuffer
    if name in ("ddpg", "td3"):
        zeros = np.zeros(env.action_space.shape)
        options["action_noise"] = NormalActionNoise(zeros, zeros + 0.2)
    package = "sbx" if library == "sbx" else "sb3_contrib" if name == "trpo" else "stable_baselines3"
    module = importlib.import_module(package)
    if policy == "MultiInputPolicy":  # SBX's DDPG, a special case of its TD3, does not list this policy.
        policy = module.TD3.policy_aliases[policy]
    model = getattr(module, name.upper())(policy, env, **options)
    if work.full_buffer:
        buffer = model.replay_buffer
        for column in (buffer.observations, buffer.next_observations, buffer.actions, buffer.rewards):
            column[:] = np.random.default_rng(0).uniform(-1, 1, column.shape)
        buffer.full = True
    return lambda steps: model.learn(steps, reset_num_timesteps=False)


measure(start)
