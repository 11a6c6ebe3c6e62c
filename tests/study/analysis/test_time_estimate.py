from dataclasses import replace

import pytest

import tune
from tests.utils.studies import search, trials
from tune.study.analysis.time_estimate import estimate_env_time, estimate_time
from tune.study.search.scheduler import ConfirmationSpec


@pytest.mark.parametrize(
    ("first_seconds", "first_cpu_seconds", "full_run"),
    [(8.2, 8.2, 2.0), (8.2, 15.0, 2.0), (8.2, 4.0, 2.0), (1.0, 0.0, 10.0)],
    ids=["compiles", "compiles on two cores", "compiles on a busy core", "waits"],
)
def test_estimate_excludes_worker_startup(first_seconds, first_cpu_seconds, full_run):
    result = search(trials=1)
    (run,) = trials(result)
    run.seconds, run.first_seconds, run.first_cpu_seconds = 10.0, first_seconds, first_cpu_seconds
    assert estimate_time(
        result.history, ConfirmationSpec(0, None), search=True, workers=1
    ).full_run_seconds == pytest.approx(full_run)


def test_slow_environment_is_estimated_before_training():
    spec = tune.objective("ppo", env="CartPole", steps=1000).spec
    spec = spec.model_copy(update={"env_infos": (replace(spec.env_infos[0], seconds_per_step=0.5),)})
    assert estimate_env_time(spec, 2) == (500, 6 * 500)  # The smallest study has 12 runs.
