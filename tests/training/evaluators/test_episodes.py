import json
import math
from statistics import fmean, stdev

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import tune
from tests.utils.contract import run, tiny
from tune.envs.info_metrics import MAX_INFO_KEYS, get_info_metrics
from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
from tune.errors import InputError
from tune.spec.options import Options
from tune.spec.schedule import EvaluationSpec
from tune.study.execution.single_run import prepare_single_run
from tune.study.export.config import apply_export_file
from tune.study.model.normalization import ReturnScale
from tune.study.model.task import TrainingTask
from tune.study.planning.problem import Problem
from tune.study.planning.training_job import Trainer
from tune.training.evaluators.episode_budget import EpisodeBudget
from tune.training.evaluators.results import EpisodeResults

DQN_VALUES = tiny("dqn")


class Lottery(gymnasium.Env):
    """Two steps. The return depends only on the episode's seed, and `info` is one reused dict."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def __init__(self):
        self.info = {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.info.clear()
        self.step_count, self.prize = 0, self.np_random.normal()
        return np.zeros(1, np.float32), self.info

    def step(self, action):
        self.step_count += 1
        if done := self.step_count == 2:
            self.info.update(cost=np.float32(3) - 2 * self.prize, action=action, name="text")
            self.info.update({"won": True} if self.prize > 0.5 else {})
        return np.zeros(1, np.float32), self.prize / 2, done, False, self.info


LOTTERY = f"{__file__}:Lottery"


def count_episodes(budget, index, horizon, returns):
    limits, count = budget.get_limits(index), min(budget.env_count, budget.get_limits(index).max_episodes)
    while limits.needs_round(np.resize(returns, count), (count + budget.env_count) * horizon):
        count += budget.env_count
    return min(count, limits.max_episodes)


@pytest.mark.parametrize(
    ("steps", "horizon", "episodes", "budget", "returns", "expected"),
    [
        (20_000, 150, None, None, [0, 9], [2] * 10),
        (20_000, 150, None, "curve", [0, 9], [10] * 10),
        (20_000, 150, None, "final", [0, 9], [3] * 7 + [10, 10, 30]),
        (20_000, 150, None, "final", [900, 901], [3] * 7 + [10] * 3),
        (20_000, 150, 4, "final", [0, 9], [4] * 10),
        (130_000, 1000, None, "curve", [0, 9], [2] * 10),
        (130_000, 1000, None, "final", [0, 9], [1] * 7 + [2, 2, 6]),
    ],
)
def test_episode_counts(steps, horizon, episodes, budget, returns, expected):
    budget = EpisodeBudget(steps, horizon, episodes, EvaluationSpec(budget=budget))
    assert [count_episodes(budget, index, horizon, returns) for index in range(10)] == expected


def test_details():
    returns, metrics = [1.0, 2.0, 6.0], [{"a": 1.0}, {"a": 2.0, "b": 5.0}, {}]
    details = EpisodeResults(returns, [math.nan] * 3, [False] * 3, (), metrics).get_details()
    expected = {"return_sem": stdev(returns) / 3**0.5, "capped": 0, "info:a": 1.5, "info:b": 5}
    assert details == pytest.approx(expected)
    assert "return_sem" not in EpisodeResults([1.0], [math.nan], [False]).get_details()


def test_info_metrics():
    info = {
        "a": np.bool_(True),
        "b": np.array([2]),
        "c": "3",
        "d": np.ones(2),
        "e": math.nan,
        7: 1,
        "f": None,
    }
    assert get_info_metrics(info | {"g": [[1], [2, 3]]}) == {"a": 1, "b": 2}
    assert len(get_info_metrics({str(index): index for index in range(200)})) == MAX_INFO_KEYS


def test_errors_combine_as_independent():
    trainer = Trainer(TrainingTask(algorithm="dqn", return_keys=("first", "second")))
    members = [(1, 0.0, {"return_sem": 3.0}), (1, 0.0, {"return_sem": 4.0})]
    assert trainer._combine_evaluations(members, 2, ())[2]["return_sem"] == 2.5
    scales = [ReturnScale(0, 10)] * 2
    assert trainer._combine_evaluations(members, 1, scales)[2]["return_sem"] == pytest.approx(0.25)
    assert trainer._combine_evaluations([members[0], (1, 0.0, {})], 2, ())[2] == {}


def test_eval_seed_selects_episodes():
    def get_returns(seed, eval_seed, steps=40):
        evaluation = EvaluationSpec(count=4, seed=eval_seed)
        curve = run(
            "dqn", resolve_env(LOTTERY), steps, DQN_VALUES, seed, evaluation=evaluation, eval_episodes=10
        )
        assert all(details["info:cost"] == pytest.approx(3 - 2 * value) for _, value, details in curve)
        return [value for _, value, _ in curve]

    shared = get_returns(0, 5)
    assert len(set(shared)) == 4
    assert shared == get_returns(1, 5, steps=200) != get_returns(0, 6)
    assert get_returns(0, None) != get_returns(1, None)


def test_stochastic_evaluation_samples_actions():
    def get_mean_action(policy):
        values, evaluation = DQN_VALUES | {"final_epsilon": 1.0}, EvaluationSpec(count=1, policy=policy)
        [(_, _, details)] = run(
            "dqn", resolve_env(LOTTERY), 8, values, evaluation=evaluation, eval_episodes=150
        )
        return details["info:action"]

    assert get_mean_action("deterministic") in (0, 1)
    assert get_mean_action("stochastic") == pytest.approx(0.5, abs=0.15)


def test_probe_finds_keys_of_last_steps():
    assert inspect_env(resolve_env(LOTTERY), needed_keys=["won"]).info_keys == ("cost", "action", "won")
    with pytest.raises(InputError, match=r"no numeric info\['name'\].*keys are cost, action, won"):
        tune.run("dqn", env=LOTTERY, score="info:name", storage=":memory:")
    with pytest.raises(InputError, match="'info:KEY'"):
        Options.parse({"score": "info:"})


def test_study_shares_episodes_and_export_repeats_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {
        "steps": 120,
        "evaluations": 6,
        "trials": 2,
        "confirm_seeds": 2,
        "workers": 0,
        "pruner": "none",
    }
    result = tune.run("dqn", env=LOTTERY, score="info:cost", set=DQN_VALUES, storage=":memory:", **options)
    first, second = result.history.trials.values()
    assert first.curve == second.curve and len(first.curve) == 6
    assert first.score == pytest.approx(3 - 2 * fmean(value for _, value in first.curve[-2:]))
    held_out = [each.curve[-1] for each in result.history.auxiliary_runs.values()]
    assert len({first.curve[-1], *held_out}) == len(held_out) + 1 > 2

    (path := tmp_path / "best.json").write_text(json.dumps(result.export(trial=1)))
    exported, _ = apply_export_file(Options(algorithm=str(path), workers=0))
    record, placement = prepare_single_run(exported, Problem.from_options(exported))
    repeated = list(placement.trainer(record.params, [record.seed], record.steps))
    assert [evaluation[:2] for evaluation in repeated] == second.curve
    assert apply_export_file(Options(algorithm=str(path), seed=3))[0].eval_seed is None
