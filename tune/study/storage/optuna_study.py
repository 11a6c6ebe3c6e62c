"""Converts a study that was made with Optuna alone to a `History`, for display."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from optuna.distributions import CategoricalDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from tune.spec.options import Options
from tune.spec.search_space.dimensions import Choices, Dimension, Range
from tune.spec.search_space.space import Space
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord, Status
from tune.study.model.study_spec import StudySpec
from tune.study.model.task import TrainingTask

_STATUSES: dict[TrialState, Status] = {
    TrialState.RUNNING: "running",
    TrialState.COMPLETE: "complete",
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "crashed",
}
_MAX_SCORE = 1e100
"""Statistics of larger values overflow."""


def convert_optuna_study(name: str, direction: StudyDirection, trials: Sequence[FrozenTrial]) -> History:
    """The started trials, scored by the first objective, whose direction is `direction`."""
    started = [trial for trial in trials if trial.state in _STATUSES]
    spec = StudySpec(
        name=name,
        options=Options.parse({"direction": direction.name.lower(), "pruner": "none"}),
        task=TrainingTask(algorithm="Optuna", is_user_function=True, from_python=True),
        space=_infer_space(started),
        defaults=None,
        queue=[],
        trials=len(started),
        versions={},
    )
    return History(spec, {trial.number: _convert_trial(trial) for trial in started})


def _convert_trial(trial: FrozenTrial) -> RunRecord:
    run = RunRecord(
        purpose="trial", trial=trial.number, params=trial.params, seed=0, steps=None, origin="sampled"
    )
    run.status = _STATUSES[trial.state]
    run.curve = sorted(point for point in trial.intermediate_values.items() if abs(point[1]) < _MAX_SCORE)
    if run.status == "complete" and abs(value := (trial.values or [math.nan])[0]) < _MAX_SCORE:
        run.score = run.area = value
        run.curve = run.curve or [(1, value)]
    elif run.status == "complete" or trial.user_attrs.get("diverged"):
        run.status, run.reason = "diverged", "Its value was not a finite number"
    elif run.status == "crashed":
        run.reason = "Optuna marked it as failed"
    run.details = [{}] * len(run.curve)
    run.seconds = trial.duration.total_seconds() if trial.duration else 0.0
    return run


def _infer_space(trials: Sequence[FrozenTrial]) -> Space:
    """Each parameter's widest range, since Optuna lets it differ between trials."""
    distributions = defaultdict(set)
    for trial in trials:
        for name, distribution in trial.distributions.items():
            distributions[name].add(distribution)
    dimensions = {name: _merge_distributions(list(each)) for name, each in distributions.items()}
    points = [trial.params for trial in trials if trial.state in (TrialState.COMPLETE, TrialState.PRUNED)]
    common = {name: d for name, d in dimensions.items() if all(name in point for point in points)}
    conditional = {
        name: dimension.model_copy(update={"when": _infer_condition(name, common, points)})
        for name, dimension in dimensions.items()
        if name not in common
    }
    return Space(searched=common | conditional)


def _merge_distributions(distributions: Sequence[Any]) -> Dimension:
    """Optuna requires one type and scale, and the same choices, for all distributions of a name."""
    if isinstance(first := distributions[0], CategoricalDistribution):
        return Choices.model_construct(choices=list(dict.fromkeys(first.choices)))
    low, high = min(each.low for each in distributions), max(each.high for each in distributions)
    return Range(
        low=low, high=high, log=first.log, type="int" if isinstance(first, IntDistribution) else "float"
    )


def _infer_condition(
    name: str, parents: Mapping[str, Dimension], points: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """The values of a discrete parameter under which `name` was suggested, if one determines that."""
    for parent, dimension in parents.items():
        if isinstance(dimension, Choices) or dimension.type == "int":
            values = {point[parent] for point in points if name in point}
            if all(point[parent] not in values for point in points if name not in point):
                return {parent: list(values)}
    return {}
