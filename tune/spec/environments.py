"""Environment specifications, probed properties and short names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from tune.errors import InputError
from tune.spec.parsing.tagged_values import CONSTRUCTOR_DEFAULT, decode_arguments
from tune.spec.security.privacy import split_call

ActionKind = Literal["Box", "Discrete", "MultiDiscrete", "MultiBinary", "Mixed"]
"""A Dict or Tuple space has the kind of its concatenated members: "Mixed" if only some are discrete."""
type EnvKind = Literal["control", "locomotion", "pixels"]
TIME_LIMIT_KEY = "max_episode_steps"
"""The keyword argument that sets the time limit of any environment."""
OBJECT_PREFIX = "python/"
"""Starts the id of a class or factory that was passed from Python, and that no other program can import."""


def get_wrapper_prefix(wrapper: str) -> str:
    """Returns `Name.` for `file.py:Name(4)`. The key `Name.size` in `kwargs` is that wrapper's `size`."""
    return re.split(r"[.:]", split_call(wrapper.strip())[0])[-1] + "."


class EnvSpec(BaseModel):
    """The serializable description from which any process constructs an environment."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str
    """A Gymnasium id, `module:Id`, `/absolute/file.py:ClassOrFactory`, `gymnax:Name` or `brax:name`."""
    kwargs: dict[str, Any] = {}
    """The constructor's arguments, and those of the wrappers as `WrapperName.argument`."""
    wrappers: tuple[str, ...] = ()
    isolated: bool = False
    """Whether each instance needs its own process, because instances in one process share state."""
    scale_images: bool = True
    """Whether images are scaled by their space's bounds. Format 1 divided every image by 255."""
    has_action_mask: bool | None = None
    """Whether observations carry the action mask. The probe sets it; None, as in format 1, ignores masks."""

    def with_arguments(self, arguments: Mapping[str, Any]) -> Self:
        """Returns a copy with `arguments` merged into `kwargs`. `CONSTRUCTOR_DEFAULT` removes a key."""
        merged = {**self.kwargs, **arguments}
        kwargs = {name: value for name, value in merged.items() if value != CONSTRUCTOR_DEFAULT}
        return self.model_copy(update={"kwargs": kwargs})

    def make_eval_spec(
        self, train_wrapper_count: int, eval_wrappers: Sequence[str], arguments: Mapping[str, Any]
    ) -> Self:
        """Returns a copy with `arguments`, and `eval_wrappers` in place of the last `train_wrapper_count`."""
        wrappers = (*self.wrappers[: len(self.wrappers) - train_wrapper_count], *eval_wrappers)
        removed = tuple({*map(get_wrapper_prefix, self.wrappers)} - {*map(get_wrapper_prefix, wrappers)})
        merged = self.with_arguments(arguments).kwargs
        kwargs = {name: value for name, value in merged.items() if not name.startswith(removed)}
        return self.model_copy(update={"wrappers": wrappers, "kwargs": kwargs})

    def get_wrapper_arguments(self, wrapper: str) -> dict[str, Any]:
        """Returns the decoded arguments that override those in the call `wrapper`."""
        prefix = get_wrapper_prefix(wrapper)
        return decode_arguments(
            {k.removeprefix(prefix): v for k, v in self.kwargs.items() if k.startswith(prefix)}
        )

    @property
    def arguments(self) -> dict[str, Any]:
        """The decoded constructor arguments, without the time limit and the wrappers' arguments."""
        prefixes = tuple(map(get_wrapper_prefix, self.wrappers))
        return decode_arguments(
            {k: v for k, v in self.kwargs.items() if k != TIME_LIMIT_KEY and not k.startswith(prefixes)}
        )

    @property
    def time_limit(self) -> int | None:
        """The validated `max_episode_steps` in `kwargs`, or None."""
        steps = self.kwargs.get(TIME_LIMIT_KEY)
        if steps is not None and not (type(steps) in (int, float) and 1 <= steps < 2**31 and steps % 1 == 0):
            raise InputError(f"{TIME_LIMIT_KEY}={steps!r} must be a whole number from 1 to {2**31 - 1:,}.")
        return steps and int(steps)


@dataclass(frozen=True)
class EnvInfo:
    """The probed properties of an environment. Defaults may depend on these, never on its name."""

    actions: ActionKind
    bounded_actions: bool
    kind: EnvKind
    compiled: bool
    """Whether the environment is pure JAX and runs inside the compiled training loop."""
    reports_success: bool
    """Whether `info` has the key `is_success` or `success`."""
    observations: Literal["vector", "image", "dict", "other"] = "vector"
    action_size: int = 1
    shapes: str = ""
    """The observation and action shapes. A policy is compatible with any environment with equal shapes."""
    goal_fault: str | None = "it has no goals"
    """Why the environment does not implement Gymnasium's goal interface, or None if it does."""
    has_tasks: bool = False
    """Whether the environment is a task distribution that a meta-learner can sample."""
    measure: Literal["return", "error"] = "return"
    """The evaluation metric. An error is minimized."""
    observation_bytes: int = 0
    max_episode_steps: int | None = None
    """The time limit. `None` if there is none, or the study did not record it."""
    box_ranks: dict[str, int] | None = None
    """The number of axes of each Box field of an observation, before conversion."""
    byte_images: bool | None = None
    """Whether every image has the bounds 0 and 255."""
    shares_state: bool = False
    """Whether two instances in one process interfere, or cannot both be constructed."""
    has_action_mask: bool = False
    info_keys: tuple[str, ...] | None = None
    """The keys with a numeric value in the `info` of an episode's last step. `None` if no episode ended."""
    seconds_per_step: float | None = field(default=None, compare=False)
    """The median duration of the probe's steps. `None` for a compiled environment."""


@dataclass(frozen=True)
class NamedEnv:
    """The Gymnasium id and family that a short name stands for."""

    id: str
    family: str
    extra: str | None = None
    """The package extra that installs the environment's dependencies."""


def _make_entries(family: str, id_format: str, names: str, extra: str | None = None) -> dict[str, NamedEnv]:
    """Returns an entry for each of the space-separated `names`."""
    return {name: NamedEnv(id_format.format(name), family, extra) for name in names.split()}


_PYBULLET_NAMES = (
    "HalfCheetah Ant Hopper Walker2D Humanoid Reacher "
    "InvertedPendulum InvertedDoublePendulum InvertedPendulumSwingup CartPoleContinuous"
)
NAMED_ENVS: dict[str, NamedEnv] = {
    **_make_entries("PyBullet", "{}BulletEnv-v0", _PYBULLET_NAMES),
    **_make_entries("classic control", "{}-v1", "Pendulum"),
    **_make_entries("classic control", "{}-v0", "MountainCarContinuous"),
    **_make_entries("classic control", "{}-v1", "CartPole Acrobot"),
    **_make_entries("classic control", "{}-v0", "MountainCar"),
    **_make_entries("puzzles", "tune/{}-v0", "Recall Catch"),
    **_make_entries("goals", "tune/{}-v0", "Detour Puck"),
    **_make_entries("meta-learning", "tune/{}-v0", "Sine Navigation2D Navigation2DDiscrete"),
    **_make_entries("Panda", "{}-v3", "PandaReach PandaPush PandaPickAndPlace", "panda"),
    **_make_entries("Box2D", "{}-v3", "LunarLander LunarLanderContinuous BipedalWalker", "box2d"),
    **_make_entries("MuJoCo", "{}", "HalfCheetah-v5 Ant-v5 Hopper-v5 Walker2d-v5 Humanoid-v5", "mujoco"),
    **_make_entries("Atari", "ALE/{}-v5", "Pong Breakout SpaceInvaders Seaquest Qbert", "atari"),
    **_make_entries("gymnax", "{}", "gymnax:Breakout-MinAtar gymnax:Asterix-MinAtar", "gymnax"),
    **_make_entries("gymnax", "{}", "gymnax:Freeway-MinAtar gymnax:SpaceInvaders-MinAtar", "gymnax"),
    **_make_entries("Brax", "{}", "brax:halfcheetah brax:ant brax:hopper", "brax"),
    **_make_entries("Brax", "{}", "brax:walker2d brax:humanoid", "brax"),
}
