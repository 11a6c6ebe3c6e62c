import os
import signal
import threading
import time

import optuna
import pytest

import tune
from tests.utils.studies import X, recorded, rising, search, trials
from tune.spec.parsing.files import to_json
from tune.study.execution import watchdog


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": None}, "nothing to search"),
        ({"space": {"x": {"low": 1, "high": 0}}}, "space: x: The bounds are reversed"),
        ({"space": {"x": {"choices": [int]}}}, "cannot be stored"),
        ({"defaults": {"y": 1}}, "defaults: There is no value for x"),
        ({"space": {"rate": X["x"]}, "set": {"rates": 1}}, "Did you mean 'rate'"),
        ({"env": "CartPole"}, "makes its own environment"),
        ({"trails": 3}, "Did you mean 'trials'"),
        ({"carry": "nothing"}, "Unknown study 'nothing'"),
        ({"train": lambda params: None}, r"function of \(params, seed\)"),
        ({"train": lambda p, s, lock=threading.Lock(): None, "workers": 1}, "cannot be sent"),  # noqa: B008
    ],
)
def test_invalid_input_creates_no_files(tmp_path, options, message):
    with pytest.raises(tune.InputError, match=message):
        search(storage=tmp_path / "new" / "tune.db", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("train", "cause"),
    [
        (lambda params, seed: 1 / 0, "ZeroDivisionError"),
        (lambda params, seed: None, r"or return a score, but returned None"),
        (lambda params, seed: iter([1.0]), "but yielded 1.0"),
        (lambda params, seed: iter([]), "without yielding"),
        (lambda params, seed: iter([(2, 1.0), (2, 1.0)]), "steps must rise"),
        (lambda params, seed: iter([(1, float("inf"))]), "not a finite number"),
    ],
)
def test_failing_study_stops_early(train, cause):
    calls = []
    with pytest.raises(tune.WorkFailed, match=f"stopped early.*{cause}"):
        search(lambda *arguments: calls.append(1) or train(*arguments), trials=1000, sampler="random")
    assert len(calls) <= 16


def test_fault_fails_one_trial(tmp_path):
    def train(params, seed):
        yield 1, 0.0
        match params["fault"]:
            case "raises":
                raise ValueError("no\nluck")
            case "exits":
                os._exit(3)
            case "segfaults":
                os.kill(os.getpid(), signal.SIGSEGV)
            case "always killed":
                os.kill(os.getpid(), signal.SIGKILL)
            case "killed once" if not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        yield 2, 1.0

    reasons = {
        "raises": "ValueError: no luck",
        "exits": "The worker exited with 3",
        "segfaults": "The worker was ended by signal 11",
        "always killed": "The worker was ended by signal 9",
        "killed once": "",
    }
    result = search(train, space={"fault": {"choices": [*reasons]}}, sampler="grid", workers=2)
    by_fault = {run.params["fault"]: run for run in trials(result)}
    assert len(trials(result)) == len(reasons) and result.best_params == {"fault": "killed once"}
    assert all((by_fault[fault].reason or "").startswith(reason) for fault, reason in reasons.items())
    assert "in train" in by_fault["segfaults"].traceback and "in train" in by_fault["raises"].traceback


def test_hang_detected_by_default(monkeypatch):
    monkeypatch.setattr(watchdog, "MIN_IDLE_SECONDS", 1.0)
    monkeypatch.setattr(watchdog, "IDLE_TIMEOUT_FACTOR", 1)

    def train(params, seed):
        yield 1, params["x"]
        time.sleep(600 * (params["x"] < 0))

    result = search(train, defaults={"x": 1.0}, enqueue={"x": -1.0}, trials=2, workers=1)
    assert [run.status for run in trials(result)] == ["complete", "crashed"] and "hung" in trials(result)[
        1
    ].reason


@pytest.fixture
def clock(monkeypatch):
    """A monotonic clock that moves only when it is told to."""
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


def make_timed_objective(clock, seconds):
    def train(params, seed):
        for report in rising(params, seed):
            clock[0] += seconds(params) / 10
            yield report

    return train


def test_trial_timeout(clock):
    train = make_timed_objective(clock, lambda params: 100 if params["x"] < 0 else 10)
    result = search(train, enqueue={"x": -1.0}, trials=3, trial_timeout="30s")
    assert [run.status for run in trials(result)] == ["crashed", "complete", "complete"]


def test_timeout_includes_final_check(clock):
    result = search(
        make_timed_objective(clock, lambda _: 10),
        defaults={"x": 0.0},
        trials=999,
        confirm_seeds=5,
        timeout="10m",
    )
    assert (
        500 < clock[0] - 1000 <= 600
        and len(result.confirmation.seeds) == len(result.confirmation.default_seeds) == 5
    )
    assert any(run.purpose == "finalist" for run in result.history.iterate_runs())


def test_slow_trial_preempted(clock):
    train, calls = recorded(make_timed_objective(clock, lambda _: 150 if len(calls) == 13 else 10))
    result = search(train, trials=999, pruner="none", confirm_seeds=5, timeout=250)
    assert trials(result)[-1].status == "waiting" and len(result.confirmation.seeds) == 5


def test_suspension_is_not_a_hang(clock):
    watch = watchdog.HangWatchdog(None, max_gap=1.0)
    run = trials(search(trials=1))[0]
    watch.record_start(run.key)
    clock[0] += 86_400
    watch.tick()
    assert watch.get_abort_reason(run, 1.0) is None


def test_huge_score_diverges():
    def train(params, seed):
        for step in (100, 200):
            yield step, params["x"]

    result = search(train, space={"x": {"choices": [1.0, 1e308]}}, sampler="grid", confirm_seeds=2)
    assert {run.params["x"]: run.status for run in trials(result)} == {1.0: "complete", 1e308: "diverged"}


def test_non_utf8_error():
    def train(params, seed):
        if params["x"]:
            raise OSError("a\udcffb")
        yield 1, 0.0

    result = search(train, space={"x": {"choices": [0, 1]}}, sampler="grid")
    assert "OSError: a\\\\udcffb" in to_json(result.summary())


def test_objective_without_scores():
    objective = tune.objective(lambda params, seed: iter(()), space={"x": {"choices": [0, 1]}})
    with pytest.raises(tune.WorkFailed, match="without yielding"):
        optuna.create_study(direction="maximize").optimize(objective, n_trials=1)


def test_storage_object_refused():
    with pytest.raises(tune.InputError, match="a path, a URL"):
        search(storage=optuna.storages.InMemoryStorage())
