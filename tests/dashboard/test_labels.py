"""Labels and ranking of errors, gradient steps and datasets in each view of a study."""

import csv
import io
import random
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

import tune
from tests.utils.dashboard import make_client, parse_card, run_command, run_study
from tune.dashboard.reader import StudyReader
from tune.dashboard.views import links, pages
from tune.spec.datasets import DatasetSpec
from tune.study.export.csv_table import render_trials_csv
from tune.study.model.history import History

pytestmark = pytest.mark.xdist_group("terms")
NAME = "maml-Sine"


def train_decreasing_error(algorithm, config, env, steps, seed, **_):
    """Small errors, and the smaller the higher `inner_lr` is."""
    noise = 1 + random.Random(seed).gauss(0, 0.01)
    for k in range(1, 11):
        yield steps * k // 10, 1e-6 * noise * (1 + 1 / k) / config.inner_lr**2, {"before_adaptation": 3.0}


@pytest.fixture(scope="module")
def error_storage(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("terms") / "tune.db")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "tune.training.run", SimpleNamespace(train=train_decreasing_error))
        tune.run("maml", env="Sine", storage=path, trials=16, confirm_seeds=3, workers=0, progress=False)
    return path


def test_search_minimizes_error(error_storage):
    result = tune.load(NAME, storage=error_storage)
    rates = {run.trial: run.params["inner_lr"] for run in result.history.trials.values()}
    pruned = [rates[run.trial] for run in result.history.trials.values() if run.status == "pruned"]
    assert result.best_params["inner_lr"] > 0.95 * max(rates.values())
    assert pruned and max(pruned) < result.best_params["inner_lr"]
    assert sum(rates[trial] > 0.07 for trial in range(8, 16)) >= 6
    check = result.confirmation
    assert check.verdict == "better" and check.difference_high < 0 < check.mean < check.default_mean


def test_error_labels_in_terminal_and_csv(error_storage):
    result = tune.load(NAME, storage=error_storage)
    shown, trial = (
        run_command("show", NAME, "--storage", error_storage, *options) for options in ([], ["--trial", "0"])
    )
    assert "final error after adaptation on held-out seeds, at 20k gradient steps (lower is better)" in shown
    assert f"winner    {result.confirmation.mean:.4g}" in shown
    assert "error" in trial and "return" not in (shown + trial).lower()
    assert "lower is better" in run_command("list", "--storage", error_storage)
    assert "error_at_20000" in next(csv.reader(io.StringIO(render_trials_csv(result.history))))


def test_error_labels_and_order_in_pages(error_storage):
    client = make_client(error_storage)
    study, trial = client.get(links.get_study_url(NAME)).text, client.get(links.get_trial_url(NAME, 0)).text
    for html in (study, trial, client.get(links.get_comparison_url([NAME])).text):
        assert "lower is better" in html and "Gradient steps" in html and "Return" not in html
    assert "A step is one outer gradient step" in study
    table = parse_card(study, "trials-view")
    scores = [row[2][1] for row in table["rows"] if row[1] == "complete"]
    assert table["columns"][2]["title"] == "Error" and scores == sorted(scores)
    y_axis = parse_card(study, "history")["layout"]["yaxis"]
    assert (y_axis["title"]["text"], y_axis["type"]) == ("Error", "log")
    assert parse_card(client.get("/").text, "studies-view")["rows"][0][-1] == "lower"


def test_offline_study_dataset_and_gradient_steps(tmp_path):
    run_study(tmp_path / "tune.db", "offline", trials=2)
    reader = StudyReader(str(tmp_path / "tune.db"))
    snapshot = reader.read_snapshot("offline")
    offline = {"step_unit": "gradient", "dataset": DatasetSpec("walks/mixed-v0", "d1g35t", 12_345, 67, -8.9)}
    spec = snapshot.history.spec
    spec = spec.model_copy(update={"task": spec.task.model_copy(update=offline)})
    history = History(spec, snapshot.history.trials, snapshot.history.auxiliary_runs)
    html = pages.render_study(replace(snapshot, history=history), reader.storage)
    assert all(fact in html for fact in ("walks/mixed-v0", "12,345", "d1g35t", "6k gradient steps"))
    assert parse_card(html, "learning-curves")["layout"]["xaxis"]["title"]["text"] == "Gradient steps"
