"""The preprocessing of `tune.envs.simulators.atari`, as wrappers and arguments that the Zoo can load."""

import re

from tune.spec.environments import TIME_LIMIT_KEY, EnvInfo, EnvSpec
from tune.study.export.rl_zoo.translation import Settings, Translation

DEFAULT_FRAME_SKIP = 4


def is_atari(env: EnvSpec, info: EnvInfo) -> bool:
    """Returns whether `env` is an Atari game."""
    if re.fullmatch(r"ALE/.+|\w+NoFrameskip-v[04]", env.id):
        return True
    # An id such as Pong-v4 has no marker, but the shape of its preprocessed frames identifies it.
    return bool(re.fullmatch(r"\w+-v[04]", env.id)) and info.shapes.startswith("observation (84, 84, 4) ")


def has_atari_preprocessing(env: EnvSpec, info: EnvInfo) -> bool:
    """Returns whether tune applies its frame preprocessing to `env`."""
    return is_atari(env, info) and "obs_type" not in env.kwargs


def convert_atari_arguments(env: EnvSpec) -> Settings:
    """Returns the game's arguments for use with a frame-skip wrapper, with the time limit in frames."""
    frame_skip = env.kwargs.get("frameskip", DEFAULT_FRAME_SKIP)
    time_limit = {TIME_LIMIT_KEY: env.time_limit * frame_skip} if env.time_limit else {}
    return env.kwargs | {"frameskip": 1} | time_limit


def add_atari_wrappers(state: Translation) -> None:
    """Appends individual wrappers, because `AtariWrapper` always presses FIRE on reset."""
    frame_skip = state.env.kwargs.get("frameskip", DEFAULT_FRAME_SKIP)
    module = "stable_baselines3.common.atari_wrappers"
    state.wrappers += [
        {f"{module}.NoopResetEnv": {"noop_max": 30}},
        *([{f"{module}.MaxAndSkipEnv": {"skip": frame_skip}}] if frame_skip > 1 else []),
        "gymnasium.wrappers.GrayscaleObservation",
        {"rl_zoo3.wrappers.YAMLCompatResizeObservation": {"shape": [84, 84]}},
        {"gymnasium.wrappers.FrameStackObservation": {"stack_size": 4}},
    ]
    if limit := state.env.time_limit:
        state.notes.append(f"{TIME_LIMIT_KEY}={limit}: SB3 includes up to 30 no-op frames after a reset")
