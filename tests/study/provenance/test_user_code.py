"""Detection of changes to user code, and relocation of a project to another directory."""

import json
import shutil
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tune
from tests.utils.studies import X, search
from tune.cli import cli
from tune.spec.fingerprints.live_objects import fingerprint_object

OBJECTIVE = '''
"""An objective."""
from rewards_package import offset

def train(params, seed):
    yield 1, params["x"] + offset.OFFSET + seed % 5 / 100
'''


@pytest.fixture
def project(tmp_path, monkeypatch):
    directory = tmp_path / "project"
    (directory / "rewards_package").mkdir(parents=True)
    (directory / "objective.py").write_text(OBJECTIVE)
    (directory / "rewards_package" / "offset.py").write_text("OFFSET = 0\n")
    (directory / "space.json").write_text(json.dumps(X))
    monkeypatch.chdir(directory)
    arguments = "--space space.json --default x=0.0 --trials 2 --confirm-seeds 2 --workers 0"
    assert invoke_cli(f"run objective.py:train --study first {arguments}").exit_code == 0
    return directory


def invoke_cli(command):
    """Leaves the import state as a new process would find it."""
    import_path = list(sys.path)
    try:
        return CliRunner().invoke(cli, command)
    finally:
        sys.path[:] = import_path
        for name in [name for name in sys.modules if name.startswith(("rewards_package", "tune_user_"))]:
            del sys.modules[name]


@pytest.mark.parametrize("command", ["run --study first --trials 3", "confirm first"])
@pytest.mark.parametrize("file_name", ["objective.py", "rewards_package/offset.py"])
def test_edited_file_is_rejected(project, command, file_name):
    with (project / file_name).open("a") as file:
        file.write("OFFSET = 100\n")
    result = invoke_cli(command)
    assert result.exit_code == 2 and f"has changed: {file_name}." in result.stderr


def test_resume_ignores_cosmetic_edits(project):
    edited = OBJECTIVE.replace("An objective.", "Other words.").replace(
        "def train", "# A note.\n\n\ndef train"
    )
    (project / "objective.py").write_text(edited)
    (project / "plots.py").write_text("COLOUR = 'red'\n")
    assert invoke_cli("run --study first --trials 3").exit_code == 0


@pytest.mark.parametrize("command", ["run --study first", "confirm first --confirm-seeds 2"])
def test_allowed_change_restarts_confirmation(project, command):
    before = tune.load("first").confirmation
    (project / "rewards_package" / "offset.py").write_text("OFFSET = 100\n")
    assert invoke_cli(f"{command} --allow-code-change").exit_code == 0
    after = tune.load("first")
    check = after.confirmation
    assert len(check.scores) == len(check.default_scores) == 2 and min(check.default_scores) >= 100
    assert not {*check.seeds, *check.default_seeds} & {*before.seeds, *before.default_seeds}
    assert len(after.summary()["other_runs"]) == 8
    (project / "rewards_package" / "offset.py").write_text("OFFSET = 2000\n")
    assert invoke_cli(command).exit_code == 2, "the permission is not stored"


def test_edit_stops_running_study(project, monkeypatch):
    from tune.study.execution import runner

    def edit_file(placement):
        (project / "rewards_package" / "offset.py").write_text("OFFSET = 100\n")
        return 1

    monkeypatch.setattr(runner, "_count_workers", edit_file)
    result = invoke_cli("run --study first --trials 3 --workers 1")
    assert result.exit_code == 1 and "offset.py was edited" in result.stderr
    assert tune.load("first").summary()["counts"] == {"complete": 2, "waiting": 1}


def test_moved_project_resumes_and_confirms(project, monkeypatch):
    monkeypatch.chdir(project.rename(project.with_name("moved")))
    assert invoke_cli("run --study first --trials 3").exit_code == 0
    assert invoke_cli("confirm first").exit_code == 0
    assert (
        invoke_cli("export first -o best.yaml").exit_code
        == invoke_cli("train best.yaml --workers 0").exit_code
        == 0
    )


def test_copied_project_uses_its_own_files(project, monkeypatch):
    copy = Path(shutil.copytree(project, project.with_name("copy")))
    monkeypatch.chdir(copy)
    (copy / "rewards_package" / "offset.py").write_text("OFFSET = 100\n")
    assert "has changed: rewards_package/offset.py" in invoke_cli("run --study first --trials 3").stderr
    assert invoke_cli("run --study first --trials 3 --allow-code-change").exit_code == 0
    assert tune.load("first").history.trials[2].score > 100


def test_untrusted_study_imports_nothing(project, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another user"))
    source = (project / "objective.py").read_text()
    (project / "objective.py").write_text("open('imported', 'w')\n" + source)
    for command in ("confirm first", "run --study first"):
        assert "have not named" in invoke_cli(command).stderr
    assert invoke_cli("show first").exit_code == 0 and not (project / "imported").exists()
    (project / "objective.py").write_text(source)
    assert (
        invoke_cli("run objective.py:train --study first").exit_code
        == invoke_cli("confirm first").exit_code
        == 0
    )


def train_on_env(params, seed, env):
    yield 1, params["x"] + len(env)


def test_changed_bound_argument_is_rejected(tmp_path):
    search(partial(train_on_env, env="a"), trials=1, storage=tmp_path / "a.db")
    search(partial(train_on_env, env="a"), trials=2, storage=tmp_path / "a.db")
    with pytest.raises(tune.InputError, match="the bound argument env"):
        search(partial(train_on_env, env="bb"), trials=2, storage=tmp_path / "a.db")


CELL = """
import threading
import numpy as np

log, lock, generator = [], threading.Lock(), np.random.default_rng()
settings = {"prices": np.arange(3.0), "names": {"a", "b"}}

class Model:
    def predict(self, x):
        return 2 * x

def train(params, seed):
    with lock:
        log.append(generator.random())
    yield 1, Model().predict(params["x"]) + settings["prices"][1]
"""


def run_cell(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["train"]


def test_notebook_cell_resume(tmp_path):
    train = run_cell(CELL)
    for trial_count, function in enumerate([train, train, run_cell(f"# A comment.\n\n{CELL}")], 1):
        assert (
            len(search(function, trials=trial_count, storage=tmp_path / "a.db").history.trials) == trial_count
        )


@pytest.mark.parametrize(
    ("old", "new", "expected_name"),
    [
        ("2 * x", "3 * x", "the function Model.predict"),
        ("arange(3.0)", "arange(4.0)", "the variable settings of train"),
        ("yield 1", "yield 2", "the function train"),
    ],
)
def test_edited_notebook_cell_is_rejected(tmp_path, old, new, expected_name):
    search(run_cell(CELL), trials=1, storage=tmp_path / "a.db")
    with pytest.raises(tune.InputError, match=expected_name):
        search(run_cell(CELL.replace(old, new)), trials=2, storage=tmp_path / "a.db")


def test_closure_values_are_fingerprinted():
    def make_closure(value):
        cycle = [threading.Lock()]
        cycle.append(cycle)
        return lambda: (value, cycle)

    values = [
        1,
        1.0,
        "1",
        (1,),
        {1: 2},
        np.zeros(10**5),
        np.ones(10**5),
        Path("a"),
        Path("b"),
        np.sum,
        np.mean,
    ]
    first, second = ([str(fingerprint_object(make_closure(v), "f")) for v in values] for _ in range(2))
    assert first == second and len(set(first)) == len(values)
