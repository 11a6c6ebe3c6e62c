"""Dataset collection with a saved policy, optionally with random actions or action noise."""

from collections.abc import Callable, Iterator
from contextlib import closing
from copy import deepcopy
from functools import partial
from typing import Annotated, Any

import gymnasium
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from tune.envs.datasets.reader import check_size
from tune.envs.datasets.writer import RecordedEpisode, write_dataset
from tune.envs.factory import make_env
from tune.envs.masks import ActionMaskWrapper, sample_action, split_observation
from tune.envs.output_capture import suppress_output
from tune.envs.spaces import SpaceAdapter
from tune.envs.wrappers import get_time_limit
from tune.errors import InputError
from tune.global_random import GlobalRandomState
from tune.spec.config import Fraction, NonNegative
from tune.spec.datasets import DatasetSpec
from tune.spec.environments import EnvSpec
from tune.spec.option_types import NonNegativeCount
from tune.training.evaluators.results import MAX_EPISODE_STEPS
from tune.training.inference.policy import LoadedPolicy


class CollectionOptions(BaseModel):
    """The options of `tune collect`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    episodes: Annotated[NonNegativeCount, Field(ge=1, le=1_000_000)] = 100
    random_episodes: Fraction = 0.0
    """The fraction of episodes in which every action is random."""
    random_actions: Fraction = 0.0
    """The probability of a random action at each step of the other episodes."""
    noise: NonNegative = 0.0
    """The standard deviation of Gaussian noise on the policy's actions, scaled to [-1, 1]."""
    seed: NonNegativeCount = 0


def collect_dataset(
    policy: LoadedPolicy,
    spec: EnvSpec,
    name: str,
    options: CollectionOptions,
    overwrite: bool = False,
    on_episode: Callable[[], None] = lambda: None,
) -> DatasetSpec:
    """Runs `policy` on `spec` and writes the dataset `name`. Calls `on_episode` after each episode."""
    # The dataset declares the environment's own bounds. The policy scales images as it was trained to.
    spec = spec.model_copy(update={"scale_images": True})
    unmasked_spec = spec.model_copy(update={"has_action_mask": None})
    with GlobalRandomState(options.seed).activate(), closing(make_env(unmasked_spec)) as raw_env:
        env = ActionMaskWrapper(raw_env) if spec.has_action_mask else raw_env
        space_adapter = SpaceAdapter(env.observation_space, env.action_space)
        policy.header.check_env_compatibility(spec, space_adapter.spaces)
        if options.noise and space_adapter.spaces.choices:
            raise InputError(f"{spec.id} has discrete actions: replace --noise with --random-actions.")
        metadata = {
            "algorithm_name": policy.header.algorithm,
            "description": f"Recorded by `tune collect` on {spec.id}, with {options}.",
        }
        episodes = _generate_episodes(policy, env, space_adapter, options, on_episode)
        # The dataset has the environment's own observations, without the attached action masks.
        return write_dataset(name, raw_env, episodes, metadata, overwrite)


def _generate_episodes(
    policy: LoadedPolicy,
    env: gymnasium.Env,
    space_adapter: SpaceAdapter,
    options: CollectionOptions,
    on_episode: Callable[[], None],
) -> Iterator[RecordedEpisode]:
    rng, steps = np.random.default_rng(options.seed), 0
    env.action_space.seed(int(rng.integers(2**31)))

    def select_action(random_probability: float, observation: Any) -> Any:
        observation, mask = split_observation(env, observation)
        if random_probability == 1:
            return sample_action(env.action_space, mask)
        # Computed even if it is replaced, so that a recurrent policy observes every step.
        action = policy.compute_agent_action(observation, mask)
        if rng.random() < random_probability:
            return sample_action(env.action_space, mask)
        if options.noise:
            action = action + rng.normal(0, options.noise, action.shape).astype(action.dtype)
        return space_adapter.to_env_actions(action)[0]

    for is_random in rng.permutation(options.episodes) < round(options.random_episodes * options.episodes):
        policy.reset()
        act = partial(select_action, 1 if is_random else options.random_actions)
        with suppress_output():
            episode = run_episode(env, act, int(rng.integers(2**31)))
        steps += len(episode.rewards)
        check_size(steps, space_adapter.spaces)
        on_episode()
        yield episode._replace(
            observations=[split_observation(env, pair)[0] for pair in episode.observations]
        )


def run_episode(env: gymnasium.Env, act: Callable[[Any], Any], seed: int) -> RecordedEpisode:
    """Records one episode of `env`, in which `act` maps each observation to an action."""
    # Copied, because an environment may mutate the arrays that it receives or has returned.
    observations, actions, rewards = [deepcopy(env.reset(seed=seed)[0])], [], []
    for _ in range(get_time_limit(env) or MAX_EPISODE_STEPS):
        actions.append(act(observations[-1]))
        observation, reward, terminated, truncated, _ = env.step(deepcopy(actions[-1]))
        observations.append(deepcopy(observation))
        rewards.append(float(np.asarray(reward).item()))
        if terminated or truncated:
            break
    return RecordedEpisode(seed, observations, actions, rewards, bool(terminated))
