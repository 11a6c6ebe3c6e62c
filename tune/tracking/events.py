"""The events of a study or a single run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

type EventKind = Literal["evaluation", "finished", "paused", "summary"]
type Callback = Callable[[Event], object]


@dataclass(frozen=True, kw_only=True)
class Event:
    """An evaluation or the end of a run, as a callback receives it.

    Example:
        >>> events = []
        >>> tune.run("ddpg", env="Pendulum", trials=4, callbacks=[events.append])
        >>> [(event.run, event.score) for event in events if event.kind == "finished"]
    """

    kind: EventKind
    """`evaluation` or `finished`. Only trackers receive `paused` and `summary`."""
    study: str | None
    """The study's name, or `None` in `train`."""
    run: str
    """The run's name, unique in its study, such as `trial-3` or `trial-3-held-out-1`."""
    purpose: str
    """`trial`, `finalist`, `scale`, `check` for a held-out run, or `train`."""
    trial: int | None
    """The number of the trial whose configuration the run trains, or `None` in `train`."""
    algorithm: str
    """The run's algorithm."""
    seed: int | None
    """The run's seed."""
    params: dict[str, Any]
    """The run's hyperparameters."""
    step: int
    """The step of the evaluation, or the last step of a finished run."""
    evaluation_count: int
    """The run's evaluations so far."""
    score: float | None
    """The evaluation's return, or a finished run's score: `None` unless it is complete."""
    metrics: dict[str, Any]
    """An evaluation's `return` (or `error`) and diagnostics; a finished run's `seconds` and `cpu_seconds`."""
    status: str
    """`running`, or a finished run's `complete`, `pruned`, `diverged` or `crashed`."""
    reason: str | None = None
    """Why the run was pruned, diverged or crashed."""


@dataclass(frozen=True)
class Source:
    """What all the events of one command have in common."""

    identity: str
    """Unique to a study or a run, and the same when it is resumed."""
    name: str
    """The study's name, or the default name of a single run's algorithm and environment."""
    envs: tuple[str, ...]
