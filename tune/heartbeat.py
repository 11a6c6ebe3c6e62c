"""Heartbeats between evaluations, which distinguish a slow run from a hung one."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

HEARTBEAT_SECONDS = 10.0


@dataclass
class _Listener:
    callback: Callable[[], None]
    next_call_time: float


_listener: ContextVar[_Listener | None] = ContextVar("heartbeat_listener", default=None)


def pulse() -> None:
    """Reports that the current run is making progress, so that it is not aborted as hung.

    Each `yield` of a training function already counts as progress, so this is only needed when
    evaluations are far apart. Call it from the thread that runs the training function. It is cheap enough
    for every step: at most one heartbeat is sent every 10 seconds. Outside a worker process it does nothing.

    Example:
        >>> import tune
        >>> def train(params, seed):
        ...     score = 0.0
        ...     for step in range(1, 1001):
        ...         score += params["lr"]
        ...         tune.pulse()
        ...         if step % 500 == 0:
        ...             yield step, score
        >>> list(train({"lr": 0.5}, seed=0))
        [(500, 250.0), (1000, 500.0)]
    """
    if (listener := _listener.get()) and (now := time.monotonic()) >= listener.next_call_time:
        listener.next_call_time = now + HEARTBEAT_SECONDS
        listener.callback()


def set_listener(callback: Callable[[], None]) -> None:
    """Makes `pulse` call `callback`, at most once per `HEARTBEAT_SECONDS`, in this context and its copies."""
    _listener.set(_Listener(callback, time.monotonic() + HEARTBEAT_SECONDS))
