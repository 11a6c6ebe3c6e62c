import inspect
import json
import sys
import threading
from functools import partial

import gymnasium
import numpy as np
import pytest

import tune
from tests.utils import user_envs
from tests.utils.contract import tiny
from tune.envs.factory import make_env
from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
from tune.envs.registry import find_registration
from tune.errors import CodeChanged, InputError
from tune.spec.options import Options
from tune.study.export.config import apply_export_file
from tune.study.planning.env_objects import name_env_objects
from tune.study.planning.problem import Problem


class Constant(gymnasium.Env):
    """Two steps, each with the reward `reward`."""

    observation_space, action_space = gymnasium.spaces.Box(-1, 1, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, reward=1.0, size=1):
        self.step_reward, self.size = reward, size

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.step_count += 1
        return np.full(self.size, 0.0), self.step_reward, self.step_count == 2, False, {}


@pytest.fixture(autouse=True)
def isolate_registry(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    yield
    for env_id in [env_id for env_id in gymnasium.registry if env_id.startswith("python/")]:
        del gymnasium.registry[env_id]


def name_env(env, **options):
    return name_env_objects({"env": env, **options})["env"]


def test_object_names():
    envs = [user_envs.Walk, lambda: Constant(), lambda: Constant(2), partial(Constant, 3), "CartPole"]
    expected = [
        "tests.utils.user_envs:Walk",
        "python/lambda",
        "python/lambda_3",
        "python/Constant",
        "CartPole",
    ]
    assert name_env(envs) == expected
    assert make_env(resolve_env("python/lambda_3")).step_reward == 2


def test_invalid_objects():
    lock = threading.Lock()
    with pytest.raises(InputError, match="is one instance"):
        name_env(Constant())
    with pytest.raises(InputError, match=r"env=python/lambda cannot be sent to a worker.*lock"):
        name_env(lambda: Constant(lock))
    with pytest.raises(InputError, match="python/Maze was passed from Python"):
        resolve_env("python/Maze")


@pytest.mark.parametrize("call", ["Doubled", "Doubled(5)", "Doubled(factor=5)"])
def test_wrapper_argument_replaces_literal(call, user_ref):
    spec = resolve_env(user_ref("Walk"), {"stride": 4, "Doubled.factor": 3}, [user_ref(call)])
    env = make_env(spec)
    assert (env.factor, env.unwrapped.stride) == (3, 4)
    assert spec.make_eval_spec(1, (), {"Doubled.factor": 1}) == resolve_env(user_ref("Walk"), {"stride": 4})


@pytest.mark.parametrize(
    ("name", "message"),
    [("Doubled.facter", "Doubled.factor"), ("Tripled.factor", "No wrapper here is named Tripled")],
)
def test_unknown_wrapper_argument(name, message, user_ref):
    with pytest.raises(InputError, match=message):
        inspect_env(resolve_env(user_ref("Walk"), {name: 3}, [user_ref("Doubled")]))


def test_one_sided_wrapper_must_keep_shapes():
    with pytest.raises(InputError, match="train_wrappers: They give"):
        tune.run("dqn", env=f"{__file__}:Constant", train_wrappers="FrameStackObservation(2)")


@pytest.mark.parametrize(("size", "line_offset"), [(-1, 2), (2, 0)])
def test_failed_probe_names_user_line(size, line_offset):
    line = inspect.getsourcelines(Constant.step)[1] + line_offset
    with pytest.raises(InputError, match=rf"test_user_envs.py, line {line}\b"):
        inspect_env(resolve_env(f"{__file__}:Constant", {"size": size}, ["ClipReward(0, 1)"]))


def test_failed_import_names_user_line(tmp_path):
    (path := tmp_path / "broken.py").write_text("import json\njson.loads('')\n")
    with pytest.raises(InputError, match=r"broken.py, line 2\)"):
        resolve_env(f"{path}:Maze")


class Unseeded(Constant):
    """Ignores its seed, and shares nothing with other copies."""

    observation_space = gymnasium.spaces.Box(0, 1, (500,))

    def __init__(self):
        super().__init__()
        self.generator = np.random.default_rng(0)

    def step(self, action):
        return self.generator.random(500).round(), 0.0, True, False, {}

    def reset(self, *, seed=None, options=None):
        return np.zeros(500), {}


def test_unseeded_env_is_not_isolated():
    assert not inspect_env(resolve_env(f"{__file__}:Unseeded")).shares_state


def test_id_registered_by_envs_subpackage(tmp_path, monkeypatch):
    (package := tmp_path / "lazy_games").mkdir()
    (package / "__init__.py").touch()
    (package / "envs.py").write_text("import gymnasium\ngymnasium.register('python/Lazy-v0', 'x:Y')\n")
    monkeypatch.syspath_prepend(tmp_path)
    env_id = "lazy_games:python/Lazy-v0"
    for find_entry in (resolve_env, find_registration):  # As the command does, then as a worker does.
        assert find_entry(env_id).id.endswith("python/Lazy-v0")
        del gymnasium.registry["python/Lazy-v0"], sys.modules["lazy_games.envs"]


def test_study_with_factory_and_one_sided_wrappers(user_ref, tmp_path):
    def run_study(reward):
        return tune.run(
            "dqn",
            env=lambda: Constant(reward),
            train_wrappers=user_ref("Doubled"),
            eval_wrappers="ClipReward(0, 5)",
            space={"env.Doubled.factor": {"choices": [10]}},
            set=tiny("dqn"),
            **{
                "steps": 8,
                "evaluations": 1,
                "eval_episodes": 10,
                "trials": 2,
                "confirm_seeds": 0,
                "workers": 0,
            },
        )

    result = run_study(7)
    assert [run.score for run in result.history.trials.values()] == [10, 10]
    assert run_study(7).history.trials.keys() == {0, 1}
    (path := tmp_path / "best.json").write_text(json.dumps(result.export(trial=1)))
    task = Problem.from_options(apply_export_file(Options(algorithm=str(path), workers=0))[0]).task
    assert make_env(task.envs[0]).factor == 10 and task.eval_wrappers == ("ClipReward(0, 5)",)
    with pytest.raises(CodeChanged):
        run_study(8)
