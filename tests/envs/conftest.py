from pathlib import Path

import gymnasium
import pytest

from tune.envs.registry import register_known_ids

USER_ENVS_PATH = Path(__file__).parents[1] / "utils/user_envs.py"


@pytest.fixture
def user_ref():
    """The reference to a name in user_envs.py."""
    return f"{USER_ENVS_PATH}:{{}}".format


@pytest.fixture
def register(monkeypatch):
    """Registers an id for one test."""
    register_known_ids()

    def register(env_id, entry_point, **settings):
        entry = gymnasium.envs.registration.EnvSpec(env_id, entry_point, **settings)
        monkeypatch.setitem(gymnasium.registry, env_id, entry)

    return register
