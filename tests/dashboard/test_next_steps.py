import shlex
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

import tune
from tests.utils.dashboard import run_command
from tests.utils.dashboard_studies import train_built_in
from tune.dashboard.reader import StudyReader
from tune.dashboard.views.next_steps import NextSteps
from tune.dashboard.views.study_page import StudyPage, build_study_figures
from tune.dashboard.wider_study import build_wider_options, widen_ranges
from tune.spec.parsing.files import to_yaml
from tune.spec.search_space.dimensions import Range
from tune.study.analysis.insights import Edge

pytestmark = pytest.mark.xdist_group("dashboard")


@pytest.fixture(autouse=True)
def fake_training(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "tune.training.run", SimpleNamespace(train=train_built_in))


def list_steps(name):
    reader = StudyReader("studies/tune.db")
    steps = NextSteps(StudyPage(reader.read_snapshot(name)), reader.storage).list_steps()
    return {step.title: shlex.split(step.command)[1:] for step in steps}


def test_suggested_checks_run(monkeypatch):
    run_counts = Counter()

    def train(algorithm, config, env, steps, seed, **_):
        run_counts[config.lr] += 1
        yield steps, 12 * (config.lr == 0.0013) + 10 * (run_counts[config.lr] % 2), {}

    monkeypatch.setitem(sys.modules, "tune.training.run", SimpleNamespace(train=train))
    options = {"steps": 5000, "trials": 2, "workers": 0, "progress": False, "confirm_seeds": 0}
    tune.run("dqn", env="CartPole", study="s", enqueue={"lr": 0.0013}, **options)
    for expected_title in ("Check it on held-out seeds", "Add held-out seeds"):
        title, command = next(iter(list_steps("s").items()))
        assert title == expected_title
        run_command(*command, *(["--confirm-seeds", 2] if title.startswith("Check") else []))
    run_command(*list_steps("s")["Check a longer run"], "--confirm-seeds", 2)
    assert tune.load("s").confirmation.steps == 15_000


def test_wider_study_of_several_algorithms():
    options = {"steps": 5000, "trials": 2, "workers": 0, "progress": False, "confirm_seeds": 0}
    history = tune.run("ppo,dqn", env="CartPole", study="s", set={"dqn.n_step": 2}, **options).history
    spec, storage = history.spec, StudyReader("studies/tune.db").storage
    ranges = widen_ranges(spec, [Edge("dqn.lr", 0, "high"), Edge("ppo.gae_lambda", 0, "high")])
    assert list(ranges) == ["dqn.lr"] and ranges["dqn.lr"].high == 10 * spec.space.searched["dqn.lr"].high
    Path("wider.yaml").write_text(to_yaml(build_wider_options(spec, ranges, storage)))
    space = tune.run("wider.yaml", progress=False).history.spec.space
    assert (space.searched, space.fixed) == (spec.space.searched | ranges, spec.space.fixed)
    assert "history" in [figure.id for figure in build_study_figures(history)]


@pytest.mark.parametrize(
    ("dimension", "side", "expected"),
    [
        (Range(low=1e-4, high=1e-2, log=True), "low", 1e-5),
        (Range(low=0.5, high=0.9), "high", 1),
        (Range(low=2, high=8, type="int"), "low", 1),
        (Range(low=16, high=64, step=16, type="int"), "high", 96),
    ],
)
def test_widened_bound(dimension, side, expected):
    spec = SimpleNamespace(
        space=SimpleNamespace(searched={"x": dimension}),
        task=SimpleNamespace(is_user_function=True, algorithm="f", algorithms=[]),
    )
    assert getattr(widen_ranges(spec, [Edge("x", 0, side)])["x"], side) == expected
