"""Atari games with the preprocessing of Mnih et al., 2015, except that rewards are not clipped."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Env
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TimeLimit

ENTRY_POINT = "ale_py.env:AtariEnv"
FRAME_STACK_SIZE = 4


def make_atari_env(entry: Registration, limit: int | None, frameskip: int = 4, **kwargs: Any) -> Env:
    """Builds the game `entry` with stacked frames, truncated after `limit` agent steps."""
    # The preprocessing reads its two screens directly, so the game can return the cheaper RAM.
    game = gymnasium.make(entry, disable_env_checker=True, frameskip=1, obs_type="ram", **kwargs).unwrapped
    height, width = game.ale.getScreenDims()  # type: ignore[attr-defined]
    game.observation_space = gymnasium.spaces.Box(0, 255, (height, width), np.uint8)
    env = FrameStackObservation(AtariPreprocessing(game, frame_skip=frameskip), FRAME_STACK_SIZE)
    frames = (entry.kwargs | kwargs).get("max_num_frames_per_episode")
    limit = limit or entry.max_episode_steps or (frames and math.ceil(frames / frameskip))
    return TimeLimit(env, limit) if limit else env
