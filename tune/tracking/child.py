"""The main loop of a tracker's process. See `TrackerProcess` for the protocol."""

import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from itertools import chain
from typing import Any

from tune.tracking.backends.base import Backend
from tune.tracking.events import Event, Source
from tune.tracking.process import STALL_TIMEOUT_SECONDS

_MAX_MESSAGE_LENGTH = 500


def _exit_after_parent(parent_id: int) -> None:
    """Ends a stalled tracker whose command was killed."""
    while os.getppid() == parent_id:
        time.sleep(1)
    time.sleep(STALL_TIMEOUT_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    threading.Thread(target=_exit_after_parent, args=[os.getppid()], daemon=True).start()
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # The libraries print.
    backend: Backend[Any] | None = None
    for line in chain(sys.stdin, ["null"]):  # The input of a killed command lacks its last line.
        error_message = None
        try:
            match json.loads(line):
                case [option, destination, source]:
                    if option == "tensorboard":  # tensorboardX would spend seconds on PyTorch.
                        sys.modules["torch"] = None  # type: ignore[assignment]
                    module = import_module(f"tune.tracking.backends.{option}")
                    backend = module.open_backend(destination, Source(**source))
                case dict(fields) if backend:
                    backend.handle_event(Event(**fields))
                case None if backend:
                    backend.close()
        except Exception as error:
            error_message = " ".join(f"{type(error).__name__}: {error}".split())[:_MAX_MESSAGE_LENGTH]
        with suppress(BrokenPipeError):  # The command was killed. The queued events are still logged.
            print(json.dumps(error_message), file=answers)
        if line.strip() == "null":
            return


if __name__ == "__main__":
    main()
