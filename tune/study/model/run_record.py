"""The stored record of one training run: a trial of the search, or an auxiliary run."""

import math
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from tune.spec.options import Device
from tune.spec.schedule import EvalBudget

type Purpose = Literal["trial", "scale", "finalist", "check"]
type Status = Literal["waiting", "running", "paused", "complete", "pruned", "diverged", "crashed"]
type Origin = Literal["defaults", "queued", "sampled", "carried"]


class RunRecord(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    purpose: Purpose
    trial: int
    """The number of the trial whose configuration it trains."""
    index: int = 0
    """Its index among the runs of the same purpose, trial and length."""
    params: dict[str, Any]
    seed: int
    steps: int | None
    """Its planned length, if that is known."""
    origin: Origin | None = None
    carried_from: int | None = None
    code_version: int = 0
    """The study's `code_version` when the run started."""

    restart_steps: list[int] = []
    """The steps at which a built-in trial can pause. Its episodes restart there, whether or not it does."""
    eval_seed: int | None = None
    """The seed of its evaluation episodes, which the search's runs share. `None` uses `seed`."""
    eval_budget: EvalBudget | None = None
    """Where it spends its evaluation episodes. `None` in a study of format 1."""

    status: Status = "waiting"
    owner: str | None = None
    """The `tune` process that is running it."""
    device: Device | None = None
    """The device that it trained on, if known. A run on a GPU may not repeat exactly."""
    lost_workers: int = 0
    repeated_steps: int = 0
    """Steps that were trained again because the state of the paused trial had not been kept."""
    resumed_steps: list[int] = []
    """The steps at which it had paused, each time that it was resumed."""
    non_finite_steps: dict[str, int] = {}
    """By diagnostic: the step at which it was first NaN or infinite. `details` omits such values."""
    reason: str | None = None
    """Why it was paused, pruned, diverged or crashed."""
    traceback: str | None = None

    curve: list[tuple[int, float]] = []
    """Raw evaluation returns by step, all finite."""
    details: list[dict[str, float]] = []
    """The diagnostics at each point of the curve."""
    score: float | None = None
    """The selection score of a complete run."""
    area: float | None = None
    """A complete run's mean score over its length, which breaks ties."""
    policies: list[str] = []
    """The paths of its saved policies, one for each environment."""
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    first_seconds: float = 0.0
    """Seconds until the first evaluation, which may include imports and compilation."""
    first_cpu_seconds: float = 0.0

    @property
    def key(self) -> str:
        key = f"{self.purpose}:{self.trial}:{self.steps}:{self.index}"
        return f"{key}:{self.code_version}" if self.purpose == "check" and self.code_version else key

    @property
    def finished(self) -> bool:
        return not self.is_active and self.status != "paused"

    @property
    def is_active(self) -> bool:
        """It is running, or was interrupted and will run again."""
        return self.status in ("waiting", "running")

    @property
    def failed(self) -> bool:
        return self.status in ("diverged", "crashed")

    @property
    def last_step(self) -> int:
        return self.curve[-1][0] if self.curve else 0

    @property
    def cpu_seconds_per_step(self) -> float:
        """Measured after the first evaluation, to exclude imports and compilation."""
        if len(self.curve) < 2:
            return self.cpu_seconds / max(1, self.last_step)
        return (self.cpu_seconds - self.first_cpu_seconds) / (self.last_step - self.curve[0][0])

    @property
    def steady_seconds_per_step(self) -> float:
        """Wall-clock seconds per step of a run with a score, excluding its imports and compilation."""
        later_steps = self.last_step - self.curve[0][0]
        later = (self.seconds - self.first_seconds) / later_steps if later_steps else math.inf
        return min(self.seconds / max(1, self.last_step), later)

    @property
    def label(self) -> str:
        if self.purpose == "trial":
            return f"trial {self.trial}"
        if self.purpose == "scale":
            return f"scale run {self.index + 1}"
        seed_kind = "held-out" if self.purpose == "check" else "extra"
        return f"trial {self.trial}, {seed_kind} seed {self.index + 1}"
