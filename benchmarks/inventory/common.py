"""What tune's and sb3-contrib's interpreters share: the environment, the episodes and the timed work."""

import runpy
import time

import numpy as np

EVALUATION_SEED = 1_000_000
"""The first seed of the reported episodes. Rules are tuned on seeds from 0."""
N_ENVS, ROLLOUT_STEPS, BATCH_SIZE, EPOCHS, HIDDEN = 8, 256, 64, 10, (64, 64)
"""The work of the speed comparison: MaskablePPO's defaults, with a rollout split over 8 environments."""
ROLLOUT_SIZE = N_ENVS * ROLLOUT_STEPS


def load_env_class(reference):
    path, _, name = reference.rpartition(":")
    return runpy.run_path(path)[name]


def play_episodes(env, act, first_seed, episode_count):
    """Returns a row of (profit, fill rate) for each episode. `act` takes an observation and its mask."""
    rows = []
    for seed in range(first_seed, first_seed + episode_count):
        (observation, info), profit, done = env.reset(seed=seed), 0.0, False
        while not done:
            mask = env.action_masks()
            action = act(observation, mask)
            if not mask[action]:
                raise ValueError(f"Invalid action {action} in the episode with {seed=}.")
            observation, reward, terminated, truncated, info = env.step(action)
            profit, done = profit + reward, terminated or truncated
        rows.append((profit, info["fill_rate"]))
    return np.array(rows)


def measure_speed(train, rollout_count):
    """Returns environment steps per CPU second of `train(steps)`, after one rollout of warm-up."""
    train(ROLLOUT_SIZE)
    start_time = time.process_time()
    train(rollout_count * ROLLOUT_SIZE)
    return rollout_count * ROLLOUT_SIZE / (time.process_time() - start_time)
