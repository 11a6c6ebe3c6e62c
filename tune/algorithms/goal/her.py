"""Hindsight experience replay, composed of an actor-critic core and the enabled options."""

from collections.abc import Callable

from tune.algorithms.actor_critic import actor_critic
from tune.algorithms.agent import Agent
from tune.algorithms.ddpg import deterministic
from tune.algorithms.goal.discrete_actions import make_discrete_variant, wrap_discrete_agent
from tune.algorithms.goal.hindsight import make_hindsight_variant
from tune.algorithms.goal.planner import add_planner
from tune.algorithms.sac import make_sac_variant
from tune.algorithms.td3 import make_td3_variant
from tune.envs.spaces import Spaces
from tune.spec.configs.goal import HERConfig

CORES: dict[str, Callable] = {"ddpg": deterministic, "td3": make_td3_variant, "sac": make_sac_variant}


def her(config: HERConfig, spaces: Spaces) -> Agent:
    """Builds the HER agent."""
    box_spaces = Spaces(spaces.fields, "Box", spaces.choices[0]) if spaces.choices else spaces
    variant = make_hindsight_variant(config, CORES[config.core](config, box_spaces), box_spaces.action_size)
    agent = actor_critic(config, box_spaces, make_discrete_variant(variant) if spaces.choices else variant)
    if spaces.choices:
        agent = wrap_discrete_agent(agent, box_spaces.action_size)
    return add_planner(config, spaces, agent) if config.subgoals else agent
