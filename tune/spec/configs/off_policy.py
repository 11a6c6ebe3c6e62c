"""Configurations and registry entries of the off-policy algorithms."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from tune.spec.added_fields import AddedWith
from tune.spec.algorithm import SEARCH_SPACE_DIRECTORY, Algorithm
from tune.spec.config import (
    ClipNorm,
    Config,
    Count,
    DiscountedConfig,
    Fraction,
    Integer,
    Layers,
    NonNegative,
    NormalizingConfig,
    Positive,
    Real,
    Size,
)
from tune.spec.configs.networks import (
    Activation,
    ClippingConfig,
    CriticNetworkConfig,
    GradientStepConfig,
    NetworkConfig,
)

MAX_N_STEP = 32
# An Atari-sized transition takes 56 kB.
PIXEL_REPLAY = {"buffer_size": 50_000, "batch_size": 64, "hidden": (256,), "updates_per_step": 0.0625}


class MinibatchConfig(NormalizingConfig):
    """Gradient steps on sampled minibatches. Shared with the offline algorithms."""

    hidden: Layers = (64, 64)
    """Hidden layer sizes."""
    batch_size: Annotated[Size, Field(le=65_536)] = 128
    """Minibatch size: transitions in each gradient step."""
    final_lr_scale: Fraction = 0.1
    """Final value of the learning-rate schedule, as a fraction of the initial learning rate."""

    @property
    def samples_per_step(self) -> float:
        return self.batch_size


class OffPolicyNetworkConfig(GradientStepConfig, NetworkConfig):
    """The networks and optimizers of the built-in off-policy and offline algorithms."""

    activation: Annotated[Activation, AddedWith(legacy_value="relu")] = "relu"
    """Activation function of the hidden layers, except those of an actor-critic's critics."""


class BootstrapConfig(MinibatchConfig, DiscountedConfig):
    """Temporal-difference targets from target networks."""

    n_step: Annotated[Count, Field(le=MAX_N_STEP)] = 3
    """Length of n-step returns: rewards summed before the TD target bootstraps."""
    tau: Annotated[Positive, Field(le=1)] = 0.03
    """Polyak averaging coefficient of each soft update of the target networks."""


class CriticConfig(ClippingConfig, OffPolicyNetworkConfig, CriticNetworkConfig, BootstrapConfig):
    """An actor with Q-function critics."""

    actor_lr: Positive = 7e-4
    """Learning rate of the actor (Adam)."""
    critic_lr: Positive = 2e-3
    """Learning rate of the critics (Adam)."""
    policy_delay: Count = 1
    """Delayed policy updates: critic updates for each actor update."""
    value_scale: Positive = 20.0
    """Scale factor of the critics' output, so that large Q-values need no large weights."""
    critic_activation: Activation = "elu"
    """Activation function of the critics. `elu` gives the actor a smoother gradient."""


class SmoothedConfig(CriticConfig):
    """Target policy smoothing, as in TD3."""

    policy_delay: Count = 2
    target_noise: NonNegative = 0.2
    """Standard deviation of the target policy smoothing noise."""
    target_noise_clip: NonNegative = 0.5
    """Clipping bound of the target policy smoothing noise."""


class SoftConfig(CriticConfig):
    """Entropy regularization with a learned temperature, as in SAC."""

    policy_delay: Count = 2
    temperature_lr: Positive = 1e-3
    """Learning rate of the log entropy temperature (Adam)."""
    initial_temperature: Positive = 0.1
    """Initial entropy temperature (entropy coefficient, alpha)."""
    target_entropy: Real = -1.0
    """Target entropy of automatic temperature tuning, per action dimension."""


class ReplayConfig(BootstrapConfig, Config):
    """Base configuration of an online algorithm whose agent receives batches from a replay buffer."""

    LEARNER = "tune.training.learners.replay:ReplayLearner"

    buffer_size: Size = 1_000_000
    """Replay buffer size in transitions, rounded up to a multiple of the rollout size."""
    recency: Annotated[Real, Field(ge=1, le=1000)] = 1.0
    """Recency bias of unprioritized replay: each sample is the newest of this many uniform draws."""
    updates_per_step: Annotated[Positive, Field(le=1000)] = 0.5
    """Replay ratio (update-to-data ratio): gradient steps per environment step."""
    learning_starts: Annotated[Integer, Field(ge=0)] = 1000
    """Warm-up: environment steps with uniformly random actions before the first gradient step."""

    @property
    def samples_per_step(self) -> float:
        return self.updates_per_step * self.batch_size

    @property
    def transition_capacity(self) -> int:
        return self.buffer_size

    def limit_to_steps(self, steps: int) -> Self:
        # A power of two, so that runs of similar lengths still share their compiled code.
        return self.model_copy(update={"buffer_size": min(self.buffer_size, 1 << steps.bit_length())})


class ActorCriticConfig(CriticConfig, ReplayConfig):
    """An actor-critic that learns from a replay buffer."""

    recency: Annotated[Real, Field(ge=1, le=1000)] = 5.0
    """Recency bias of replay: each sample is the newest of this many uniform draws; 1 is uniform replay."""


class DDPGConfig(ActorCriticConfig):
    """Hyperparameters of DDPG."""

    noise: Literal["gaussian", "ou"] = "gaussian"
    """Exploration noise type: independent Gaussian, or an Ornstein-Uhlenbeck process."""
    noise_std: NonNegative = 0.2
    """Standard deviation of the exploration noise, for actions scaled to [-1, 1]."""
    noise_decay: Fraction = 0.0
    """Exploration noise schedule: the fraction by which `noise_std` decays linearly over the run."""
    ou_theta: Annotated[Positive, Field(le=1)] = 0.15
    """Mean-reversion rate of Ornstein-Uhlenbeck noise; 1 gives independent noise."""
    saturation_penalty: NonNegative = 0.01
    """Weight of the penalty on actor pre-activations that saturate tanh, where gradients vanish."""


class TD3Config(SmoothedConfig, DDPGConfig):
    """Hyperparameters of TD3: those of DDPG, and target policy smoothing."""


class SACConfig(SoftConfig, ActorCriticConfig):
    """Hyperparameters of SAC. Its stochastic policy explores, so it has no exploration noise."""


class TQCConfig(SACConfig):
    """Hyperparameters of TQC: those of SAC, and its quantile critics."""

    n_critics: Annotated[Size, Field(le=16)] = 2
    """Ensemble size: number of critics."""
    n_quantiles: Annotated[Size, Field(le=256)] = 25
    """Quantiles of the return that each critic predicts."""
    dropped_quantiles: Annotated[Integer, Field(ge=0)] = 2
    """Top quantiles to drop from the pooled TD target, per critic. Larger values reduce overestimation."""

    @model_validator(mode="after")
    def _check_dropped_quantiles(self) -> Self:
        if self.dropped_quantiles >= self.n_quantiles:
            values = f"dropped_quantiles={self.dropped_quantiles}, n_quantiles={self.n_quantiles}"
            raise ValueError(f"dropped_quantiles must be less than n_quantiles, got {values}")
        return self


class PrioritizedConfig(ReplayConfig):
    """Optional prioritized experience replay."""

    replay: Literal["uniform", "prioritized"] = "uniform"
    """Replay buffer sampling. Prioritized experience replay favors transitions with large TD errors."""
    priority_alpha: Fraction = 0.6
    """Prioritized replay: exponent of the TD error in a transition's priority."""
    priority_beta: Fraction = 0.4
    """Prioritized replay: initial exponent of the importance-sampling weights, annealed to 1."""


class QNetworkConfig(OffPolicyNetworkConfig):
    """A Q-network over discrete actions, and its exploration."""

    max_grad_norm: ClipNorm = 10.0
    """Gradient clipping: maximum global norm of the gradient; 0 disables it."""
    exploration: Literal["epsilon", "softmax"] = "epsilon"
    """Exploration strategy: epsilon-greedy, or softmax (Boltzmann) sampling over the Q-values."""
    exploration_fraction: Annotated[Positive, Field(le=1)] = 0.2
    """Fraction of the run over which epsilon, or the temperature, decays from 1 to its final value."""
    final_epsilon: Fraction = 0.05
    """Final epsilon of epsilon-greedy exploration: the probability of a random action."""
    final_temperature: Positive = 0.1
    """Final temperature of softmax exploration."""


class DQNConfig(QNetworkConfig, PrioritizedConfig):
    """Hyperparameters of DQN."""

    updates_per_step: Annotated[Positive, Field(le=1000)] = 0.25
    batch_size: Annotated[Size, Field(le=65_536)] = 64
    final_lr_scale: Fraction = 0.0
    n_step: Annotated[Count, Field(le=MAX_N_STEP)] = 8
    tau: Annotated[Positive, Field(le=1)] = 0.01
    """Polyak averaging coefficient of the target network's soft update at each gradient step."""
    lr: Positive = 1e-3
    """Learning rate (Adam)."""
    double: bool = True
    """Double Q-learning: the online network selects the next action and the target network evaluates it."""
    huber_delta: Positive = 20.0
    """Huber loss threshold: the loss is linear in TD errors larger than this."""
    target_update: Literal["polyak", "periodic"] = "polyak"
    """Target network update: Polyak averaging with `tau`, or a hard update every `target_period` steps."""
    target_period: Count = 100
    """Gradient steps between two hard updates of the target network."""


class PQNConfig(QNetworkConfig, MinibatchConfig, Config):
    """Hyperparameters of PQN."""

    # The minibatch epochs that PQN shares with PPO read these attributes.
    sequence_length: ClassVar[int] = 1
    target_kl: ClassVar[float] = 0.0

    n_envs: Annotated[Size, Field(le=4096)] = 16
    rollout_steps: Annotated[Size, Field(le=1_000_000)] = 32
    final_lr_scale: Fraction = 0.0
    layer_norm: bool = True
    final_epsilon: Fraction = 0.1
    lr: Positive = 1e-3
    """Learning rate."""
    optimizer: Literal["adam", "radam", "sgd"] = "radam"
    """Optimizer of the Q-network."""
    epochs: Count = 4
    """Optimization epochs on each rollout."""
    q_lambda: Fraction = 0.95
    """Lambda of the Q(lambda) returns: 0 is one-step Q-learning, 1 sums the rollout's remaining rewards."""
    normalize_rewards: bool = True
    """Reward normalization by the running scale of discounted returns. Scores use raw rewards."""

    @property
    def samples_per_step(self) -> float:
        return 1

    @property
    def sequences_per_batch(self) -> int:
        return self.batch_size

    @model_validator(mode="after")
    def _check_minibatch_size(self) -> Self:
        self.check_minibatch_fits_rollout(self.batch_size)
        return self


def _make_entry(name: str, summary: str, config: type[Config], **control_defaults: float) -> Algorithm:
    return Algorithm(
        name,
        summary,
        config,
        recipe=f"tune.algorithms.{name}:{name}",
        space=SEARCH_SPACE_DIRECTORY / f"{name}.yaml",
        actions=("Box",),
        steps={"control": 20_000, "locomotion": 130_000, "pixels": 50_000},
        kind_defaults={"control": control_defaults, "pixels": PIXEL_REPLAY},
        needs_bounded_actions=True,
    )


ENTRIES = (
    _make_entry("ddpg", "Deterministic policy gradient from replay", DDPGConfig, recency=1),
    _make_entry("td3", "DDPG with twin critics, target smoothing and a delayed actor", TD3Config),
    _make_entry("sac", "Maximum-entropy actor-critic with a learned temperature", SACConfig),
    _make_entry("tqc", "SAC with quantile critics, truncated against overestimation", TQCConfig),
    Algorithm(
        "dqn",
        "Q-learning from replay, with double Q, n-step returns and prioritized replay",
        DQNConfig,
        recipe="tune.algorithms.dqn:dqn",
        space=SEARCH_SPACE_DIRECTORY / "dqn.yaml",
        actions=("Discrete",),
        steps={"control": 100_000, "locomotion": 100_000, "pixels": 100_000},
        kind_defaults={"pixels": {**PIXEL_REPLAY, "lr": 2.5e-4}},
    ),
    Algorithm(
        "pqn",
        "Q(lambda) on parallel rollouts, with layer normalization instead of replay",
        PQNConfig,
        recipe="tune.algorithms.pqn:pqn",
        space=SEARCH_SPACE_DIRECTORY / "pqn.yaml",
        actions=("Discrete",),
        steps={"control": 200_000, "locomotion": 300_000, "pixels": 100_000},
        kind_defaults={"pixels": {"hidden": (256,), "lr": 5e-4, "q_lambda": 0.65, "epochs": 2}},
    ),
)
