import time

import pytest

from tests.utils.studies import X, search, trials
from tune.study.analysis.insights import Edge, Ties, find_insights


def test_importance_edges_and_savings():
    result = search(space={**X, "idle": X["x"], "mode": {"choices": ["a", "b"]}}, trials=40)
    insights = find_insights(result.history)
    assert next(iter(insights.importances)) == "x" and sum(insights.importances.values()) == pytest.approx(1)
    assert Edge("x", result.best_params["x"], "high") in insights.edges
    assert insights.compute.saved_cpu_seconds > 0 and insights.compute.search_full_runs < 40
    assert insights.ties is None


def test_importance_of_rare_dimension():
    space = {**X, "mode": {"choices": ["a", "b"]}, "theta": {**X["x"], "when": {"mode": "a"}}}
    for seed in range(8):
        shares = find_insights(search(space=space, trials=20, seed=seed).history).importances
        assert shares["x"] > 0.85 and shares["theta"] < 0.1


def test_importance_of_conditional_dimension():
    def train(params, seed):
        yield 1, (params["mode"] == "a") + params["x"] / 2

    space = {**X, "theta": {**X["x"], "when": {"mode": "a"}}, "mode": {"choices": ["a", "b"]}}
    shares = find_insights(search(train, space=space, trials=30, sampler="random").history).importances
    assert list(shares) == ["mode", "x", "theta"] and shares["theta"] < 0.05


def test_importance_empty_on_ties():
    result = search(lambda params, seed: iter([(1, 0.0)]), trials=12)
    insights = find_insights(result.history)
    assert insights.importances == {} and not insights.ties.learned


def test_area_breaks_ties():
    def train(params, seed):
        for step in range(1, 11):
            yield step, min(500, step * (100 + 100 * params["x"])), {"capped": 0.5}

    result = search(train, trials=6, pruner="none")
    insights = find_insights(result.history)
    assert (insights.ties, insights.capped) == (Ties(500, 6), 0.5)
    assert result.best_params["x"] == max(run.params["x"] for run in trials(result))


def test_cheapest_configuration(monkeypatch):
    spent = [0.0]
    monkeypatch.setattr(time, "process_time", lambda: spent[0])

    def train(params, seed):
        spent[0] += 1000 * (params["width"] == 4)  # Compiling, which says nothing of the configuration.
        for step in range(1, 11):
            spent[0] += params["width"]
            yield step, {1: 0.0, 4: 99.0, 16: 100.0}[params["width"]]

    result = search(train, space={"width": {"choices": [1, 4, 16]}}, sampler="grid")
    cheapest = find_insights(result.history).cheapest
    assert (cheapest.score, cheapest.cpu_seconds, cheapest.winner_cpu_seconds) == pytest.approx((99, 40, 160))


def test_no_edge_at_field_limit():
    space = {
        "n_step": {"low": 1, "high": 5},
        "recency": {"low": 1, "high": 9},
        "tau": {"low": 0.03, "high": 1},
    }
    result = search("ddpg", env="Pendulum", steps=200, space=space, defaults={"n_step": 1}, trials=1)
    assert find_insights(result.history).edges == [Edge("tau", 0.03, "low")]
