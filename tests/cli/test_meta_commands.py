"""MAML from the command line to a loaded policy. It shares its compilations with the contract tests."""

from pathlib import Path

import numpy as np
import pytest

import tune
from tests.cli.test_policies import run_cli
from tests.utils.benches.tasks import SHORT, TINY, TINY_TRPO
from tests.utils.contract import run
from tune.envs.factory import make_env
from tune.envs.names import resolve_env
from tune.training.inference.meta_policy import load_adaptable

pytestmark = pytest.mark.xdist_group("maml")
SINE = ["maml", "--env", "Sine", "--workers", "0", "--eval-episodes", "25"]


def test_sine_study_and_export():
    document = run_cli("run", *SINE, "--steps", "100", "--trials", "3", "--confirm-seeds", "2", "--json")
    assert document["direction"] == "minimize" and document["confirmation"]["verdict"]
    assert document["best"]["score"] == min(trial["score"] for trial in document["trials"])
    assert set(document["best"]["params"]) == {"inner_lr", "lr", "max_grad_norm"}
    assert "gamma" not in document["best"]["config"]
    run_cli("export", "maml-Sine", "--trial", "1", "-o", "one.yaml")
    retrained = run_cli("train", "one.yaml", "--workers", "0", "--json")
    assert (retrained["curve"], retrained["measure"]) == (document["trials"][1]["curve"], "error")


def test_sine_searched_values_affect_curve():
    searched = run_cli("space", "maml", "--env", "Sine", "--json")["searched"]
    for name, dimension in searched.items():
        low, high = (
            run_cli("train", *SINE, "--steps", "10", "--set", f"{name}={dimension[end]}", "--json")["curve"]
            for end in ("low", "high")
        )
        assert low != high, name


def test_trpo_space_and_kl_bound():
    searched = run_cli("space", "maml", "--env", "Navigation2D", "--set", "outer=trpo", "--json")["searched"]
    assert set(searched) == {"inner_lr", "gamma", "delta", "damping"}
    env = resolve_env("Navigation2DDiscrete", SHORT)
    default_kl, small_delta_kl, damped_kl = (
        [details["kl"] for *_, details in run("maml", env, 20_000, TINY_TRPO | values, eval_episodes=1)]
        for values in ({}, {"delta": 1e-3}, {"damping": 0.3})
    )
    assert 0 < max(small_delta_kl) <= 1e-3 < max(default_kl) <= 1e-2 and default_kl != damped_kl


@pytest.mark.parametrize(
    ("env", "value", "cause"),
    [
        ("Sine", "outer=trpo", "needs rewards"),
        ("Sine", "gamma=0.9", "gamma would have no effect"),
        ("Navigation2D", "outer=supervised", "needs a regression problem"),
        ("Pendulum", "lr=0.1", "needs a family of tasks"),
    ],
)
def test_invalid_combinations(env, value, cause):
    assert cause in run_cli("run", "maml", "--env", env, "--set", value, status=2)


def test_saved_policy_adapts_to_points():
    train = ["train", *SINE, "--steps", "2000", "--checkpoint", "checkpoint", "-o", "p"]
    trained = run_cli(*train, "--tensorboard", "logs", "--json")
    (log,) = (path.read_bytes() for path in Path("logs").iterdir())
    assert b"error" in log and b"return" not in log
    assert "before adaptation) after 2k gradient steps" in run_cli(*train)
    for file in ("p", "checkpoint"):
        assert run_cli("play", file, "--json")["return"] == trained["return"]
    assert "has other observations or actions" in run_cli("play", "p", "--env", "Pendulum", status=2)

    initial_policy, x = load_adaptable("p"), np.linspace(-4.5, 4.5, 10)
    fitted = initial_policy.adapted_to_points(x, 3 * np.sin(x - 2.5))

    def compute_error(policy):
        return np.mean([(policy(np.array([at])) - 3 * np.sin(at - 2.5)) ** 2 for at in x + 0.4])

    assert compute_error(fitted) < 0.25 * compute_error(initial_policy)
    assert compute_error(initial_policy) == compute_error(tune.load_policy("p"))
    with pytest.raises(tune.InputError, match="one target for each point"):
        initial_policy.adapted_to_points(x, x[:3])


def test_saved_policy_adapts_to_env():
    values = [part for name, value in TINY.items() for part in ("--set", f"{name}={value}")]
    env_arguments = [
        "--env",
        "Navigation2D",
        "--env-kwarg",
        f"max_episode_steps={SHORT['max_episode_steps']}",
    ]
    run_cli(
        "train",
        "maml",
        *env_arguments,
        *values,
        "--steps",
        "200k",
        "--eval-episodes",
        "1",
        "--workers",
        "0",
        "-o",
        "p",
    )
    initial_policy, env = load_adaptable("p"), make_env(resolve_env("Navigation2D", {"goal": [0.2, -0.05]}))
    with pytest.raises(tune.InputError, match="reset"):
        initial_policy.adapted_to_env(env)
    origin, _ = env.reset(seed=0)
    assert (initial_policy.adapted_to_env(env)(origin) - initial_policy(origin)) @ [0.2, -0.05] > 0.002
