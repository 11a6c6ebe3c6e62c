"""`--require`: parsing, its effect on the search, and on the recommendation."""

import csv
import io
import random

import pytest

import tune
from tests.utils.studies import search
from tune.display.result import format_infeasibility, format_verdict
from tune.errors import InputError, WorkFailed
from tune.spec.options import Options
from tune.study.export.formats import render_export
from tune.study.model.seeds import get_nth_seed, hash_values

FIRST_HELD_OUT_SEED = get_nth_seed(0, "check", 0)


def train(params, seed):
    """The score and the cost both rise with x."""
    noise = random.Random(seed).gauss(0, 0.002)
    for step in range(1, 11):
        yield step, params["x"] * step / 10 + noise, {"cost": params["x"]}


def test_equivalent_spellings_are_equal():
    first = Options.parse({"require": [" info: fill rate >= 9e-1", "info:cost<=3"]})
    assert first.require == Options.parse({"require": ["info:cost<=3.0", "info:fill rate>=0.9"]}).require


@pytest.mark.parametrize(
    "value",
    [
        "info:a",
        "a>=1",
        "info:a>1",
        "info:a=>1",
        "info:>=1",
        "info:a>=95%",
        "info:a>=nan",
        ["info:a>=2", "info:a<=1"],
    ],
)
def test_invalid_constraint_is_refused(value):
    with pytest.raises(InputError, match="require="):
        Options.parse({"require": value})


@pytest.mark.parametrize("options", [{"budget": 20}, {"trials": 30}])
def test_search_approaches_the_bound_from_inside(options):
    result = search(train, require="info:cost<=0.4", defaults={"x": 0.1}, confirm_seeds=None, **options)
    assert 0.33 < result.best_params["x"] <= 0.4 and result.confirmation.verdict == "better"
    assert result.confirmation.constraints[0].mean == pytest.approx(result.best_params["x"])
    assert format_infeasibility(result.history) is None and result.summary()["best"]["feasible"]


def test_feasible_winner_is_recommended_over_higher_scoring_defaults():
    result = search(train, require="info:cost<=0.4", defaults={"x": 0.9}, budget=8, confirm_seeds=3)
    assert result.confirmation.verdict == "worse" and result.best_params["x"] <= 0.4
    assert "the defaults violate a constraint" in format_verdict(result.confirmation)


@pytest.mark.parametrize("confirm_seeds", [0, None])
def test_nearest_is_named_if_nothing_is_feasible(confirm_seeds):
    result = search(
        train, require="info:cost<=-1", defaults={"x": 0.9}, budget=8, confirm_seeds=confirm_seeds
    )
    nearest = min(result.history.get_complete_trials(), key=lambda run: run.params["x"])
    assert result.best_trial == nearest.trial and not result.summary()["best"]["feasible"]
    assert f"The nearest is trial {nearest.trial}" in format_infeasibility(result.history)


def test_next_candidate_is_checked_if_the_winner_violates_on_held_out_seeds():
    def train_with_lucky_search(params, seed):
        for step in range(1, 11):
            yield step, params["x"], {"cost": params["x"] * (seed >= FIRST_HELD_OUT_SEED)}

    space, defaults = {"x": {"choices": [0.1, 0.3, 0.9]}}, {"x": 0.1}
    options = {"space": space, "defaults": defaults, "sampler": "grid", "confirm_seeds": None}
    result = search(train_with_lucky_search, require="info:cost<=0.4", **options)
    assert result.best_params == {"x": 0.3} and result.confirmation.constraints[0].is_met


def test_missing_metric_fails_the_study():
    with pytest.raises(WorkFailed, match="has no `costs`"):
        search(train, require="info:costs<=1", trials=2)


HELD_OUT_SEEDS = {get_nth_seed(hash_values(0, None), "check", index) for index in range(200)}


def test_check_continues_beyond_the_finalists_until_a_trial_is_feasible():
    def train(params, seed):
        yield 1, params["x"], {"ok": float(params["x"] < 2 or seed not in HELD_OUT_SEEDS)}

    space = {"x": {"choices": list(range(10))}}
    result = search(train, space=space, sampler="grid", pruner="none", require="info:ok>=1", confirm_seeds=2)
    assert result.best_params == {"x": 1} and result.summary()["best"]["feasible"]


def test_held_out_seeds_decide_feasibility():
    def train(params, seed):
        yield 1, params["x"], {"ok": float(seed in HELD_OUT_SEEDS)}

    result = search(
        train, space={"x": {"choices": [0, 1]}}, sampler="grid", require="info:ok>=1", confirm_seeds=3
    )
    assert result.summary()["best"]["feasible"] and not format_infeasibility(result.history)


def test_check_at_another_length_cannot_recommend_violating_defaults(tmp_path):
    def train(params, seed, steps):
        yield steps, -params["x"], {"ok": float(params["x"] == 1 or steps > 10)}

    options = {"storage": tmp_path / "a.db", "workers": 0, "progress": False, "confirm_seeds": 2}
    space = {"x": {"choices": [0, 1]}}
    result = tune.run(
        train, space=space, defaults={"x": 0}, sampler="grid", steps=10, require="info:ok>=1", **options
    )
    assert tune.confirm(result.name, algorithm=train, steps=20, **options).best_params == {"x": 1}


def test_csv_has_metrics_and_feasibility():
    def train_with_info(params, seed):
        yield 1, params["x"], {"info:cost": params["x"]}

    text = render_export(search(train_with_info, require="info:cost<=0.5", trials=6).history, "csv", None)
    rows = list(csv.DictReader(io.StringIO(text)))
    assert all(row["feasible"] == str(float(row["info:cost"]) <= 0.5) for row in rows)
    assert {row["feasible"] for row in rows} == {"True", "False"}


def test_trial_that_meets_the_constraints_late_can_win():
    def train_slowly(params, seed):
        for step in range(1, 11):
            yield step, params["x"], {"cost": params["x"] * (step <= 3)}

    result = search(train_slowly, require="info:cost<=0.1", defaults={"x": 0.0}, budget=10, sampler="qmc")
    assert result.best_params["x"] > 0.85
