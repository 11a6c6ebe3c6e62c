import sqlite3
from contextlib import closing

import optuna
import pytest

import tune
from tests.utils.studies import recorded, rising, search, trials
from tune.study.analysis.time_estimate import TimeEstimate
from tune.study.storage.database import STUDY_SPEC_KEY, Storage


@pytest.fixture
def storage(tmp_path):
    return tmp_path / "tune.db"


def test_resume_finished_study(storage):
    train, calls = recorded(rising)
    first = search(train, defaults={"x": 0.0}, trials=4, confirm_seeds=2, storage=storage)
    calls.clear()
    resumed = tune.run(train, storage=storage, progress=False)
    assert (
        not calls and resumed.confirmation == first.confirmation and resumed.best_params == first.best_params
    )


def test_resume_rejects_changed_options(storage):
    search(defaults={"x": 0.5}, trials=1, storage=storage)
    changes = {
        "space": ({"x": {"low": 0.0, "high": 2.0}}, "`x`: was 0 to 1, default 0.5; now 0 to 2, default 0.5"),
        "defaults": ({"x": 0.6}, "now 0 to 1, default 0.6"),
        "set": ({"y": 1}, "`y`: was not set; now fixed at 1"),
        "steps": (500, "steps: was None; now 500"),
        "score": ("auc", "score: was final; now auc"),
        "sampler": ("random", "sampler: was tpe; now random"),
        "direction": ("minimize", "direction: was maximize; now minimize"),
        "seeds_per_trial": (2, "seeds_per_trial: was 1; now 2"),
        "pruner": ("none", "pruner: was median; now none"),
        "seed": (1, "seed: was 0; now 1"),
    }
    for option, (value, expected) in changes.items():
        with pytest.raises(tune.InputError, match=f"{expected}\n.*--study rising-2"):
            search(**{option: value}, trials=5, storage=storage)
    assert tune.load("rising", storage=storage).summary()["trials_wanted"] == 1


@pytest.mark.parametrize("interrupted_call", [3, 6])
def test_resume_interrupted_run(storage, interrupted_call):
    def interrupted(params, seed):
        for step, score in rising(params, seed):
            if len(calls) == interrupted_call and step == 500:
                raise KeyboardInterrupt
            yield step, score

    train, calls = recorded(interrupted)
    options = {"defaults": {"x": 0.0}, "trials": 4, "confirm_seeds": 2, "pruner": "none"}
    with pytest.raises(KeyboardInterrupt):
        search(train, storage=storage, **options)
    assert "running" not in {
        run.status for run in tune.load(train.__name__, storage=storage).history.iterate_runs()
    }
    resumed = search(train, storage=storage, **options)
    assert calls[interrupted_call - 1] == calls[interrupted_call] and len(calls) == 4 + 4 + 1
    assert len(resumed.study.trials) == 4 and resumed.confirmation == search(**options).confirmation


def test_carry_into_new_space(storage):
    old = search(defaults={"x": 0.6}, trials=10, sampler="qmc", confirm_seeds=2, storage=storage)
    options = {"space": {"x": {"low": 0.5, "high": 2.0}}, "defaults": {"x": 0.6}, "confirm_seeds": 2}
    for _ in range(2):
        new = search(study="wider", carry="rising", trials=3, storage=storage, **options)
    carried = [(run.params, run.curve) for run in trials(new) if run.origin == "carried"]
    assert carried == [(run.params, run.curve) for run in trials(old) if run.params["x"] >= 0.5]
    assert trials(new)[0].origin == "defaults" and len(new.history.get_searched_trials()) == 3
    assert not {*new.confirmation.default_seeds} & {*old.confirmation.default_seeds}
    with pytest.raises(tune.InputError, match=r"cannot be carried over.*\n  steps"):
        search(study="shorter", carry="rising", steps=300, storage=storage)


def test_foreign_file_unchanged(tmp_path):
    (tmp_path / "notes.db").write_text("Dear diary, " * 100)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in before:
        with pytest.raises(tune.InputError, match=path.name):
            search(storage=path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_foreign_study_and_newer_format(storage):
    study = search(trials=1, storage=storage).study
    optuna.create_study(study_name="theirs", storage=f"sqlite:///{storage}").optimize(lambda _: 1, n_trials=1)
    with pytest.raises(tune.InputError, match="not made by tune"):
        search(study="theirs", storage=storage)
    study.set_user_attr(STUDY_SPEC_KEY, study.user_attrs[STUDY_SPEC_KEY] | {"format": 99})
    with pytest.raises(tune.InputError, match="newer version"):
        search(storage=storage)


def test_storage_password_hidden():
    with pytest.raises(tune.InputError, match=r"nodriver://me:\*\*\*@localhost") as error:
        Storage("nodriver://me:hunter2@localhost/tune")
    assert "hunter2" not in str(error.value)


def test_none_removes_stored_limits(storage):
    search(trials=8, budget=2, timeout="1h", trial_timeout="10m", pruner="none", storage=storage)
    limited = search(storage=storage)
    assert len(trials(limited)) == 2 and limited.history.spec.options.timeout == 3600
    unlimited = search(budget="none", timeout="none", trial_timeout="None", storage=storage)
    assert len(trials(unlimited)) == 8
    options = search(storage=storage).history.spec.options
    assert (options.budget, options.timeout, options.trial_timeout) == (None, None, None)


def test_confirm_estimate_ignores_search_timeout(storage, monkeypatch, capsys):
    search(trials=2, timeout="10m", storage=storage)
    monkeypatch.setattr(
        "tune.study.execution.coordinator.estimate_time", lambda *_: TimeEstimate(1.0, 0.0, 7200.0)
    )
    tune.confirm("rising", rising, confirm_seeds=2, storage=storage)
    assert "about 2h00m left" in capsys.readouterr().err
