import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tune
from tune.cli import cli
from tune.scripts.spec import Script
from tune.spec.parsing.references import MOVED_DIRECTORIES
from tune.study.execution import watchdog
from tune.study.export.sharing import redact_history

METRIC = r"step=(?P<step>\d+) return=(?P<score>\S+)"
TRAIN = """echo "$1 $2" >> starts
step=$(($2 % 7))
while [ $step -lt 1000 ]; do echo "step=$step return=$(($1 * step + $2 % 5))"; step=$((step + 23)); done
"""
COMMAND = ["sh", "train.sh", "{gain}", "{seed}"]


@pytest.fixture(autouse=True)
def write_project(directory):
    Path("train.sh").write_text(TRAIN)
    Path("space.yaml").write_text("gain: {low: 1, high: 100}")


def invoke(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


def run_command(*options, command=COMMAND, metric=METRIC):
    return invoke(
        "run", "--space", "space.yaml", "--metric", metric, "--workers", 1, *options, "--", *command
    )


def search(**options):
    defaults = {"command": COMMAND, "metric": METRIC, "space": "space.yaml", "trials": 1, "confirm_seeds": 0}
    return tune.run(progress=False, **defaults | options)


def test_search_to_export(directory, monkeypatch):
    result = run_command("--default", "gain=1", "--budget", 4, "--confirm-seeds", 3, "--json")
    document = json.loads(result.stdout)
    assert document["confirmation"]["verdict"] == "better" and "paused at" in result.stderr
    runs = document["trials"] + document["other_runs"]
    assert {step for run in runs for step, _ in run["curve"]} <= set(range(100, 1001, 100))
    assert len(Path("starts").read_text().splitlines()) == len(runs)  # No paused trial started again.
    best = document["trials"][document["best"]["trial"]]
    line = invoke("export", "train.sh", "--format", "sh").stdout
    assert line == f"sh train.sh {best['params']['gain']} {best['seed']}\n"
    assert (
        invoke("export", "train.sh", "-o", "best.sh").exit_code == 0 and Path("best.sh").read_text() == line
    )
    log = Path(json.loads(invoke("show", "train.sh", "--trial", best["trial"], "--json").stdout)["logs"][0])
    assert log.read_text().startswith(f"$ {line}step=")
    assert log.name in invoke("show", "train.sh", "--trial", best["trial"]).stdout

    monkeypatch.chdir(directory / "studies")
    confirmed = tune.confirm("train.sh", storage="tune.db", confirm_seeds=1, progress=False)
    assert len(confirmed.confirmation.scores) == 4
    assert invoke("delete", "train.sh", "--storage", "tune.db", "--yes").exit_code == 0 and not log.exists()


def test_unmatched_metric_stops_study_and_can_be_corrected():
    result = run_command(metric=r"reward=(\S+)")
    assert result.exit_code == 1 and "matched nothing" in result.output and "\nstep=9" in result.output
    assert len(Path("starts").read_text().splitlines()) == 1
    assert run_command("--trials", 1, "--confirm-seeds", 0).exit_code == 0
    assert "other settings" in run_command(metric=r"reward=(\S+)").output


def test_replaced_study_keeps_output_files(caplog):
    Path("train.sh").write_text(f'{TRAIN}echo "$2" > "$3/model"')
    command = [*COMMAND, "{output_directory}"]
    with pytest.raises(tune.WorkFailed, match="matched nothing"):
        search(command=command, metric=r"reward=(\S+)", seed=1, workers=0)
    search(command=command, workers=0)
    (model,) = Path("studies").rglob("*-replaced-*/*/model")
    assert model.parent.parent.name in caplog.text


def test_sweep_with_scored_and_required_diagnostics():
    Path("train.sh").write_text('echo "return=0 error=$((10 - $1)) cost=$1"')
    result = search(
        space={"metric": {"goal": "minimize"}, "parameters": {"gain": {"values": [1, 2, 3]}}},
        metric=r"return=(?P<score>\S+) error=(?P<error>\S+) cost=(?P<cost>\S+)",
        **{"score": "info:error", "require": ["info:cost<=2"], "sampler": "grid", "trials": 3, "workers": 0},
    )
    assert result.best_params == {"gain": 2}


def test_missing_seed_is_explained():
    result = run_command("--trials", 1, "--confirm-seeds", 0, command=[*COMMAND[:3], "1"])
    assert result.exit_code == 0 and "no {seed}" in result.output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": None}, "`metric` is missing"),
        ({"metric": "return=("}, "not a regular expression"),
        ({"metric": "charts/return"}, "needs a group named score"),
        ({"command": None}, "without a command"),
        ({"algorithm": "ppo"}, "not both"),
        ({"env": "Pendulum"}, "makes its own environment"),
        ({"command": ["./train.sh", "{gain}"]}, "Name its interpreter"),
        ({"command": "A=1 sh train.sh {gain}"}, "write `env A=1"),
        ({"command": "sh train.sh {gain} | tee log"}, "needs a shell"),
        ({"command": [sys.executable, "absent.py", "{gain}"]}, "there is no file"),
        ({"set": {"depth": 2}}, "no placeholder for depth"),
        ({"require": ["info:cost<=1"]}, "needs the diagnostic `cost`"),
        ({"score": "info:cost", "metric": "tensorboard:cost"}, "needs the diagnostic `cost`"),
        ({"score": "success"}, "needs the diagnostic `success`"),
    ],
)
def test_invalid_options(options, message):
    with pytest.raises(tune.InputError, match=message):
        search(**options)
    assert not Path("studies").exists()


def test_study_file_with_several_seeds(directory, monkeypatch):
    lines = ["command: [sh, train.sh, {gain}, {seed}]", f"metric: '{METRIC}'", "space: space.yaml"]
    Path("study.yaml").write_text("\n".join(lines))
    (directory / "elsewhere").mkdir()
    monkeypatch.chdir(directory / "elsewhere")
    result = tune.run(
        "../study.yaml", steps=500, evaluations=2, trials=1, seeds_per_trial=2, confirm_seeds=0, workers=0
    )
    assert [step for step, _ in result.history.trials[0].curve] == [250, 500]
    assert len(set((directory / "starts").read_text().splitlines())) == 2


def test_hung_command_is_aborted(monkeypatch):
    monkeypatch.setattr(watchdog, "MIN_IDLE_SECONDS", 0.1)
    monkeypatch.setattr(watchdog, "IDLE_TIMEOUT_FACTOR", 0)
    monkeypatch.setattr(watchdog, "BUSY_TIMEOUT_SECONDS", 0)
    Path("train.sh").write_text(f"{TRAIN}sleep 600")
    with pytest.raises(tune.WorkFailed, match="It hung"):
        search(steps=2000)


def test_stored_command_needs_trust(directory):
    search()
    shutil.rmtree(directory / "data")
    with pytest.raises(tune.InputError, match=r"would run 'sh train\.sh .*not named on this machine"):
        tune.confirm("train.sh")
    assert invoke("run", "--study", "train.sh", "--", *COMMAND).exit_code == 0
    assert tune.confirm("train.sh", confirm_seeds=2, progress=False).confirmation


def test_edited_script_is_detected():
    Path("train.sh").write_text(f"{TRAIN}echo true >> train.sh; exit\n")
    with pytest.raises(tune.WorkFailed, match=r"train\.sh was edited while"):
        search(trials=2, workers=1)
    with pytest.raises(tune.InputError, match="has changed"):
        search(trials=2)


def test_moved_project_runs_its_own_copy(directory, tmp_path_factory, monkeypatch):
    search()
    copy = shutil.copytree(directory, tmp_path_factory.mktemp("moved") / "project")
    monkeypatch.chdir(copy)
    tune.confirm("train.sh", confirm_seeds=2, progress=False)
    assert [len((each / "starts").read_text().splitlines()) for each in (directory, copy)] == [1, 3]


@pytest.mark.parametrize("arguments", [("code/main.py",), ("-m", "code.main")])
def test_fingerprint_follows_imports(directory, arguments):
    Path("code").mkdir()
    Path("code/main.py").write_text("import helper, json\nfrom . import helper")
    Path("code/helper.py").touch()
    script = Script(command=("python3", *arguments), metric=METRIC, directory=str(directory))
    assert script.fingerprint_code().keys() == {"main.py", "helper.py"}


def test_cluster_worker_runs_transferred_files(directory, monkeypatch):
    monkeypatch.setenv(MOVED_DIRECTORIES, json.dumps({"/absent/code": str(directory)}))
    local = Script(command=("python", "code/main.py"), metric=METRIC, directory="/absent").localize()
    assert local.command[1] == str(directory / "main.py") and local.directory == str(directory)


@pytest.mark.parametrize(("argument", "fixed"), [("0123abcd", {}), ("{key}", {"key": "0123abcd"})])
def test_shared_history_withholds_credentials(argument, fixed):
    result = search(command=[*COMMAND, "--wandb-key", argument], set=fixed, storage=":memory:", workers=0)
    assert "0123abcd" in repr(result.history)
    assert "0123abcd" not in repr((redact_history(result.history), result.export()))


@pytest.mark.parametrize("convert", [np.float32, np.array])
def test_function_returning_one_score(convert):
    options = {"space": "space.yaml", "defaults": {"gain": 1}, "storage": ":memory:", "workers": 0}
    result = tune.run(
        lambda params, seed: convert(params["gain"] + seed % 3 / 9), trials=3, confirm_seeds=3, **options
    )
    assert result.confirmation.verdict == "better" and result.best_params["gain"] > 1
