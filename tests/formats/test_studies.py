"""Studies and exports of format 1 open with their stored values, and continue as they were created."""

import csv
import io
import json
from pathlib import Path

import pytest
import yaml

import tune
from tests.utils.formats import (
    COMPUTED_TOLERANCE,
    assert_contains,
    invoke_cli,
    read_expected,
    requires_minari,
)

pytestmark = [pytest.mark.usefixtures("project_directory"), pytest.mark.xdist_group("formats")]

STUDIES = ["finished", "interrupted", "multi", "function", "offline"]
TRAINABLE_STUDIES = [*STUDIES[:-1], pytest.param("offline", marks=requires_minari)]


def read_stored_summary(name):
    return read_expected(f"study_{name}")["show"]


def read_stored_export(name):
    return json.loads(Path(f"exports/{name}.json").read_text())


def select_complete_runs(runs):
    return [run for run in runs if run["status"] == "complete"]


def omit_keys(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}


def get_recommended_trial(name):
    """Format 1 recommended the winner of "finished", although its held-out mean is below the defaults'."""
    return 0 if name == "finished" else read_stored_export(name)["source"]["trial"]


def assert_same_summary(summary, expected):
    """Compares all but the insights and the recommendation, which are derived from the stored values."""
    expected = omit_keys(expected, "insights", "best")
    if expected["confirmation"]:
        expected["confirmation"] = omit_keys(expected["confirmation"], "recommended")
    if "confirmations" in expected:
        expected["confirmations"] = [omit_keys(each, "recommended") for each in expected["confirmations"]]
    assert_contains(summary, expected)
    assert summary["best"]["trial"] == get_recommended_trial(summary["study"])


@pytest.mark.parametrize("name", STUDIES)
def test_show_values(name, release):
    shown, expected = invoke_cli(f"show {name} --json"), read_stored_summary(name)
    assert_same_summary(shown, expected)
    if get_recommended_trial(name) == expected["best"]["trial"]:
        assert_contains(shown["best"], expected["best"])
    assert name in invoke_cli(f"show {name}")
    assert tune.load(name).export()["source"]["trial"] == get_recommended_trial(name)


def test_list_values(release):
    listed = {study["study"]: study for study in invoke_cli("list --json")["studies"]}
    assert listed.keys() == set(STUDIES)
    for expected in read_expected("list")["studies"]:
        # Format 1 listed the summary from before a kill, so the values are those that it showed.
        shown = read_stored_summary(expected["study"])
        assert_same_summary(listed[expected["study"]], {key: shown[key] for key in expected})


@pytest.mark.parametrize("name", STUDIES)
def test_export_values(name, release):
    for suffix, parse in (("json", json.loads), ("yaml", yaml.safe_load)):
        expected = parse(Path(f"exports/{name}.{suffix}").read_text())
        exported = parse(invoke_cli(f"export {name} --format {suffix} --trial {expected['source']['trial']}"))
        assert_contains(exported, omit_keys(expected, "format"))
    rows, expected_rows = (
        list(csv.DictReader(io.StringIO(text)))
        for text in (invoke_cli(f"export {name} --format csv"), read_expected(f"study_{name}")["csv"])
    )
    assert_contains(rows, expected_rows)


@pytest.mark.parametrize("name", TRAINABLE_STUDIES)
def test_export_reproduces_trial(name):
    export = read_stored_export(name)
    trial = read_stored_summary(name)["trials"][export["source"]["trial"]]
    for suffix in ("json", "yaml"):
        path = Path(f"exports/{name}.{suffix}")
        # An export names its function or dataset by an absolute path, which a move invalidates.
        path.write_text(path.read_text().replace("/opt/project", str(Path.cwd())))
        trained = invoke_cli(f"train {path} --workers 0 --json")
        assert_contains(trained["config"], export["config"])
        assert_contains(trained["curve"], trial["curve"], COMPUTED_TOLERANCE)


@pytest.mark.usefixtures("upgrade_ddpg")
def test_export_legacy_value_after_upgrade():
    trained = invoke_cli("train exports/finished.yaml --workers 0 --json")
    assert_contains(trained["config"], read_stored_export("finished")["config"] | {"added_marked": 0.0})


def test_policies_reproduce_confirmation_scores():
    runs = read_stored_summary("finished")["other_runs"]
    assert len(runs) == 4
    for run in runs:
        (path,) = Path("studies/tune.db.policies/finished").glob(f"trial-{run['trial']}-seed-{run['seed']}.*")
        played = invoke_cli(f"play {path} --json")
        assert_contains(played["return"], run["curve"][-1][1], COMPUTED_TOLERANCE)


@pytest.mark.parametrize("name", TRAINABLE_STUDIES)
def test_original_command_resumes_study(name, release):
    stored = read_expected(f"study_{name}")
    trial_count = len(stored["show"]["trials"]) + 2
    options = f"--study {name} --trials {trial_count} --confirm-seeds 0 --workers 0 --json"
    resumed = invoke_cli(f"run {stored['arguments']} {options}")

    assert [trial["status"] in ("complete", "pruned") for trial in resumed["trials"]] == [True] * trial_count
    for trial in select_complete_runs(stored["show"]["trials"]):
        assert_contains(resumed["trials"][trial["trial"]], trial)

    first_config, new_config = (tune.load(name).export(trial)["config"] for trial in (0, trial_count - 1))
    searched_names = {key for trial in stored["show"]["trials"] for key in trial["params"]}
    assert resumed["trials"][-1]["params"].keys() <= searched_names
    stored_config = omit_keys(read_stored_export(name)["config"], *searched_names)
    assert_contains(new_config, stored_config)
    assert new_config != first_config
    if release == "upgraded" and stored["arguments"].startswith("ddpg"):
        assert new_config["actor_lr"] <= 3e-3
        assert (first_config["tau"], new_config["added_marked"]) == (0.03, 0.0)


def test_resume_killed_study(release):
    stored_trials = read_stored_summary("interrupted")["trials"]
    assert [trial["status"] for trial in stored_trials[:2]] == ["complete"] * 2
    assert stored_trials[2]["status"] == "running"

    resumed = invoke_cli("run --study interrupted --workers 0 --json")
    assert [trial["status"] for trial in resumed["trials"]] == ["complete"] * 4
    assert resumed["trials"][2]["params"] == stored_trials[2]["params"]
    assert len(resumed["confirmation"]["scores"]) == 2


def test_confirm_adds_seeds(release):
    expected = read_stored_summary("finished")["confirmation"]
    confirmation = invoke_cli("confirm finished --confirm-seeds 1 --workers 0 --json")["confirmation"]
    for key in ("scores", "default_scores"):
        assert len(confirmation[key]) == 3
        assert confirmation[key][:2] == expected[key]


def test_resume_killed_confirmation():
    stored_runs = select_complete_runs(read_stored_summary("function")["other_runs"])
    assert len(stored_runs) == 7
    confirmation = invoke_cli("confirm function --confirm-seeds 3 --workers 0 --json")["confirmation"]
    scores = confirmation["scores"] + confirmation["default_scores"]
    assert len(confirmation["scores"]) == len(confirmation["default_scores"]) == 2 + 3
    assert {run["score"] for run in stored_runs} <= set(scores)


@requires_minari
def test_confirm_finds_dataset_in_moved_project():
    confirmed = invoke_cli("confirm offline --confirm-seeds 2 --workers 0 --json")
    assert len(confirmed["confirmation"]["scores"]) == 2
    assert confirmed["dataset"]["digest"] == read_expected("dataset_recall")["digest"]
