"""The messages between a coordinator and its workers, and the `Pool` interface."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

type EvaluationResult = tuple[int, float, dict[str, float]]
"""The step, the score at that step, and diagnostic metrics."""
type Job = Callable[[], Iterator[EvaluationResult]]
"""A generator function. Its generator may return the contents of policy files."""


@dataclass(frozen=True)
class Report:
    """An evaluation by job `key`, which is suspended until `Pool.send_decision` is called."""

    key: str
    evaluation: EvaluationResult
    seconds: float
    cpu_seconds: float


@dataclass(frozen=True)
class JobResult:
    """Final event of job `key`. `error` is None unless the job failed."""

    key: str
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    error: str | None = None
    traceback: str | None = None
    lost: bool = False
    """The failure was external (a killed worker or a full disk), so a retry may succeed."""
    is_input_error: bool = False
    """The error is an `InputError`."""
    code_changed: bool = False
    """The error is a `CodeChanged`, so the job's configuration did not cause it."""
    policies: tuple[bytes, ...] = ()
    """The policy files that the job returned, sent by value because the worker may be on another host."""
    logs: dict[str, bytes] = field(default_factory=dict)
    """By file name: the logs of a command that ran on a host without the study's directory."""


@dataclass(frozen=True)
class Heartbeat:
    """Job `key` is alive between two evaluations. It needs no decision."""

    key: str
    progress: bool = True
    """True if the job called `pulse`; false if only CPU activity was detected."""


type Event = Report | JobResult | Heartbeat


class Pool(Protocol):
    """Runs jobs and delivers their events."""

    @property
    def size(self) -> int:
        """The maximum number of concurrent jobs. It may change between calls."""

    def start(self, key: str, job: Job) -> None:
        """Starts `job`, whose events are identified by `key`."""

    def wait(self, timeout: float) -> list[Event]:
        """Returns the events since the last call, or an empty list after `timeout` seconds."""

    def send_decision(self, key: str, should_continue: bool) -> None:
        """Resumes the job that reported, or closes its generator. Either way an event follows."""

    def abort(self, key: str) -> None:
        """Terminates job `key` immediately. No event follows."""

    def close(self) -> None:
        """Terminates all jobs and workers immediately."""


@runtime_checkable
class SuspendingPool(Pool, Protocol):
    """A pool that can keep a job at its latest report while the job's slot runs others."""

    def suspend(self, key: str, seconds: float) -> bool:
        """In place of `send_decision`, for a job that has run for `seconds`. False if it cannot be kept."""

    def resume(self, key: str) -> None:
        """Continues a suspended job. An event follows."""

    def discard(self, key: str) -> None:
        """Closes a suspended job's generator. No event follows."""
