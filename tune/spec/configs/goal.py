"""Configuration and registry entry of hindsight experience replay (HER)."""

from typing import Annotated, Literal

from pydantic import Field

from tune.spec.algorithm import SEARCH_SPACE_DIRECTORY, Algorithm
from tune.spec.config import Count, Fraction, Integer, Layers, NonNegative, Positive, Real, SizeOrZero
from tune.spec.configs.networks import Activation
from tune.spec.configs.off_policy import MAX_N_STEP, PIXEL_REPLAY, SACConfig, TD3Config


class HERConfig(TD3Config, SACConfig):
    """Hyperparameters of HER: those of its three base algorithms, and goal relabeling."""

    LEARNER = "tune.training.learners.hindsight:HindsightLearner"
    LOOP = "tune.training.loops.hindsight:HindsightLoop"

    hidden: Layers = (64, 64, 64)
    critic_activation: Activation = "relu"
    """Activation function of the critics. `relu` fits the discontinuities of sparse rewards better."""
    gamma: Fraction = 0.95
    recency: Annotated[Real, Field(ge=1, le=1000)] = 1.0
    n_step: Annotated[Count, Field(le=MAX_N_STEP)] = 1
    policy_delay: Count = 1
    value_scale: Positive = 5.0

    core: Literal["ddpg", "td3", "sac"] = "ddpg"
    """Base algorithm that trains on the relabeled batches. The others' hyperparameters have no effect."""
    goals: Literal["future", "final", "episode"] = "future"
    """Goal selection strategy: a goal achieved later in the episode, at its end, or at any of its steps."""
    relabels: Annotated[Integer, Field(ge=0)] = 4
    """Relabeled transitions for each real one in a batch (replay k); 0 disables hindsight relabeling."""
    rarity: Fraction = 0.0
    """Exponent that favors rare goals: a goal's probability is divided by this power of its density."""
    real_reward_weight: Positive = 1.0
    """Reward scale of real transitions."""
    hindsight_reward_weight: Positive = 1.0
    """Reward scale of relabeled transitions."""
    clip_targets: bool = True
    """Clip TD targets to the range of returns that the observed rewards allow."""
    action_penalty: NonNegative = 0.3
    """Action L2 penalty: weight of the mean squared action in the actor loss."""
    random_actions: Fraction = 0.3
    """Probability of a uniformly random action during exploration."""
    demonstration_share: Annotated[Positive, Field(le=0.9)] = 0.25
    """Fraction of each batch that is sampled from the demonstrations in --dataset, if given."""
    cloning_weight: NonNegative = 30.0
    """Weight of the behavior cloning loss: the mean squared error to the demonstrated actions."""
    q_filter: bool = True
    """Q-filter: clone only the demonstrated actions that the critic values above the policy's."""
    subgoals: Annotated[SizeOrZero, Field(le=16)] = 0
    """Number of subgoals that a learned planner places between start and goal; 0 disables the planner."""
    subgoal_steps: Count = 4
    """Environment steps for which the policy pursues each subgoal."""
    planner_lr: Positive = 3e-3
    """Learning rate of the subgoal planner (Adam)."""


ENTRIES = (
    Algorithm(
        "her",
        "Hindsight replay for goal environments, over DDPG, TD3 or SAC",
        HERConfig,
        recipe="tune.algorithms.goal.her:her",
        space=SEARCH_SPACE_DIRECTORY / "her.yaml",
        actions=("Box", "Discrete"),
        steps={"control": 50_000, "locomotion": 30_000, "pixels": 50_000},
        kind_defaults={"pixels": PIXEL_REPLAY},
        needs_bounded_actions=True,
        needs="goals",
        dataset="optional",
    ),
)
