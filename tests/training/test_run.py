import math
from contextlib import ExitStack
from itertools import islice

import numpy as np
import pytest

from tests.utils.contract import optimize_compiled_code, record_compilations, resolve_probe_env, run, tiny
from tune.envs.names import resolve_env
from tune.spec.configs.off_policy import DDPGConfig
from tune.spec.registry import ALGORITHMS
from tune.spec.schedule import get_evaluation_steps
from tune.training.core.run_spec import RunSpec
from tune.training.evaluators import host
from tune.training.loops.base import start_loop
from tune.training.run import train

DDPG_VALUES = tiny("ddpg")


@pytest.mark.parametrize("steps", [1, 7, 10, 1001, 2**31 - 1])
def test_evaluation_steps(steps):
    schedule = get_evaluation_steps(steps)
    assert len(schedule) == min(steps, 10)
    assert schedule[0] > 0 and schedule[-1] == steps and (np.diff(schedule) > 0).all()


def test_raw_returns_and_success():
    curve = run(
        "ddpg",
        resolve_probe_env("ConstantRewardEnv", length=4, terminates=True, reward=250.0),
        256,
        DDPG_VALUES,
    )
    assert {(score, details["success"], details["capped"]) for _, score, details in curve} == {(1000, 1, 0)}


def test_endless_episode_capped(monkeypatch):
    monkeypatch.setattr(host, "MAX_EPISODE_STEPS", 30)
    *_, (_, score, details) = run("ddpg", resolve_probe_env("ConstantRewardEnv"), 256, DDPG_VALUES)
    assert (score, details["capped"]) == (30, 1)


def test_divergence_yields_nan():
    curve = run(
        "ddpg", resolve_probe_env("ConstantRewardEnv", length=4), 256, DDPG_VALUES | {"critic_lr": 1e30}
    )
    assert len(curve) < 10 and math.isnan(curve[-1][1])


def test_nan_reward_error():
    env = resolve_probe_env("ConstantRewardEnv", length=4, reward=math.nan)
    with pytest.raises(FloatingPointError, match="environment returned a NaN or infinite reward"):
        list(train(ALGORITHMS["ddpg"], DDPGConfig(**DDPG_VALUES), env, 256, seed=0))


@pytest.mark.parametrize(("length", "episodes"), [(None, 2), (2, 4), (1, 10)])
def test_episode_count_without_time_limit(length, episodes, monkeypatch):
    monkeypatch.setattr(host, "MAX_EPISODE_STEPS", 30)
    ddpg, env = ALGORITHMS["ddpg"], resolve_probe_env("ConstantRewardEnv", length=length)
    with ExitStack() as cleanup:
        loop = start_loop(RunSpec(ddpg.recipe, ddpg.config.parse(tiny("ddpg")), env, env, 630, 0), cleanup)
        results = loop.evaluate(loop.train_state.policy, 0)
    assert len(results.returns) == episodes and results.get_details()["success"] == 0


@pytest.mark.parametrize(
    ("steps", "eval_episodes", "episodes"),
    # 0.5 updates of 128 samples per step, halved, over 10 evaluations of 200 steps: 0.016 episodes per step.
    [(500, None, 20), (10_000, None, 160), (1_000_000, None, 500), (10_000, 20, 20)],
)
def test_cheap_env_episode_count(steps, eval_episodes, episodes):
    ddpg, env = ALGORITHMS["ddpg"], resolve_env("Pendulum")
    with ExitStack() as cleanup:
        loop = start_loop(
            RunSpec(
                ddpg.recipe, DDPGConfig(hidden=(16,), buffer_size=512), env, env, steps, 0, eval_episodes
            ),
            cleanup,
        )
        returns = loop.evaluate(loop.train_state.policy, 0).returns
    assert len(returns) == episodes and len(set(returns)) > 0.99 * episodes


def test_compiled_loop_deterministic_and_cached():
    def train_ddpg(**values):
        return train(ALGORITHMS["ddpg"], DDPGConfig(**values), resolve_env("Pendulum"), 10_000, 0)

    with record_compilations() as first_compilations, optimize_compiled_code():
        first = list(train_ddpg())
    with record_compilations() as later_compilations:
        assert list(islice(train_ddpg(tau=0.05), 2)) != first[:2]
        assert list(islice(train_ddpg(), 2)) == first[:2]
    assert first_compilations and not later_compilations
    assert first[0][1] < -500 and first[-1][1] > -300
