"""The commands that a study's result calls for, the most useful first."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from tune.dashboard.views import labels, links
from tune.dashboard.views.study_page import StudyPage
from tune.dashboard.wider_study import build_wider_options, widen_ranges
from tune.display.result import format_study_command
from tune.display.text import pluralize_count
from tune.study.analysis.confirmation import find_best_policy
from tune.study.storage.database import Storage
from tune.study.storage.policy_paths import locate_policy

MAX_SUGGESTED_SEEDS = 60
"""The verdict's error rate is calibrated up to this many seeds per side."""
LONGER_CHECK_FACTOR = 3


@dataclass(frozen=True)
class NextStep:
    title: str
    reason: str
    command: str
    """A shell command, or Python for a study of an object that was given in Python."""
    download: tuple[str, str] | None = None
    """The name and URL of a file that `command` reads."""


class NextSteps:
    """Chooses the steps for the study that `page` shows."""

    def __init__(self, page: StudyPage, storage: Storage) -> None:
        self._page, self._storage, self._spec = page, storage, page.spec

    def list_steps(self) -> list[NextStep]:
        """Nothing for an active study, or for one that tune did not make."""
        page = self._page
        if page.snapshot.is_active or page.snapshot.optuna_objective_count or not page.winner:
            return []
        steps = [self._resume(), self._add_seeds(), self._widen(), self._train(), self._check_longer()]
        return list(filter(None, [*steps, self._record_video()]))

    def _format_command(self, command: str, **options: int) -> str:
        name, storage = self._spec.name, self._storage
        if self._spec.task.from_python:
            arguments = f"{name!r}, algorithm" if command == "confirm" else f"algorithm, study={name!r}"
            keywords = "".join(f", {key}={value}" for key, value in options.items())
            return f"tune.{command}({arguments}{keywords}, storage={str(storage)!r})"
        flags = [
            word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", str(value))
        ]
        if command == "run":
            return shlex.join(["tune", "run", f"--study={name}", "--storage", str(storage)])
        return format_study_command(command, name, storage, *flags)

    def _resume(self) -> NextStep | None:
        if self._page.state != "stopped":
            return None
        return NextStep("Resume the study", "It stopped before its end.", self._format_command("run"))

    def _add_seeds(self) -> NextStep | None:
        check = self._page.check
        if check is None or len(check.seeds) < 2:
            reason = "The search's score was selected as the best, so it is optimistic."
            return NextStep("Check it on held-out seeds", reason, self._format_command("confirm"))
        if not check.seeds_needed or check.seeds_needed > MAX_SUGGESTED_SEEDS:
            return None
        options = {"confirm_seeds": check.seeds_needed - len(check.seeds)}
        options |= {"steps": check.steps} if check.steps != (self._spec.task.steps or check.steps) else {}
        reason = (
            f"About {pluralize_count(check.seeds_needed, 'seed')} per side would probably settle the verdict."
        )
        return NextStep("Add held-out seeds", reason, self._format_command("confirm", **options))

    def _widen(self) -> NextStep | None:
        page, spec = self._page, self._spec
        if page.recommended is not page.winner or not (ranges := widen_ranges(spec, page.insights.edges)):
            return None
        changes = "; ".join(f"{name}: {dimension}" for name, dimension in ranges.items())
        reason = (
            f"The winner is at the edge of a range. The new study keeps these trials, and searches {changes}."
        )
        options = build_wider_options(spec, ranges, self._storage)
        if spec.task.from_python:
            keywords = ", ".join(f"{key}={value!r}" for key, value in options.items() if key != "algorithm")
            return NextStep("Search a wider range", reason, f"tune.run(algorithm, {keywords})")
        filename = labels.get_wider_study_filename(spec.name)
        download = filename, links.get_wider_study_url(spec.name)
        return NextStep(
            "Search a wider range", reason, shlex.join(["tune", "run", f"./{filename}"]), download
        )

    def _train(self) -> NextStep:
        task, name = self._spec.task, self._spec.name
        if task.from_python:
            command = f"tune.load({name!r}, storage={str(self._storage)!r}).best_params"
        elif task.script:
            command = format_study_command("export", name, self._storage)
        else:
            command = format_study_command("export", name, self._storage, "-o", "best.yaml")
            command += " && tune train best.yaml"
        return NextStep("Train with it", "This uses the recommended configuration.", command)

    def _check_longer(self) -> NextStep | None:
        check = self._page.check
        if not (check and self._spec.task.steps):
            return None
        command = self._format_command("confirm", steps=LONGER_CHECK_FACTOR * check.steps)
        return NextStep(
            "Check a longer run", "The verdict holds only for the run length that was checked.", command
        )

    def _record_video(self) -> NextStep | None:
        if not (policy := find_best_policy(self._page.history)):
            return None
        path = os.path.relpath(locate_policy(self._storage, self._spec.name, policy))
        command = shlex.join(["tune", "play", path, "--video", str(Path(path).with_suffix(".webm"))])
        return NextStep("Record a video", "It then appears on this page.", command)
