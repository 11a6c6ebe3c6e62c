"""The labels of a study's or a run's scores and steps."""

from collections.abc import Sequence
from dataclasses import dataclass

from tune.spec.environments import EnvInfo
from tune.spec.parsing.units import format_count
from tune.spec.registry import ALGORITHMS
from tune.study.model.scoring import Measure, get_measure
from tune.study.model.study_spec import StudySpec
from tune.study.model.task import TrainingTask


@dataclass(frozen=True)
class MetricLabels:
    measure: Measure
    unit: str
    """The unit of `--steps`, in the plural."""
    adapts: bool
    """The algorithm is a meta-learner, which is scored after adaptation."""

    @staticmethod
    def from_task(task: TrainingTask, env_infos: Sequence[EnvInfo]) -> MetricLabels:
        measure, algorithm = (
            get_measure(env_infos),
            None if task.is_user_function else ALGORITHMS.get(task.algorithm),
        )
        unit = "gradient steps" if task.step_unit == "gradient" else "steps"
        return MetricLabels(measure, unit, adapts=algorithm is not None and algorithm.needs == "tasks")

    @staticmethod
    def from_study_spec(spec: StudySpec) -> MetricLabels:
        return MetricLabels.from_task(spec.task, spec.env_infos)

    @property
    def evaluation(self) -> str:
        return f"{self.measure} after adaptation" if self.adapts else self.measure

    def format_steps(self, count: int) -> str:
        return f"{format_count(count)} {self.unit}"

    @property
    def explanation(self) -> str | None:
        """Defines the score and the step of a meta-learner."""
        if not self.adapts:
            return None
        if self.measure == "error":
            return (
                "A score is the mean squared error on unseen tasks, after adapting to each. "
                "A step is one outer gradient step."
            )
        return (
            "A score is the return on unseen tasks, after adapting to each. "
            "Steps are the environment's, before and after adapting; every episode counts as full length."
        )
