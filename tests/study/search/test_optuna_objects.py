"""Optuna's sampler and pruner objects in `tune.run`."""

import optuna
import pytest
from optuna.trial import TrialState

import tune
from tests.utils.studies import rising, search, trials


class RecordingSampler(optuna.samplers.RandomSampler):
    def __init__(self):
        super().__init__(seed=0)
        self.finished_values, self.last_seen_trials = [], []

    def before_trial(self, study, trial):
        self.last_seen_trials = study.get_trials(states=[TrialState.COMPLETE])

    def after_trial(self, study, trial, state, values):
        self.finished_values.append(values)


def test_sampler_sees_raw_scores_of_all_trials():
    sampler = RecordingSampler()
    result = search(sampler=sampler, trials=4, pruner="none", defaults={"x": 0.5}, direction="minimize")
    *earlier, _ = trials(result)
    assert [(t.params, t.value) for t in sampler.last_seen_trials] == [(r.params, r.score) for r in earlier]
    assert sampler.finished_values == [[run.score] for run in earlier[1:]]
    assert [trial.params for trial in result.study.trials] == [run.params for run in trials(result)]


def test_resumed_sampler_repeats_no_point(tmp_path):
    for count in (2, 4):
        result = search(sampler=RecordingSampler(), trials=count, storage=tmp_path / "tune.db")
    assert len({run.params["x"] for run in trials(result)}) == 4


@pytest.mark.parametrize("name", ["CmaEsSampler", "NSGAIISampler"])
def test_population_sampler_reaches_next_generation(name):
    sampler = getattr(optuna.samplers, name)(seed=0, **{"popsize" if "Cma" in name else "population_size": 4})
    space = {"x": {"low": 0.0, "high": 1.0}, "y": {"low": 0.0, "high": 1.0}}
    result = search(lambda params, seed: params["x"], sampler=sampler, space=space, trials=10)
    assert [run.status for run in trials(result)] == ["complete"] * 10


def test_exhaustive_sampler_may_stop():
    sampler = optuna.samplers.GridSampler({"x": [0.25, 0.5]}, seed=0)
    assert {run.params["x"] for run in trials(search(sampler=sampler, trials=3))} == {0.25, 0.5}


def test_sampler_in_adaptive_search():
    result = search(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=3), budget=8)
    assert result.history.spec.is_adaptive and len(trials(result)) > 8
    assert result.best_params["x"] > 0.7


def test_pruner_decides():
    pruner = optuna.pruners.ThresholdPruner(upper=0.4, n_warmup_steps=500)
    result = search(pruner=pruner, sampler="random", budget=6, defaults={"x": 1.0})
    baseline, *sampled = trials(result)
    assert not result.history.spec.is_adaptive and baseline.status == "complete"
    assert {run.status for run in sampled} == {"complete", "pruned"}
    for run in sampled:
        assert (run.status == "pruned") == any(score > 0.4 for step, score in run.curve if 500 <= step < 1000)


@pytest.mark.parametrize("name", ["MedianPruner", "SuccessiveHalvingPruner", "HyperbandPruner"])
def test_pruner_compares_trials(name):
    result = search(pruner=getattr(optuna.pruners, name)(), sampler="random", trials=12)
    assert any(name in (run.reason or "") for run in trials(result))


def test_search_needs_the_object_but_confirm_does_not(tmp_path):
    options = {"storage": tmp_path / "tune.db", "workers": 0, "progress": False}
    objects = {"sampler": RecordingSampler(), "pruner": optuna.pruners.NopPruner()}
    name = search(trials=2, **objects, **options).name
    assert len(tune.confirm(name, rising, confirm_seeds=2, **options).confirmation.scores) == 2
    with pytest.raises(tune.InputError, match=r"pass sampler=RecordingSampler\(...\)"):
        search(trials=3, **options)
    with pytest.raises(tune.InputError, match="was optuna:RecordingSampler; now tpe"):
        search(trials=3, **options, **objects | {"sampler": "tpe"})


def test_other_object_refused():
    with pytest.raises(tune.InputError, match="BaseSampler"):
        search(sampler=optuna.pruners.NopPruner())
