"""Each tracker's real library, read back from its local files."""

import json
import struct
from dataclasses import replace
from pathlib import Path

import pytest
from tensorboardX.proto.event_pb2 import Event as TensorBoardEvent

from tests.utils.studies import search
from tune.tracking.backends import base
from tune.tracking.backends.tensorboard import TensorBoardBackend
from tune.tracking.events import Event, Source

SECRET = "correct-horse-battery"
EVALUATION = Event(
    **{"kind": "evaluation", "study": "../a b", "run": "trial-1", "purpose": "trial", "trial": 1, "seed": 0},
    **{"algorithm": "ppo", "params": {"sizes": [8, 8]}, "status": "running"},
    **{"step": 1, "evaluation_count": 1, "score": 1.0, "metrics": {"return": 1.0, "../odd (name)": 2.0}},
)


def read_tensorboard_curve(directory):
    curve = []
    for path in sorted(Path(directory).iterdir()):
        data = path.read_bytes()
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            event, data = TensorBoardEvent.FromString(data[12 : 12 + size]), data[16 + size :]
            if event.HasField("session_log"):
                curve = [point for point in curve if point[0] < event.step]
            curve += [
                (event.step, value.simple_value) for value in event.summary.value if value.tag == "return"
            ]
    return curve


def run_tracked_study(**destination):
    """Returns the result, and the curve of the winner's trial."""
    fixed = {"api_key": SECRET, "data": str(Path.home() / "prices.csv")}
    options = {"trials": 2, "defaults": {"x": 0.0}, "set": fixed, "confirm_seeds": 2, "study": "mine"}
    result = search(**options, **destination)
    for path in filter(Path.is_file, Path().rglob("*")):
        if path.suffix != ".log":
            assert SECRET.encode() not in path.read_bytes() and b"prices.csv" not in path.read_bytes()
    assert result.confirmation.verdict == "better"
    return result, result.history.trials[1].curve


def log_with_pause_and_restart(open_backend, monkeypatch):
    """Steps 1 to 3 of one run, which is closed while paused, then restarted by another command."""
    monkeypatch.setattr(base, "MAX_PAUSED_RUNS", 0)
    source = Source("identity", "restarted", ())
    for steps in ((1, None, 2), (1, 2, 3)):
        backend = open_backend(source)
        for step in steps:
            changes = {"step": step, "evaluation_count": step} if step else {"kind": "paused"}
            backend.handle_event(replace(EVALUATION, **changes))
        backend.close()


def test_tensorboard_study(caplog):
    _, curve = run_tracked_study(tensorboard="logs")
    assert read_tensorboard_curve("logs/mine/trial-1") == [(step, pytest.approx(y)) for step, y in curve]
    (summary,) = (path.read_bytes() for path in Path("logs/mine/summary").iterdir())
    assert b"better" in summary and b"_hparams_/session_start_info" in summary
    assert len(list(Path("logs/mine").iterdir())) == 7 and not caplog.text


def test_tensorboard_restart_repeats_no_step(monkeypatch):
    log_with_pause_and_restart(lambda source: TensorBoardBackend("logs", source), monkeypatch)
    (directory,) = Path("logs").glob("*/trial-1")
    assert read_tensorboard_curve(directory) == [(1, 1.0), (2, 1.0), (3, 1.0)]


@pytest.mark.filterwarnings("ignore:codecs.open:DeprecationWarning")
def test_mlflow_study_and_restart(monkeypatch, caplog):
    mlflow = pytest.importorskip("mlflow")
    from tune.tracking.backends.mlflow import MlflowBackend

    result, curve = run_tracked_study(mlflow="store")
    assert "--mlflow" not in caplog.text
    store = str(Path("store").absolute())
    log_with_pause_and_restart(lambda source: MlflowBackend(store, source), monkeypatch)
    client = mlflow.MlflowClient(store)

    def list_runs(name):
        runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
        return sorted(runs, key=lambda run: run.info.run_name)

    def read_curve(run):
        return [
            (metric.step, metric.value) for metric in client.get_metric_history(run.info.run_id, "return")
        ]

    runs = {run.info.run_name: run for run in list_runs("mine")}
    assert len(runs) == 7 and {run.info.status for run in runs.values()} == {"FINISHED"}
    assert read_curve(runs["trial-1"]) == curve
    summary = runs["summary"].data
    assert (summary.tags["verdict"], summary.metrics["mean"]) == ("better", result.confirmation.mean)
    assert float(summary.params["x"]) == result.best_params["x"]
    (restarted,) = list_runs("restarted")
    assert read_curve(restarted) == [(1, 1.0), (2, 1.0), (3, 1.0)]


def read_wandb_records(path):
    """Parses a LevelDB log that is shorter than one 32 KiB block."""
    from wandb.proto.wandb_internal_pb2 import Record

    data = path.read_bytes()[7:]
    while data:
        _, size, _ = struct.unpack("<IHB", data[:7])
        yield Record.FromString(data[7 : 7 + size])
        data = data[7 + size :]


def decode_wandb_items(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def test_wandb_study(caplog):
    pytest.importorskip("wandb")
    result, curve = run_tracked_study(wandb="team/project")
    assert "--wandb" not in caplog.text
    runs = {}
    for path in Path("wandb").glob("offline-run-*/*.wandb"):
        assert str(Path.cwd()).encode() not in path.read_bytes()
        records = list(read_wandb_records(path))
        (run,) = (record.run for record in records if record.HasField("run"))
        assert (run.entity, run.project, run.run_group) == ("team", "project", "mine")
        runs[run.display_name] = decode_wandb_items(run.config.update), records
    config, records = runs["trial-1"]
    rows = [decode_wandb_items(record.history.item) for record in records if record.HasField("history")]
    assert [(row["_step"], row["return"]) for row in rows] == curve
    assert len(runs) == 7 and config["x"] == result.best_params["x"]
    summary = decode_wandb_items(item for record in runs["summary"][1] for item in record.summary.update)
    assert (summary["verdict"], summary["mean"]) == ("better", result.confirmation.mean)
