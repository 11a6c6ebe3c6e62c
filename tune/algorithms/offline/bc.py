"""Behavior cloning: the policy is fitted to the dataset's actions."""

from typing import Any, NamedTuple

import jax
from jax import Array

from tune.algorithms.agent import ActOutput, Agent, Metrics, Params, TrainingProgress
from tune.data.rollout import Batch
from tune.envs.spaces import MASK_FIELD, Observation, Spaces
from tune.networks.heads import make_head
from tune.networks.torsos import Architecture, make_mlp_network
from tune.ops.distributions import Distribution, Gaussian
from tune.ops.optimizer import ADAM, apply_gradients, clip_gradients
from tune.ops.schedules import compute_lr_scale
from tune.spec.configs.offline import BCConfig
from tune.spec.stored_keys import declare_stored_keys


@declare_stored_keys("policy", "moments")
class State(NamedTuple):
    policy: Params
    optimizer_state: Any


def compute_negative_log_likelihood(distribution: Distribution, outputs: Array, action: Array) -> Array:
    return -distribution.log_prob(outputs, action)


def compute_squared_error(distribution: Distribution, outputs: Array, action: Array) -> Array:
    if isinstance(distribution, Gaussian):
        error = action - distribution.mode(outputs)
    else:  # The gradient of a log-probability in its logits is the one-hot action minus the probabilities.
        error = jax.grad(lambda logits: distribution.log_prob(logits, action).sum())(outputs)
    return (error**2).sum(-1)


LOSSES = {"likelihood": compute_negative_log_likelihood, "squared": compute_squared_error}


def bc(config: BCConfig, spaces: Spaces) -> Agent:
    """Builds the behavior cloning agent."""
    layer, distribution = make_head(spaces)
    network = make_mlp_network(Architecture.from_config(config), layer)

    def init(key: Array) -> State:
        policy = network.init(key, spaces.make_zero_observation(1))
        return State(policy, ADAM.init(policy))

    def compute_outputs(policy: Params, obs: Observation) -> Array:
        outputs = network.apply(policy, obs)
        return distribution.apply_mask(outputs, obs[MASK_FIELD]) if MASK_FIELD in obs else outputs

    def explore(policy: Params, recurrent_state: Array, obs: Observation, key: Array, _: Any) -> ActOutput:
        outputs = compute_outputs(policy, obs)
        if config.loss == "squared" and not spaces.choices:  # That loss fits no standard deviation.
            return distribution.mode(outputs), recurrent_state
        return distribution.sample(outputs, key), recurrent_state

    def exploit(policy: Params, recurrent_state: Array, obs: Observation) -> ActOutput:
        return distribution.mode(compute_outputs(policy, obs)), recurrent_state

    def update(state: State, batch: Batch, key: Array, progress: TrainingProgress) -> tuple[State, Metrics]:
        def compute_loss(policy: Params) -> Array:
            outputs = network.apply(policy, batch.observation)
            return LOSSES[config.loss](distribution, outputs, batch.action).mean()

        loss, gradients = jax.value_and_grad(compute_loss)(state.policy)
        gradients = clip_gradients(gradients, config.max_grad_norm)
        lr = config.lr * compute_lr_scale(config, progress.fraction)
        state = State(
            *apply_gradients(state.policy, gradients, state.optimizer_state, lr, ADAM, config.weight_decay)
        )
        return state, {"policy_loss": loss}

    return Agent(init, explore, exploit, update)
