"""The result of one training run."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tune.display.labels import MetricLabels
from tune.errors import WorkFailed
from tune.spec.algorithm import Algorithm
from tune.study.model.run_record import RunRecord
from tune.study.model.task import TrainingTask

if TYPE_CHECKING:
    from tune.training.inference.policy import LoadedPolicy

_SUMMARY_FIELDS = {
    *("curve", "details", "steps", "seed", "status", "reason"),
    *("device", "seconds", "cpu_seconds", "policies"),
}


class SavedPolicy:
    """A policy file, usable both as a path and as its `LoadedPolicy`. JAX is imported on first use."""

    def __init__(self, path: str, algorithm: Algorithm | None) -> None:
        self.path, self._algorithm = Path(path).absolute(), algorithm

    @cached_property
    def _loaded(self) -> LoadedPolicy:
        from tune.training.inference.policy import load_policy

        return load_policy(self.path, self._algorithm)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._loaded(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Probed by IPython, pickle and copy, none of which should load the file.
            raise AttributeError(name)
        return getattr(self._loaded, name)

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"SavedPolicy({str(self)!r})"


class TrainResult:
    """One training run, returned by `train`. A notebook displays its learning curve.

    Example:
        >>> result = tune.train("ppo", env="CartPole-v1", steps="50k")
        >>> result.score, result.policy.path
    """

    def __init__(
        self, task: TrainingTask, run: RunRecord, labels: MetricLabels, algorithm: Algorithm | None
    ) -> None:
        self._task, self._run, self._labels = task, run, labels
        self.curve: list[tuple[int, float]] = run.curve
        """The `(step, score)` of each evaluation."""
        self.details: list[dict[str, float]] = run.details
        """The diagnostics at each point of the curve."""
        self.score: float | None = None if run.failed else run.curve[-1][1]
        """The last evaluation's score."""
        self.config: dict[str, Any] = run.params
        """The value of every hyperparameter."""
        self.policies: list[SavedPolicy] = [SavedPolicy(path, algorithm) for path in run.policies]
        """One policy for each environment and seed."""
        self.policy: SavedPolicy | None = next(iter(self.policies), None)
        """The first policy: a path, and callable like `load_policy`'s result. `None` for a function."""

    def summary(self) -> dict[str, Any]:
        """Returns the document that `tune train --json` prints.

        Example:
            >>> tune.train("ppo", env="CartPole-v1", steps="50k").summary()["cpu_seconds"]
        """
        return {
            "algorithm": self._task.algorithm,
            "env": [env.id for env in self._task.envs],
            "return": self.score,
            "measure": self._labels.measure,
            "config": self.config,
            "policy": next(iter(self._run.policies), None),
            **self._run.model_dump(include=_SUMMARY_FIELDS),
        }

    def _repr_html_(self) -> str:
        from tune.results.notebook import render_run

        return render_run(self._run, self._labels)

    def __repr__(self) -> str:
        return f"TrainResult({self._task.title!r}, score={self.score}, policy={self.policy!r})"


def check_run_succeeded(result: TrainResult) -> None:
    """Raises `WorkFailed` if the run diverged or crashed."""
    if (run := result._run).failed:
        raise WorkFailed(f"The run {run.status}: {run.reason}\n{run.traceback or ''}".rstrip())
