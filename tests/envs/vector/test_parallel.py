import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
from tune.envs.vector.parallel import ParallelVectorEnv
from tune.envs.vector.sync import SyncVectorEnv
from tune.spec.registry import find_algorithm
from tune.training.run import train


def read_event_pids(log, kind):
    lines = log.read_text().splitlines() if log.exists() else []
    return [int(line.split()[1]) for line in lines if line.startswith(kind)]


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def wait_until(condition):
    deadline = time.monotonic() + 40
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


def test_matches_sync_env(user_ref):
    spec, rng = (
        resolve_env(user_ref("UserWalk-v1"), {"stride": 2}, [user_ref("Doubled(3)")]),
        np.random.default_rng(0),
    )
    sync_envs, done_count = SyncVectorEnv(spec, 5), 0
    with closing(ParallelVectorEnv(spec, 5, workers=2)) as parallel_envs:
        assert (parallel_envs.spaces, parallel_envs.horizon) == (sync_envs.spaces, 9)
        np.testing.assert_equal(parallel_envs.reset([1, 2, 3, 4, 5]), sync_envs.reset([1, 2, 3, 4, 5]))
        for step in range(60):
            call = rng.uniform(-1, 1, (5, 1)).astype(np.float32), rng.random(5) < 0.5 if step % 2 else None
            actual, expected = parallel_envs.step(*call), sync_envs.step(*call)
            np.testing.assert_equal(actual, expected)
            assert (actual.observation is actual.next_observation) == (not expected.done.any())
            done_count += expected.done.any()
    assert 0 < done_count < 60


def test_training_with_env_workers(user_ref, tmp_path):
    algorithm, spec = find_algorithm("ddpg"), resolve_env(user_ref("Faulty"), {"max_episode_steps": 10})
    config = algorithm.build_config(inspect_env(spec), {"hidden": [8], "n_envs": 2, "learning_starts": 20})
    logged = resolve_env(spec.id, spec.kwargs | {"log": str(log := tmp_path / "log")})
    curve = list(train(algorithm, config, logged, 300, 0, env_workers=3, eval_episodes=1))
    np.testing.assert_equal(curve, list(train(algorithm, config, spec, 300, 0, eval_episodes=1)))
    assert len(set(read_event_pids(log, "opened"))) == 3
    assert sorted(read_event_pids(log, "closed")) == sorted(read_event_pids(log, "opened"))
    assert not any(map(is_alive, read_event_pids(log, "opened")))


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise", "(?s)SimulatorError: joint snapped.*user_envs.py"), ("die", "died: Killed")],
)
def test_worker_error_propagates(user_ref, fault, message):
    with closing(ParallelVectorEnv(resolve_env(user_ref("Faulty"), {"fault": fault}), 1, workers=1)) as envs:
        envs.reset([0])
        with pytest.raises(RuntimeError, match=message):
            envs.step(np.zeros((1, 1)))


def test_unguarded_script_and_pool_worker(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import gymnasium, loky
from tune.envs.vector.parallel import ParallelVectorEnv
from tune.spec.environments import EnvSpec

class StubEnv(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

def get_horizon(env_id):
    envs = ParallelVectorEnv(EnvSpec(id=env_id), 1, 1)
    envs.close()
    return envs.horizon

gymnasium.register("StubEnv-v0", "__main__:StubEnv", max_episode_steps=11)
print(get_horizon("StubEnv-v0"), loky.get_reusable_executor(1).submit(get_horizon, "CartPole-v1").result())
""")
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (process.stdout, process.stderr) == ("11 500\n", "")


def test_workers_exit_with_parent(user_ref, tmp_path):
    log = tmp_path / "log"
    script = f"""
import numpy as np
from tune.envs.names import resolve_env
from tune.envs.vector.parallel import ParallelVectorEnv
envs = ParallelVectorEnv(resolve_env({user_ref("Faulty")!r}, dict(fault="hang", log={str(log)!r})), 2, 2)
envs.step(np.zeros((2, 1)), np.array([True, False]))
"""
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        hung = wait_until(lambda: read_event_pids(log, "hanging"))
        workers = [pid for pid in read_event_pids(log, "opened") if is_alive(pid)]
        parent.kill()
    assert hung and len(workers) == 2
    assert wait_until(lambda: not any(map(is_alive, workers)))
    assert read_event_pids(log, "closed") == [pid for pid in workers if pid not in hung]
