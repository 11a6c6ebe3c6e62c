import json
import os
import signal
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest

import tune
from tests.utils.studies import rising, search
from tune.spec.options import Options
from tune.spec.study_file import apply_study_file
from tune.tracking import process, stream


def test_callbacks_receive_each_evaluation_and_each_end_once():
    events = []
    result = search(budget=12, defaults={"x": 0.1}, confirm_seeds=2, callbacks=[events.append])
    by_run = defaultdict(list)
    for event in events:
        by_run[event.run].append(event)
    runs = list(result.history.iterate_runs())
    assert {"check", "trial"} <= {run.purpose for run in runs}
    assert any(run.status == "pruned" for run in runs)
    actual = [
        (last.trial, last.seed, last.status, [(event.step, event.score) for event in evaluations])
        for *evaluations, last in by_run.values()
    ]
    assert sorted(actual) == sorted((run.trial, run.seed, run.status, run.curve) for run in runs)
    assert sum(event.kind == "finished" for event in events) == len(runs)
    held_out = [e.score for e in events if (e.kind, e.purpose) == ("finished", "check") and e.trial]
    assert held_out == result.confirmation.scores


def test_evaluations_are_published_while_the_run_trains():
    order = []

    def train(params, seed):
        for step in (1, 2, 3):
            order.append("step")
            yield step, params["x"]

    search(train, trials=1, callbacks=[lambda event: order.append(event.kind)])
    assert order == ["step", "evaluation"] * 3 + ["finished"]


def test_failing_callback_costs_one_warning(caplog):
    def fail(event):
        event.params.clear()
        raise RuntimeError("no connection")

    events = []
    result = search(trials=2, pruner="none", callbacks=[fail, events.append])
    assert [run.status for run in result.history.trials.values()] == ["complete"] * 2
    assert "x" in result.best_params and len(events) == 22
    assert caplog.text.count("callbacks[0] failed") == 1


def test_stalled_tracker_has_bounded_queue_and_exit(monkeypatch, caplog):
    trackers = []

    class SuspendedTracker(process.TrackerProcess):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            os.kill(self._process.pid, signal.SIGSTOP)
            trackers.append(self)

    monkeypatch.setattr(stream, "TrackerProcess", SuspendedTracker)
    monkeypatch.setattr(stream, "EXIT_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(process, "MAX_PENDING_EVENTS", 5)
    result = search(trials=2, pruner="none", tensorboard="logs")
    assert result.summary()["counts"] == {"complete": 2}
    assert "newer ones are dropped" in caplog.text and "timed out with 7 events pending" in caplog.text
    assert trackers[0]._process.returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"wandb": "project"}, "needs the wandb extra"),
        ({"mlflow": "store"}, "needs the mlflow extra"),
        ({"tensorboard": "file/logs"}, "Cannot write"),
        ({"tensorboard": ""}, "tensorboard"),
        ({"callbacks": print}, "callbacks must be a list"),
    ],
)
def test_invalid_tracker_is_refused_before_storing(monkeypatch, options, cause):
    monkeypatch.setattr(stream, "find_spec", lambda name: None)
    Path("file").touch()
    with pytest.raises(tune.InputError, match=cause):
        search(trials=1, storage="tune.db", **options)
    assert not Path("tune.db").exists()


def test_stored_study_starts_no_tracker():
    search(trials=1, storage="tune.db", study="shared")
    with closing(sqlite3.connect("tune.db")) as database, database:
        query = "SELECT key, value_json FROM study_user_attributes WHERE value_json LIKE '%\"options\"%'"
        ((key, text),) = database.execute(query)
        spec = json.loads(text)
        spec["options"]["tensorboard"] = "logs"
        database.execute("UPDATE study_user_attributes SET value_json=? WHERE key=?", (json.dumps(spec), key))
    search(trials=2, storage="tune.db", study="shared")
    tune.confirm("shared", rising, storage="tune.db", confirm_seeds=2, progress=False)
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    ("option", "value"), [("wandb", "team/project"), ("mlflow", "http://mlflow.invalid")]
)
def test_study_file_needs_consent_for_a_remote_tracker(monkeypatch, option, value):
    monkeypatch.delenv("WANDB_MODE")
    Path("shared").mkdir()
    Path("shared/study.yaml").write_text(f"algorithm: ppo\ntensorboard: logs\n{option}: {value}")
    options = {"algorithm": "shared/study.yaml"}
    with pytest.raises(tune.InputError, match=f"add --{option} {value}"):
        apply_study_file(Options.parse(options))
    apply_study_file(Options.parse(options | {option: value}))
    merged = apply_study_file(Options.parse(options))
    assert (getattr(merged, option), merged.tensorboard) == (value, "shared/logs")
