"""sb3-contrib's MaskablePPO. Prints JSON for `speed ENV ROLLOUTS` or `profit ENV STEPS SEED EPISODES`."""

import json
import sys

import common
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize


def make_model(envs, seed):
    work = {"n_steps": common.ROLLOUT_STEPS, "batch_size": common.BATCH_SIZE, "n_epochs": common.EPOCHS}
    networks = {"net_arch": list(common.HIDDEN)}
    return MaskablePPO("MultiInputPolicy", envs, policy_kwargs=networks, seed=seed, **work)


def measure_speed(env_class, rollout_count):
    model = make_model(DummyVecEnv([env_class] * common.N_ENVS), 0)
    return common.measure_speed(lambda steps: model.learn(steps, reset_num_timesteps=False), rollout_count)


def measure_profit(env_class, steps, seed, episode_count):
    """Normalizes observations and rewards, since quantities and money are far from unit scale."""
    env = env_class()
    keys = [key for key, space in env.observation_space.items() if isinstance(space, spaces.Box)]
    envs = VecNormalize(DummyVecEnv([env_class] * common.N_ENVS), norm_obs_keys=keys)
    model = make_model(envs, seed).learn(steps)

    def act(observation, mask):
        return int(model.predict(envs.normalize_obs(observation), action_masks=mask, deterministic=True)[0])

    return common.play_episodes(env, act, common.EVALUATION_SEED, episode_count).tolist()


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)  # Its fastest setting.
    command, reference, *numbers = sys.argv[1:]
    measure = {"speed": measure_speed, "profit": measure_profit}[command]
    print(json.dumps(measure(common.load_env_class(reference), *map(int, numbers))))
