import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tune.data.episodes import EpisodeBuffer
from tune.data.hindsight import Relabeler, sample_paths
from tune.data.replay import Steps
from tune.envs.spaces import ObservationField, Spaces
from tune.spec.configs.goal import HERConfig

NAMES = ("observation", "achieved_goal", "desired_goal")
SPACES = Spaces(tuple(ObservationField(name, (1,)) for name in NAMES), "Box", 1)
REAL_GOAL = -7


class Reward:
    needs_info = False

    def __call__(self, achieved, desired, infos):
        return -1.0 * (achieved != desired)[:, 0]


def make_steps(before, after, done, terminated=None, reward=-1.0):
    def make_observation(positions):
        column = np.float32(positions)[:, None]
        return dict(zip(NAMES, (column, column, np.full_like(column, REAL_GOAL)), strict=True))

    count = len(before)
    terminated = np.zeros(count, bool) if terminated is None else np.array(terminated, bool)
    rewards = np.broadcast_to(np.float32(reward), count)
    return Steps(
        make_observation(before),
        np.zeros((count, 1)),
        rewards,
        terminated,
        np.array(done, bool),
        make_observation(after),
    )


def make_episode(length=4, infos=(), **kwargs):
    """Returns a buffer and its steps: one episode that moves from 0 to `length` by 1 a step."""
    buffer = EpisodeBuffer(SPACES, length, 1)
    steps = make_steps(range(length), range(1, length + 1), np.arange(length) == length - 1, **kwargs)
    buffer.add(steps, list(infos))
    return buffer, steps


def sample_transitions(buffer, steps=None, count=4000, reward=Reward(), **values):  # noqa: B008
    """Returns the distinct (position, goal, reward, discount, next position) tuples, and all goals."""
    relabeler = Relabeler(HERConfig.parse({"gamma": 0.5, "n_step": 1} | values), reward)
    if steps:
        relabeler.update_max_reward(steps, list(buffer.infos))
    batch, _ = relabeler.sample_batch(buffer, np.random.default_rng(0), count)
    goals = batch.observation["desired_goal"][:, 0]
    assert (batch.next_observation["desired_goal"][:, 0] == goals).all()
    positions, next_observation = (
        obs["achieved_goal"][:, 0] for obs in (batch.observation, batch.next_observation)
    )
    return set(zip(positions, goals, batch.reward, batch.discount, next_observation, strict=True)), goals


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(1, 4), st.integers(1, 4), st.integers(1, 9), st.integers(0, 99))
def test_episode_boundaries(n_envs, length, capacity, rollout_count, seed):
    size = n_envs * length
    buffer = EpisodeBuffer(SPACES, capacity * size, n_envs)
    done = np.random.default_rng(seed).random((rollout_count * length, n_envs)) < 0.25
    for rollout in np.split(done, rollout_count):
        buffer.add(make_steps(range(size), range(size), rollout.ravel()), [])
    episode = np.cumsum(done, 0) - done
    first_row = max(0, rollout_count - capacity) * length
    for position in range(first_row * n_envs, done.size):
        row, env = divmod(position, n_envs)
        same = episode[:, env] == episode[row, env]
        positions = np.array([position])
        assert (buffer.count_steps_before(positions), buffer.count_steps_after(positions)) == (
            same[first_row:row].sum(),
            same[row + 1 :].sum(),
        )


@pytest.mark.parametrize(
    ("goals", "allowed"),
    [("future", lambda t: range(t + 1, 5)), ("final", lambda t: [4]), ("episode", lambda t: range(1, 5))],
)
def test_goal_strategies(goals, allowed):
    transitions, all_goals = sample_transitions(make_episode()[0], goals=goals)
    assert transitions == {
        (t, g, 0 if g == t + 1 else -1, 0.5, t + 1) for t in range(4) for g in (*allowed(t), REAL_GOAL)
    }
    assert np.mean(all_goals != REAL_GOAL) == pytest.approx(4 / 5, abs=0.02)


def test_zero_relabels():
    assert set(sample_transitions(make_episode()[0], relabels=0, rarity=1)[1]) == {REAL_GOAL}


def test_reward_weights():
    transitions, _ = sample_transitions(
        make_episode(2)[0], goals="final", real_reward_weight=2, hindsight_reward_weight=0.25
    )
    assert {row[:3] for row in transitions} == {
        (0, REAL_GOAL, -2),
        (1, REAL_GOAL, -2),
        (0, 2, -0.25),
        (1, 2, 0),
    }


def test_n_step_relabeling():
    transitions, _ = sample_transitions(make_episode()[0], goals="final", n_step=3, relabels=10**9)
    assert transitions == {
        (0, 4, -1.75, 0.125, 3),
        (1, 4, -1.5, 0.125, 4),
        (2, 4, -1, 0.25, 4),
        (3, 4, 0, 0.5, 4),
    }


@pytest.mark.parametrize(
    ("rewards", "last_info", "success_discount", "miss_discount"),
    [
        ([-1, 0], {}, 0, 0.5),
        ([-1, -1], {}, 0.5, 0),
        ([-1, -0.04], {"is_success": True}, 0, 0.5),
        ([-1, -0.04], {"is_success": False}, 0.5, 0),
        ([0, 0], {"is_success": True}, 0.5, 0.5),
    ],
    ids=["success", "failure", "dense success", "failure near the goal", "non-terminal goal"],
)
def test_relabeled_termination(rewards, last_info, success_discount, miss_discount):
    buffer, steps = make_episode(2, [{}, last_info], terminated=[0, 1], reward=np.array(rewards))
    discounts = {row[:2]: row[3] for row in sample_transitions(buffer, steps, goals="episode")[0]}
    assert (discounts[0, 1], discounts[1, 1], discounts[1, REAL_GOAL]) == (success_discount, miss_discount, 0)


def test_missing_info_keeps_goal():
    reward = Reward()
    reward.needs_info = True
    assert set(sample_transitions(make_episode()[0], reward=reward)[1]) == {REAL_GOAL}


@pytest.mark.parametrize(("rarity", "fraction"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_rarity_weighting(rarity, fraction):
    buffer, positions = EpisodeBuffer(SPACES, 10, 1), [0] * 9 + [5]
    buffer.add(make_steps(positions, positions, [True] * 10), [])
    assert np.mean(sample_transitions(buffer, rarity=rarity, relabels=10**9)[1] == 5) == pytest.approx(
        fraction, abs=0.03
    )


def test_sample_paths():
    paths = sample_paths(make_episode(8)[0], np.random.default_rng(0), 2000, 3)[..., 0]
    assert {(a, c) for a, _, c in paths} == {(a, c) for a in range(8) for c in range(a + 1, 9)}
    assert np.abs(paths[:, 1] - paths[:, [0, 2]].mean(1)).max() <= 0.5
