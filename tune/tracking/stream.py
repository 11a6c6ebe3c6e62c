"""Delivers events to the callbacks and the trackers of one command."""

import hashlib
import logging
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from tune.errors import InputError, make_missing_extra_error
from tune.spec.destinations import TRACKER_OPTIONS, is_local_path
from tune.spec.options import Options
from tune.spec.output_paths import translate_write_errors
from tune.spec.parsing.references import expand_user_path
from tune.spec.security.privacy import REDACTED, find_secrets, is_withheld, redact_text, withhold_arguments
from tune.study.model.task import abbreviate_reference
from tune.tracking.events import Callback, Event, Source
from tune.tracking.process import TrackerProcess

EXIT_TIMEOUT_SECONDS = 120.0
"""How long a finished command waits for trackers that are still making progress."""
INTERRUPT_TIMEOUT_SECONDS = 5.0
"""The same after Ctrl-C."""
_log = logging.getLogger(__name__)


class EventStream:
    """The constructor raises `InputError` for a missing extra or an invalid destination, and starts nothing.

    `options` must be the command's own, not merged with those of a stored study.
    """

    def __init__(self, options: Options, callbacks: Sequence[Callback] = ()) -> None:
        if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
            raise InputError(f"callbacks must be a list of functions of one event, got {callbacks!r}.")
        self._callbacks, self._failed_callback_indices = list(callbacks), set[int]()
        self._destinations = {
            option: _resolve_destination(option, value)
            for option in TRACKER_OPTIONS
            if (value := getattr(options, option))
        }
        self._trackers: list[TrackerProcess] = []
        self._secrets: Set[str] = set()

    @property
    def has_listeners(self) -> bool:
        return bool(self._callbacks or self._destinations)

    @contextmanager
    def open(self, source: Source, secrets: Set[str], notify: Callable[[str], None]) -> Iterator[None]:
        """Runs the trackers during the block. They receive none of `secrets`. `notify` prints progress."""
        self._secrets = secrets | find_secrets(list(self._destinations.values()))
        source = Source(
            hashlib.sha256(source.identity.encode(errors="replace")).hexdigest(),
            self._redact(source.name),
            tuple(self._redact(abbreviate_reference(env)) for env in source.envs),
        )
        timeout = EXIT_TIMEOUT_SECONDS
        with ExitStack() as cleanup:
            for option, destination in self._destinations.items():
                self._trackers.append(TrackerProcess(option, destination, source, self._warn))
                cleanup.callback(self._trackers[-1].kill)
            try:
                yield
            except KeyboardInterrupt:
                timeout = INTERRUPT_TIMEOUT_SECONDS
                raise
            finally:
                deadline = time.monotonic() + timeout
                for tracker in self._trackers:
                    tracker.end_input()
                for tracker in self._trackers:
                    tracker.wait_until_exit(deadline, notify)

    def publish(self, event: Event) -> None:
        """Queues `event` for each tracker, then calls each callback."""
        if self._trackers:
            shared_event = self._redact_event(event)
            for tracker in self._trackers:
                tracker.submit(shared_event)
        if event.kind not in ("evaluation", "finished"):
            return
        for index, callback in enumerate(self._callbacks):
            try:
                callback(event)
            except Exception:
                if index not in self._failed_callback_indices:
                    self._failed_callback_indices.add(index)
                    _log.warning("callbacks[%d] failed. Training continues.", index, exc_info=True)

    def _warn(self, message: str) -> None:
        _log.warning("%s", self._redact(message))

    def _redact(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._redact(key): self._redact(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self._redact, value))
        return redact_text(value, self._secrets) if isinstance(value, str) else value

    def _redact_event(self, event: Event) -> Event:
        params = withhold_arguments(event.params)
        return replace(
            event,
            study=self._redact(event.study),
            run=self._redact(event.run),
            algorithm=self._redact(abbreviate_reference(event.algorithm)),
            params={k: REDACTED if is_withheld(v) else self._redact(v) for k, v in params.items()},
            metrics=self._redact(event.metrics),
            reason=self._redact(event.reason),
        )


def _resolve_destination(option: str, value: str) -> str:
    # A directory of logs with the library's name is found as a namespace package, which has no origin.
    if option != "tensorboard" and not getattr(find_spec(option), "origin", None):
        raise make_missing_extra_error(f"--{option}", option)
    if option == "wandb" and not re.fullmatch(r"([^/\\#?%:]+/)?[^/\\#?%:]{1,128}", value):
        raise InputError(
            f"wandb={value!r} must be PROJECT or ENTITY/PROJECT, with at most 128 characters "
            "and none of \\ # ? % : in a name."
        )
    if not is_local_path(option, value):
        return value
    directory = expand_user_path(value)
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    return str(directory.absolute())
