"""Video recording of a saved policy."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import gymnasium
import numpy as np

from tune.envs import extras
from tune.envs.factory import make_env
from tune.envs.masks import split_observation
from tune.envs.output_capture import suppress_output
from tune.envs.vector.child_process import describe_exception
from tune.envs.wrappers import get_time_limit
from tune.errors import InputError
from tune.global_random import GlobalRandomState
from tune.spec.environments import EnvSpec
from tune.spec.parsing.files import write_atomically
from tune.training.evaluators.results import MAX_EPISODE_STEPS
from tune.training.inference.policy import LoadedPolicy

VIDEO_FORMATS = {".mp4": ("libx264", "yuv420p"), ".webm": ("libvpx", "yuv420p"), ".gif": ("gif", "rgb8")}
"""FFmpeg's (codec, pixel format), by file suffix."""
MAX_FRAMES_PER_SECOND = 30


def check_video(path: Path) -> None:
    """Raises `InputError` if the suffix of `path` is unsupported or the video extra is missing."""
    if path.suffix.lower() not in VIDEO_FORMATS:
        raise InputError(f"--video must end in one of {', '.join(VIDEO_FORMATS)}, got {path}.")
    extras.require_extra("video", "--video")


def record_video(policy: LoadedPolicy, spec: EnvSpec, seed: int, path: Path) -> None:
    """Streams the frames of one episode to the video file `path`."""
    import imageio_ffmpeg

    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    # Otherwise FFmpeg is started by a fork, which JAX's threads make unsafe.
    os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")
    with ExitStack() as cleanup:
        cleanup.enter_context(suppress_output())
        cleanup.enter_context(GlobalRandomState(seed).activate())
        try:
            env = cleanup.enter_context(make_env(spec.with_arguments({"render_mode": "rgb_array"})))
            frame_rate = env.metadata.get("render_fps") or MAX_FRAMES_PER_SECOND
            stride = int(np.ceil(frame_rate / MAX_FRAMES_PER_SECOND))
            frames = _render_frames(policy, env, seed, stride)
            first_frame = next(frames)
            height, width, _ = first_frame.shape
        except Exception as error:
            raise InputError(
                f"{spec.id} cannot be rendered with render_mode='rgb_array': {describe_exception(error)}"
            ) from error
        codec, pixel_format = VIDEO_FORMATS[path.suffix.lower()]
        writer = imageio_ffmpeg.write_frames(
            str(cleanup.enter_context(write_atomically(path))),
            (width, height),
            fps=frame_rate / stride,
            codec=codec,
            pix_fmt_out=pixel_format,
            macro_block_size=2,
            output_params=["-f", path.suffix.lower()[1:]],
        )
        cleanup.callback(writer.close)
        writer.send(None)
        for frame in chain([first_frame], frames):
            writer.send(frame)


def _render_frames(policy: LoadedPolicy, env: gymnasium.Env, seed: int, stride: int) -> Iterator[np.ndarray]:
    policy.reset()
    observation, _ = env.reset(seed=seed)
    for step in range(get_time_limit(env) or MAX_EPISODE_STEPS):
        if step % stride == 0:
            yield np.ascontiguousarray(np.asarray(env.render(), np.uint8)[..., :3])
        observation, _, terminated, truncated, _ = env.step(policy(*split_observation(env, observation)))
        if terminated or truncated:
            return
