"""The offline algorithms, compared with analytic values and NumPy references."""

from functools import partial

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from tune.algorithms.actor_critic import build_networks
from tune.algorithms.agent import Agent, TrainingProgress
from tune.algorithms.offline import action_selection, bc, cql, msg, td3bc
from tune.data.replay import Steps
from tune.data.rollout import Batch
from tune.envs.spaces import ObservationField, Spaces
from tune.errors import InputError
from tune.ops.distributions import Bernoulli, Categorical, Gaussian
from tune.spec.configs.offline import CQLConfig, MSGConfig, TD3BCConfig
from tune.spec.registry import ALGORITHMS
from tune.training.core.run_spec import StaticConfig
from tune.training.learners.dataset import DatasetLearner, NextAction

SPACES = Spaces((ObservationField("observation", (1,)),), "Box", 2)
ACTIONS = np.float32([[0.5, -0.25], [-0.75, 0.0], [0.25, 1.0]])
OBSERVATION = {"observation": np.float32([[0.0], [0.5], [-0.5]])}
BATCH = Batch(
    OBSERVATION, ACTIONS, np.float32([1, 2, 3]), np.float32([0.9, 0, 0.5]), {"observation": -ACTIONS[:, :1]}
)
SLOPES = np.float32([[1.0, -0.5], [0.25, 2.0]])


def make_key():
    return jax.random.key(0, impl="philox4x32")


def run_jitted(function):
    """Compiles `function` once, which is faster than compiling each operation."""
    return jax.device_get(jax.jit(function)())


def linear_critics(action):
    return jnp.einsum("ca,...a->c...", SLOPES, action)


def actor(observation):
    return jnp.tile(observation["observation"], 4) * np.float32([1, -1, 0, 0])


def test_cql_penalty_and_multiplier():
    values = ACTIONS @ SLOPES.T
    gap = np.log(2 * np.sinh(SLOPES) / SLOPES).sum(1).mean() - values.mean()
    config = CQLConfig(conservatism=3, sampled_actions=256, lagrange_lr=0.1)

    def step(**overrides):
        penalty = cql.make_conservative_penalty(config.model_copy(update=overrides))
        return penalty.loss(penalty.state, values.T, linear_critics, actor, BATCH, make_key())

    lagrange = partial(step, coefficient="lagrange")
    fixed, tight, loose = run_jitted(
        lambda: (step(), lagrange(lagrange_threshold=gap - 1), lagrange(lagrange_threshold=gap + 1))
    )
    assert fixed[2]["gap"] == pytest.approx(gap, abs=0.05)
    assert [fixed[0], tight[0], loose[0]] == pytest.approx([3 * fixed[2]["gap"]] * 3, rel=1e-5)
    # Adam's first step equals its learning rate.
    assert [tight[1].log, loose[1].log] == pytest.approx([np.log(3) + 0.1, np.log(3) - 0.1], rel=1e-4)


@pytest.mark.parametrize("scale", [1, 1000])
def test_td3bc_value_normalization(scale):
    outputs, variant = (
        np.float32([[0.1, 0.2], [-1, 0.5], [0.3, -0.7]]),
        td3bc.make_td3bc_variant(TD3BCConfig(), SPACES),
    )

    def loss(outputs):
        return variant.policy_loss(outputs, (), lambda a: scale * linear_critics(a), BATCH, None)[0]

    action = np.tanh(outputs)
    weight = 2.5 / np.abs(action @ SLOPES[0]).mean()
    expected = (2 * (action - ACTIONS) / 6 - weight * SLOPES[0] / 3) * (1 - action**2)
    assert run_jitted(lambda: jax.grad(loss)(outputs)) == pytest.approx(expected, rel=1e-4)


def test_sarsa_target():
    variant = td3bc.make_td3bc_variant(TD3BCConfig(target="sarsa", target_noise=0), SPACES)
    batch, outputs = BATCH._replace(extra=NextAction(ACTIONS, np.array([1, 0, 1], bool))), np.ones((3, 2))
    actions = np.array([ACTIONS[0], np.tanh([1, 1]), ACTIONS[2]])
    value = run_jitted(lambda: variant.next_value(outputs, (), linear_critics, batch, make_key()))
    assert value == pytest.approx((actions @ SLOPES.T).min(1), rel=1e-5)


def test_n_step_batches_at_episode_end():
    # A truncated episode of three steps, then a terminated one of two.
    column, flags = np.float32([[0], [1], [2], [3], [4]]), np.eye(5, dtype=bool)
    before, after = {"observation": column}, {"observation": column + 10}
    steps = Steps(before, np.tile(column, 2), 10 ** column[:, 0], flags[4], flags[2] | flags[4], after)
    config = TD3BCConfig(gamma=0.5, n_step=2, hidden=(2,))
    static_config = StaticConfig.from_config(lambda *_: Agent(lambda _: (), *[None] * 3), SPACES, config)

    @jax.jit
    def make_batch(traced_params, steps):
        learner = DatasetLearner(static_config, traced_params)
        train_state, sums = learner.preprocess_dataset(learner.init(), steps)
        return learner.gather_batch(train_state, steps, sums, jnp.arange(5))

    batch = jax.device_get(make_batch(static_config.make_traced_params(config, 1, 0), steps))
    assert batch.reward.tolist() == [6, 60, 100, 6000, 10_000]
    assert batch.discount.tolist() == [0.25, 0.25, 0.5, 0, 0]
    assert batch.next_observation["observation"][:, 0] == pytest.approx(
        (np.array([11, 12, 12, 14, 14]) - 2) / 2**0.5
    )
    assert batch.extra.recorded.tolist() == [True, False, False, False, False]
    assert batch.extra.action[0].tolist() == [2, 2]


def test_msg_targets_and_lower_bound():
    constants = np.float32([1, 2, 6])
    config = MSGConfig(n_critics=3, beta=-2, policy_delay=1, critic_lr=1e-9, hidden=(2,))

    def ensemble(observation, action, is_training):
        return (
            hk.get_parameter("values", (3,), init=lambda *_: jnp.array(constants))[:, None] + 0 * action[:, 0]
        )

    agent = msg.actor_critic(config, SPACES, msg.make_msg_variant(config, SPACES)._replace(ensemble=ensemble))
    metrics = run_jitted(
        lambda: agent.update(agent.init(make_key()), BATCH, make_key(), TrainingProgress(0, 0.0))[1]
    )
    errors = constants[:, None] - (BATCH.reward + BATCH.discount * constants[:, None])
    assert metrics["critic_loss"] == pytest.approx((errors**2).mean())
    # The temperature loss is its logarithm times the excess entropy.
    entropy_terms = np.log(0.1) * (metrics["entropy"] + 2) - 0.1 * metrics["entropy"]
    assert entropy_terms - metrics["policy_loss"] == pytest.approx(3 - 2 * (14 / 3) ** 0.5, abs=1e-4)


def test_msg_penalty():
    penalty, values = msg.make_msg_variant(MSGConfig(conservatism=0.5), SPACES).penalty, ACTIONS @ SLOPES.T
    outputs = np.tile(np.float32([1, -1, -10, -10]), (3, 1))
    loss, *_ = run_jitted(
        lambda: penalty.loss((), values.T, linear_critics, lambda _: outputs, BATCH, make_key())
    )
    assert loss == pytest.approx(0.5 * ((SLOPES @ np.tanh([1, -1])).mean() - values.mean()), abs=1e-3)


def test_mimo_inputs():
    config = MSGConfig(ensemble="mimo", n_critics=2, hidden=(4,), critic_activation="relu", value_scale=2)
    _, net = build_networks(config, msg.make_msg_variant(config, SPACES))
    rng = np.random.default_rng(0)
    params = jax.tree.map(
        lambda x: rng.normal(size=x.shape), jax.eval_shape(net.init, make_key(), OBSERVATION, ACTIONS)
    )
    train_values, eval_values = run_jitted(
        lambda: [net.apply(params, OBSERVATION, ACTIONS, mode) for mode in (True, False)]
    )
    (first, last), rows = params.values(), np.hstack([OBSERVATION["observation"], ACTIONS])

    def forward(*inputs):
        return 2 * (np.maximum(np.hstack(inputs) @ first["w"] + first["b"], 0) @ last["w"] + last["b"]).T

    assert eval_values == pytest.approx(forward(rows, rows), abs=1e-5)
    assert train_values[0] == pytest.approx(forward(rows, rows[[2, 0, 1]])[0], abs=1e-5)
    assert train_values[1] == pytest.approx(forward(rows[[1, 2, 0]], rows)[1], abs=1e-5)
    with pytest.raises(InputError, match="batch_size must be at least n_critics"):
        MSGConfig.parse({"ensemble": "mimo", "batch_size": 2})


def test_best_of_selection():
    config = MSGConfig(best_of=256, hidden=(2,))

    def ensemble(observation, action, is_training):
        # The mean increases toward (1, 1), but the critics agree only at the observation.
        spread = jnp.abs(action - observation["observation"]).sum(-1)
        return action.sum(-1) + jnp.stack([spread, -spread])

    variant = msg.make_msg_variant(config, SPACES)._replace(ensemble=ensemble)
    agent = action_selection.add_action_selection(
        msg.actor_critic(config, SPACES, variant), config, variant, partial(msg.compute_lower_bound, -4)
    )
    obs = {"observation": np.float32([[0.5], [-0.5], [0.5]])}
    actions, _ = run_jitted(lambda: agent.exploit(agent.init(make_key()).policy, None, obs))
    assert actions == pytest.approx(np.tile(obs["observation"], 2), abs=0.1)
    assert actions[0].tolist() == actions[2].tolist()


def test_candidate_distribution():
    actions = run_jitted(lambda: action_selection.sample_candidates(np.float32([[1, -3]]), 256))[:, 0, 0]
    assert len(actions) == 513 and actions[0] == pytest.approx(np.tanh(1))
    assert stats.kstest(np.arctanh(actions[1:257]), stats.norm(1, np.exp(-3)).cdf).pvalue > 0.01
    assert stats.kstest(actions[257:], stats.uniform(-1, 2).cdf).pvalue > 0.01


OUTPUTS = np.float32([0.3, -1.2, 0.5, 2.0, -0.4, 0.1])
PROBS_6, PROBS_2, PROBS_3 = map(special.softmax, (OUTPUTS, OUTPUTS[:2], OUTPUTS[3:]))
BITS, FLOATS = np.array([1, 0, 0, 1, 1, 0]), np.float32([0.5, -1, 0])


@pytest.mark.parametrize(
    ("distribution", "action", "likelihood", "errors"),
    [
        (
            Gaussian(),
            FLOATS,
            stats.norm.pdf(FLOATS, OUTPUTS[:3], np.exp(OUTPUTS[3:])).prod(),
            FLOATS - OUTPUTS[:3],
        ),
        (Categorical((6,)), [2], PROBS_6[2], np.eye(6)[2] - PROBS_6),
        (Categorical((2, 3)), [1, 0], PROBS_2[1] * PROBS_3[0], np.r_[[0, 1] - PROBS_2, [1, 0, 0] - PROBS_3]),
        (
            Bernoulli(),
            BITS,
            stats.bernoulli.pmf(BITS, special.expit(OUTPUTS)).prod(),
            BITS - special.expit(OUTPUTS),
        ),
    ],
    ids=["Box", "Discrete", "MultiDiscrete", "MultiBinary"],
)
def test_cloning_losses(distribution, action, likelihood, errors):
    losses = run_jitted(
        lambda: {name: loss(distribution, OUTPUTS, np.array(action)) for name, loss in bc.LOSSES.items()}
    )
    assert losses == pytest.approx(
        {"likelihood": -np.log(likelihood), "squared": (errors**2).sum()}, rel=1e-5
    )


@pytest.mark.parametrize("name", ["bc", "td3bc", "cql", "msg"])
def test_no_online_hyperparameters(name):
    online = {
        "n_envs",
        "rollout_steps",
        "buffer_size",
        "learning_starts",
        "updates_per_step",
        "noise",
        "recency",
    }
    assert not online & ALGORITHMS[name].config.model_fields.keys()
