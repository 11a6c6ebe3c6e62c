"""The policy and the critic as functions of `Steps`, with their losses."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tune.algorithms.agent import ActOutput, LossOutput, Params
from tune.algorithms.on_policy.steps import Steps
from tune.envs.spaces import MASK_FIELD, Observation, Spaces
from tune.networks.heads import make_head
from tune.networks.sequences import SequenceOutput, make_sequence_network
from tune.networks.torsos import Architecture, apply_output_layer
from tune.ops.surrogates import Surrogate
from tune.spec.configs.meta import MAMLConfig
from tune.spec.configs.networks import CriticNetworkConfig
from tune.spec.configs.on_policy import OnPolicyConfig
from tune.spec.stored_keys import declare_stored_keys


@declare_stored_keys("policy", "critic")
class Weights(NamedTuple):
    """The parameters of the policy and the critic."""

    policy: Params
    critic: Params


class PolicyModel:
    """A policy network with its action distribution and surrogate loss."""

    def __init__(self, config: OnPolicyConfig | MAMLConfig, spaces: Spaces, surrogate: Surrogate) -> None:
        self.config, self.spaces, self.surrogate = config, spaces, surrogate
        layer, self.distribution = make_head(spaces, config.initial_log_std)
        self.policy_net = make_sequence_network(Architecture.from_config(config), layer)

    def make_zero_steps(self, length: int, rows: int) -> Steps:
        obs, done = self.spaces.make_zero_observation(length, rows), jnp.ones((length, rows), bool)
        state = jnp.zeros((length, rows, self.config.gru_size))
        action = jnp.zeros((length, rows, self.spaces.action_size), self.spaces.action_dtype)
        return Steps(obs, done, state, action)

    def init_policy(self, key: Array) -> Params:
        steps = self.make_zero_steps(1, 1)
        return self.policy_net.init(key, steps.observation, steps.recurrent_state[0], steps.done)

    def apply_policy(self, policy: Params, steps: Steps) -> SequenceOutput:
        """Applies the action mask, which thereby reaches every loss, KL divergence and Fisher matrix."""
        obs, mask = steps.observation, steps.observation.get(MASK_FIELD)
        policy_out = self.policy_net.apply(policy, obs, steps.recurrent_state[0], steps.done)
        if mask is None:
            return policy_out
        return policy_out._replace(outputs=self.distribution.apply_mask(policy_out.outputs, mask))

    def apply_policy_step(self, policy: Params, state: Array, obs: Observation) -> ActOutput:
        """Returns the outputs and the recurrent state after one step, with one row for each environment."""
        one_step = jax.tree.map(lambda x: x[None], Steps(obs, jnp.zeros(len(state), bool), state))
        policy_out = self.apply_policy(policy, one_step)
        return policy_out.outputs[0], policy_out.recurrent_state[0]

    def compute_surrogate_loss(self, outputs: Array, steps: Steps) -> LossOutput:
        """Returns the negated sum of the surrogate objective and the entropy bonus."""
        log_ratio = self.distribution.log_prob(outputs, steps.action) - steps.log_prob
        loss = -steps.mean(self.surrogate(log_ratio, steps.advantage))
        entropy = steps.mean(self.distribution.entropy(outputs))
        kl = steps.mean(self.distribution.kl(steps.outputs, outputs))
        return loss - self.config.entropy_coef * entropy, {"policy_loss": loss, "entropy": entropy, "kl": kl}

    def compute_policy_loss(self, policy: Params, steps: Steps) -> LossOutput:
        return self.compute_surrogate_loss(self.apply_policy(policy, steps).outputs, steps)


class Model(PolicyModel):
    """Adds a critic: one layer on the policy's features if `shared_torso`, otherwise a separate network."""

    config: OnPolicyConfig

    def __init__(
        self, config: OnPolicyConfig, spaces: Spaces, surrogate: Surrogate, shared_torso: bool = False
    ) -> None:
        super().__init__(config, spaces, surrogate)
        self.shared_torso = shared_torso
        sizes = config.critic_layer_sizes if isinstance(config, CriticNetworkConfig) else ()
        separate = Architecture.from_config(config)._replace(layer_sizes=sizes)
        architecture, self.critic_state_size = (
            (Architecture(), 0) if shared_torso else (separate, config.gru_size)
        )
        head = partial(apply_output_layer, size=1)
        self.critic_net = make_sequence_network(architecture, head)

    def init_critic(self, key: Array, policy: Params) -> Params:
        steps = self.make_zero_steps(1, 1)
        obs = self._get_critic_input(steps, self.apply_policy(policy, steps))
        return self.critic_net.init(key, obs, jnp.zeros((1, self.critic_state_size)), steps.done)

    def _get_critic_input(self, steps: Steps, policy_out: SequenceOutput | None) -> dict[str, Array]:
        if self.shared_torso and policy_out:
            return {"features": policy_out.features}
        return steps.observation

    def apply_critic(
        self, critic: Params, steps: Steps, policy_out: SequenceOutput | None = None
    ) -> SequenceOutput:
        """Computes values. A shared torso needs `policy_out`, the policy's forward pass over `steps`."""
        obs = self._get_critic_input(steps, policy_out)
        critic_out = self.critic_net.apply(critic, obs, steps.critic_state[0], steps.done)
        return critic_out._replace(outputs=critic_out.outputs[..., 0])

    def compute_value_loss(
        self, critic: Params, steps: Steps, policy_out: SequenceOutput | None = None
    ) -> LossOutput:
        values = self.apply_critic(critic, steps, policy_out).outputs
        return 0.5 * steps.mean((values - steps.target) ** 2), {}

    def compute_joint_loss(self, value_coef: float, weights: Weights, steps: Steps) -> LossOutput:
        policy_out = self.apply_policy(weights.policy, steps)
        loss, metrics = self.compute_surrogate_loss(policy_out.outputs, steps)
        return loss + value_coef * self.compute_value_loss(weights.critic, steps, policy_out)[0], metrics
