"""TensorBoard: a single run in the directory itself, and a study's runs in `STUDY/RUN` below it."""

import hashlib
import os
import re
import textwrap
import time
from pathlib import Path
from typing import Any

from tensorboardX import SummaryWriter
from tensorboardX.summary import hparams

from tune.tracking.backends.base import Backend, to_text
from tune.tracking.events import Event, Source


class TensorBoardBackend(Backend[SummaryWriter]):
    def __init__(self, destination: str, source: Source) -> None:
        super().__init__(source)
        self._directory = Path(destination)

    def open_run(self, event: Event) -> SummaryWriter:
        directory = (
            self._directory / _to_file_name(event.study) / event.run if event.study else self._directory
        )
        # A restarted run reports its evaluations again. The purge keeps them from showing twice.
        purge_step = event.step + 1
        if event.kind == "evaluation":
            purge_step = event.step if event.evaluation_count > 1 else min(1, event.step)
        elif event.kind == "summary":
            purge_step = 0
        # A run may be reopened within the second that names its file. The process ID keeps `EventReader`
        # from taking the file for a script's.
        suffix = f".{os.getpid()}.{time.time_ns()}"
        return SummaryWriter(str(directory), purge_step=purge_step, flush_secs=1, filename_suffix=suffix)

    def log_evaluation(self, run: SummaryWriter, event: Event) -> None:
        for name, value in event.metrics.items():
            run.add_scalar(name, value, event.step)

    def log_outcome(self, run: SummaryWriter, event: Event, outcome: dict[str, Any]) -> None:
        config = self.get_config(event) | {"purpose": event.purpose}
        config = {
            k: value if isinstance(value, int | float) else to_text(value) for k, value in config.items()
        }
        numbers = {f"result/{name}": value for name, value in outcome.items() if not isinstance(value, str)}
        # `add_hparams` would create a second run. TensorBoard uses only the first experiment record that
        # it finds, and without one derives the columns from all the runs.
        for summary in hparams(config, numbers)[1:]:
            run.file_writer.add_summary(summary)
        for name, value in outcome.items():
            if isinstance(value, str):  # Indented, as a code block, since TensorBoard renders Markdown.
                run.add_text(f"result/{name}", textwrap.indent(value, "    "), event.step)
            else:
                run.add_scalar(f"result/{name}", value, event.step)

    def close_run(self, run: SummaryWriter, status: str) -> None:
        run.close()


def _to_file_name(study: str) -> str:
    slug = re.sub(r"[^\w+-]", "-", study, flags=re.ASCII)[:100]
    return slug if slug == study else f"{slug}.{hashlib.sha256(ascii(study).encode()).hexdigest()[:8]}"


open_backend = TensorBoardBackend
