"""Validates and classifies an environment before any training."""

import sys
import time
import traceback
from collections.abc import Collection, Generator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import Space, spaces

from tune.envs import registry
from tune.envs.compiled.registry import find_jax_env_entry
from tune.envs.error_locations import locate_methods, locate_user_line
from tune.envs.factory import make_env
from tune.envs.goals import find_goal_interface_error
from tune.envs.info_metrics import get_info_metrics, get_success
from tune.envs.isolation.shared_state import detect_shared_state
from tune.envs.masks import detect_action_mask, make_mask_check, sample_valid_action
from tune.envs.output_capture import suppress_output
from tune.envs.spaces import DEFAULT_FIELD, SpaceAdapter, needs_scaling
from tune.envs.vector.child_process import ChildProcess, describe_exception
from tune.envs.wrappers import get_time_limit, reject_running_statistics
from tune.errors import InputError
from tune.global_random import GlobalRandomState
from tune.spec.environments import EnvInfo, EnvSpec

PROBE_STEPS = 3
OLD_GYM_MESSAGE = "This is the old Gym interface."
MAX_EPISODE_STEPS = 10_000
"""Bounds the search for `info` keys, unless a time limit needs more steps for one episode."""
MAX_SEARCH_EPISODES = 10
_ids_with_shared_state: set[str] = set()
"""Their first probe may have left state in this process, so later probes run in a child."""


class _ResultError(InputError):
    """The environment's `method` returned a value that violates Gymnasium's interface."""

    def __init__(self, method: str, problem: str) -> None:
        super().__init__(f"`{method}` {problem}")
        self.method = method


@dataclass
class _StepRecord:
    """What the probe has observed of an environment's steps."""

    durations: list[float] = field(default_factory=list)
    has_success: bool = False
    info_keys: tuple[str, ...] | None = None

    def add_info(self, info: Mapping[str, Any], is_last_step: bool) -> None:
        self.has_success |= get_success(info) is not None
        if is_last_step:
            self.info_keys = tuple(dict.fromkeys([*(self.info_keys or ()), *get_info_metrics(info)]))


def inspect_env(spec: EnvSpec, needs_success: bool = False, needed_keys: Collection[str] = ()) -> EnvInfo:
    """Returns the properties of `spec`, or raises `InputError` if the environment is invalid.

    `needs_success` and `needed_keys`, which are keys of `info`, run whole episodes if necessary, since
    only an episode's last step may report them.
    """
    entry = registry.find_registration(spec.id)
    shares_state = spec.isolated or spec.id in _ids_with_shared_state
    spec = spec.model_copy(update={"isolated": False, "has_action_mask": None})
    # JAX fixes its thread count and claims the GPU at its first computation, so it must run in a child.
    is_wrapped_jax_env = entry and entry.entry_point == registry.ADAPTER and spec.wrappers
    if shares_state or is_wrapped_jax_env or registry.is_library_reference(spec.id):
        entries = registry.get_portable_entries(spec.id) if shares_state else {}
        with closing(ChildProcess(_probe_in_child, spec, needs_success, needed_keys, entries)) as child:
            return child.receive()
    info = _probe_in_process(spec, needs_success, needed_keys)
    if info.shares_state:
        _ids_with_shared_state.add(spec.id)
    return info


def check_info_key(key: str, info: EnvInfo, subject: str) -> None:
    """Raises `InputError` if the probe's episodes ended without `key`. `subject` starts the message."""
    if info.info_keys is not None and key not in info.info_keys:
        available = (
            f"Its numeric keys are {', '.join(info.info_keys)}." if info.info_keys else "Add it there."
        )
        raise InputError(f"{subject} has no numeric info[{key!r}] at an episode's last step. {available}")


def _probe_in_child(
    spec: EnvSpec, needs_success: bool, needed_keys: Collection[str], entries: dict[str, Any]
) -> Generator[EnvInfo]:
    gymnasium.registry.update(entries)
    yield _probe_in_process(spec, needs_success, needed_keys)


def _probe_in_process(spec: EnvSpec, needs_success: bool, needed_keys: Collection[str]) -> EnvInfo:
    try:
        with suppress_output(), GlobalRandomState(0).activate(), ExitStack() as cleanup:
            env = cleanup.enter_context(make_env(spec))
            reject_running_statistics(env)
            space_adapter = SpaceAdapter(env.observation_space, env.action_space)
            compiled = find_jax_env_entry(spec) is not None
            record = _StepRecord(info_keys=()) if compiled else _probe_wrapped_env(env)
            if not compiled:
                _search_episodes(env, record, needs_success, needed_keys)
            info = _describe_env(env, space_adapter, compiled, record)
            shares_state = not registry.is_built_in(spec) and detect_shared_state(env, spec)
            if shares_state:
                with suppress(Exception):  # The second copy may have closed the shared simulator.
                    cleanup.close()
    except InputError as error:
        raise InputError(f"{spec.id}: {error}") from None
    except (Exception, SystemExit) as error:
        # `gymnasium.make` re-raises a constructor's TypeError from its own frame.
        cause: Any = error.__cause__ if type(error.__cause__) is type(error) is TypeError else error
        frame = traceback.extract_tb(cause.__traceback__)[-1]
        location = locate_user_line(cause) or f"{frame.filename}, line {frame.lineno}"
        raise InputError(
            f"{spec.id} failed during validation: {describe_exception(cause)} ({location})"
            f"{_get_mujoco_hint(cause)}"
        ) from error
    return replace(info, shares_state=shares_state)


def _describe_env(env: gymnasium.Env, adapter: SpaceAdapter, compiled: bool, record: _StepRecord) -> EnvInfo:
    space, shapes, metadata = env.observation_space, adapter.spaces, env.unwrapped.metadata
    fields = space.spaces if isinstance(space, spaces.Dict) else {DEFAULT_FIELD: space}
    boxes = {str(name): member for name, member in fields.items() if isinstance(member, spaces.Box)}
    has_image = any(member.is_image for member in shapes.fields)
    is_locomotion = shapes.action_kind == "Box" and shapes.action_size >= 3
    return EnvInfo(
        actions=shapes.action_kind,
        bounded_actions=adapter.bounded,
        kind="pixels" if has_image else "locomotion" if is_locomotion else "control",
        compiled=compiled,
        reports_success=record.has_success,
        info_keys=record.info_keys,
        seconds_per_step=median(record.durations) if record.durations else None,
        observations=_classify_observations(space, has_image),
        action_size=shapes.action_size,
        shapes=str(shapes),
        goal_fault=find_goal_interface_error(env),
        max_episode_steps=get_time_limit(env),
        box_ranks={name: len(box.shape) for name, box in boxes.items()},
        byte_images=not any(map(needs_scaling, boxes.values())),
        has_tasks=compiled and metadata.get("tune.tasks", False),
        measure=metadata.get("tune.measure", "return"),
        observation_bytes=shapes.observation_bytes,
        has_action_mask=not compiled and detect_action_mask(env, *env.reset(seed=0)),
    )


def _get_mujoco_hint(error: BaseException) -> str:
    """Names the installed version if `error` is of a type that a changed MuJoCo interface raises."""
    module = [frame.f_globals for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
    is_interface_error = isinstance(error, AssertionError | AttributeError | TypeError)
    if not (is_interface_error and "mujoco" in sys.modules and module.get("mujoco") is sys.modules["mujoco"]):
        return ""
    package = module["__name__"].partition(".")[0]
    return (
        f". {package} is probably incompatible with the installed MuJoCo {module['mujoco'].__version__}: "
        "upgrade it, or install a MuJoCo version that it supports."
    )


def _search_episodes(
    env: gymnasium.Env, record: _StepRecord, needs_success: bool, keys: Collection[str]
) -> None:
    """Takes random actions until `record` has what is needed. Some keys appear only in some episodes."""
    episode_count, step, is_over = 0, 0, True
    for _ in range(max(get_time_limit(env) or 0, MAX_EPISODE_STEPS)):
        lacks_keys = not set(keys) <= set(record.info_keys or ())
        if not (lacks_keys or (needs_success and not record.has_success)):
            return
        if is_over:
            if episode_count == (MAX_SEARCH_EPISODES if lacks_keys else 1):
                return
            observation, info = env.reset(seed=episode_count)
            episode_count, step = episode_count + 1, 0
        action, step = sample_valid_action(env, observation, info, step), step + 1
        observation, _, terminated, truncated, info = env.step(action)
        record.add_info(info, is_over := bool(terminated or truncated))


def _classify_observations(space: Space, has_image: bool) -> Literal["vector", "image", "dict", "other"]:
    if isinstance(space, spaces.Box):
        return "image" if has_image else "vector"
    return "dict" if isinstance(space, spaces.Dict) else "other"


def _probe_wrapped_env(env: gymnasium.Env) -> _StepRecord:
    try:
        return _probe_steps(env)
    except _ResultError as error:
        wrapper_methods = ("observation", "reward") if error.method == "step" else ("observation",)
        locations = " or ".join(locate_methods(env, (error.method, *wrapper_methods)))
        raise InputError(f"{error} See {locations}." if locations else str(error)) from None
    except (TypeError, ValueError) as error:
        # A wrapper's error hides the inner environment's fault, which probing that one reports.
        if not isinstance(error, InputError) and env is not env.unwrapped:
            _probe_wrapped_env(env.unwrapped)
        raise


def _probe_steps(env: gymnasium.Env) -> _StepRecord:
    """Validates `reset` and `step`."""
    record = _StepRecord()
    observation, info = _reset_env(env)
    _check_observation(env.observation_space, observation, "reset")
    check_mask = make_mask_check(env, observation, info)
    env.action_space.seed(0)
    for step in range(PROBE_STEPS):
        action, start_time = sample_valid_action(env, observation, info, step), time.perf_counter()
        result: Any = env.step(action)
        record.durations.append(time.perf_counter() - start_time)
        length = len(result) if isinstance(result, tuple | list) else None
        if length != 5:
            actual = f"four. {OLD_GYM_MESSAGE}" if length == 4 else f"{result!r:.200}."
            expected = "five values (observation, reward, terminated, truncated, info)"
            raise _ResultError("step", f"must return {expected}, not {actual}")
        observation, reward, terminated, truncated, info = result
        _check_observation(env.observation_space, observation, "step")
        if np.size(reward) != 1 or not _is_finite(reward):
            raise _ResultError("step", f"returned the reward {reward!r}, which is not one finite number.")
        if not isinstance(info, dict):
            raise _ResultError("step", f"returned the info {info!r:.200}, which is not a dict.")
        record.add_info(info, bool(terminated or truncated))
        if terminated or truncated:
            break
        check_mask(observation, info, step + 1)
    return record


def _reset_env(env: gymnasium.Env) -> Any:
    try:
        result = env.reset(seed=0)
    except TypeError as error:
        if "unexpected keyword argument 'seed'" in str(error):
            message = f"must take `seed` and `options`, but takes no seed. {OLD_GYM_MESSAGE}"
            raise _ResultError("reset", message) from None
        raise
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise _ResultError("reset", f"must return (observation, info), not one value. {OLD_GYM_MESSAGE}")
    return result


def _check_observation(space: Space, observation: Any, call: str, path: str = "") -> None:
    prefix = f"returned an observation{path}"
    is_sequence = isinstance(observation, tuple | list | np.ndarray)
    if isinstance(space, spaces.Dict) and isinstance(observation, Mapping):
        for key, member in space.items():
            if key not in observation:
                raise _ResultError(call, f"{prefix} without the key {key!r}.")
            _check_observation(member, observation[key], call, f"{path}[{key!r}]")
    elif isinstance(space, spaces.Tuple) and is_sequence and len(observation) == len(space):
        for index, member in enumerate(space.spaces):
            _check_observation(member, observation[index], call, f"{path}[{index}]")
    elif not _matches_space(space, observation):
        actual = f"{observation!r:.200}"
        if isinstance(observation, np.ndarray):
            actual = f"of shape {observation.shape} and type {observation.dtype}"
        raise _ResultError(call, f"{prefix} {actual} that does not match its space, {space}.")
    elif not _is_finite(observation):
        raise _ResultError(call, f"{prefix} with a NaN or infinite entry.")


def _matches_space(space: Space, observation: Any) -> bool:
    if isinstance(space, spaces.Box) and space.dtype != np.uint8:
        # Training relies on neither a vector's precision nor its bounds, and they are often misdeclared.
        return np.shape(observation) == space.shape and _is_numeric(observation)
    return space.contains(observation)


def _is_numeric(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "fiub"


def _is_finite(value: Any) -> bool:
    return _is_numeric(value) and bool(np.isfinite(value).all())
