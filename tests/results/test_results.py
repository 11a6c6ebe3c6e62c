import html
import sys
from pathlib import Path

import pytest

import tune
from tests.utils.studies import rising, search
from tune.results.training import SavedPolicy

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def result():
    space = {"x": {"low": 0.0, "high": 1.0}, "mode": {"choices": [MARKUP, MARKUP * 2]}}
    fixed, defaults = {"api_key": "correct-horse-battery"}, {"x": 0.0, "mode": MARKUP}
    return search(space=space, study=MARKUP, set=fixed, defaults=defaults, trials=3, confirm_seeds=2)


def test_dataframe_has_one_row_for_each_run(result):
    pytest.importorskip("pandas")
    table = result.to_dataframe()
    assert list(table.purpose) == ["trial"] * 3 + ["check"] * 4
    held_out = table[(table.purpose == "check") & table.recommended]
    assert list(held_out.score) == result.confirmation.scores
    assert list(held_out.seed) == result.confirmation.seeds
    assert set(held_out.params_x) == {result.best_params["x"]}


def test_dataframe_names_its_extra(result, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(tune.InputError, match="pandas extra"):
        result.to_dataframe()


def test_notebook_shows_verdict_and_figures_and_escapes_text(result):
    page = result._repr_html_()
    frame = html.unescape(page.partition('srcdoc="')[2])
    assert "Verdict: better" in page and html.escape(MARKUP) in page
    assert frame.count('class="plotly-graph-div"') == 3
    assert MARKUP not in page and MARKUP not in frame and "correct-horse-battery" not in frame + page


def test_train_returns_the_curve_and_publishes_it(capsys):
    events = []
    result = tune.train(rising, set={"x": 0.5}, seed=3, workers=0, progress=False, callbacks=[events.append])
    assert result.curve == list(rising({"x": 0.5}, 3)) and result.policy is None
    assert [(event.step, event.score) for event in events] == [*result.curve, result.curve[-1]]
    assert (events[-1].kind, events[-1].status) == ("finished", "complete")
    assert result.summary()["return"] == result.score and "Learning curve" in result._repr_html_()
    assert capsys.readouterr() == ("", "")


def test_train_raises_for_a_diverged_run():
    def diverge(params, seed):
        yield 1, float("nan")

    with pytest.raises(tune.WorkFailed, match="diverged"):
        tune.train(diverge, workers=0, progress=False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"trials": 3}, "`trials` would have no effect"),
        ({"space": {"lr": 0.1}}, "`space` would have no effect"),
        ({"output": "notes"}, "not what tune wrote"),
        ({"checkpoint": "."}, "is a directory"),
        ({"from_policy": "missing"}, "is not a file"),
    ],
)
def test_train_refuses_invalid_options(options, cause):
    Path("notes").write_text("mine")
    with pytest.raises(tune.InputError, match=cause):
        tune.train("ppo", env="CartPole-v1", **options)


def test_saved_policy_is_a_path_and_a_policy(monkeypatch):
    class Doubling:
        header = "header"

        def __call__(self, observation):
            return 2 * observation

    monkeypatch.setattr(SavedPolicy, "_loaded", Doubling())
    policy = SavedPolicy("policy.safetensors", None)
    assert Path(policy) == Path.cwd() / "policy.safetensors"
    assert (policy(2), policy.header) == (4, "header")


def test_dataframe_gives_held_out_runs_their_trials_calibrated_steps():
    result = search(trials=1, defaults={"x": 0.5}, confirm_seeds=2)
    result.history.trials[0].steps = 700
    assert list(result.to_dataframe().steps) == [700] * 3
