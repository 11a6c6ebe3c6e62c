"""The policy-gradient core and its update rules, on synthetic rollouts."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tune.algorithms.agent import TrainingProgress
from tune.algorithms.on_policy import recipes, update_rules
from tune.algorithms.on_policy.core import RewardScale, UpdateRule, recompute_rollout
from tune.algorithms.on_policy.estimators import make_gae_estimator, make_monte_carlo_estimator
from tune.algorithms.on_policy.model import Model, Weights
from tune.algorithms.on_policy.steps import Steps
from tune.data.rollout import Rollout
from tune.envs.spaces import ObservationField, Spaces
from tune.errors import InputError
from tune.ops.moments import Moments
from tune.ops.surrogates import compute_score_surrogate
from tune.spec.configs import on_policy as configs

VECTOR = Spaces((ObservationField("x", (2,)),), "Discrete", 1, (3,))
CAMERA = Spaces((ObservationField("camera", (8, 8, 1)), ObservationField("x", (2,))), "Box", 2)
KEY, START = jax.random.key(0, impl="rbg"), TrainingProgress(0, 0.0)
TIME, ENVS = 8, 4
TINY = {"hidden": (4,), "n_envs": ENVS, "rollout_steps": TIME, "entropy_coef": 0}


def make_rollout(spaces, state_size=0, time=TIME):
    rng = np.random.default_rng(0)
    obs = {
        name: (rng.random(x.shape) * (255 if x.dtype == np.uint8 else 2)).astype(x.dtype)
        for name, x in spaces.make_zero_observation(time + 1, ENVS).items()
    }
    action = (3 * rng.random((time, ENVS, spaces.action_size))).astype(spaces.action_dtype)
    done = rng.random((time, ENVS)) < 0.2
    before, after = (
        jax.tree.map(lambda x, index=index: x[index], obs) for index in (slice(-1), slice(1, None))
    )
    state = np.float32(rng.normal(size=(ENVS, state_size)))
    return Rollout(before, action, np.float32(action[..., 0]), np.zeros_like(done), done, after, state)


def slice_rollout(rollout, start, stop):
    return jax.tree.map(lambda x: x[start:stop], rollout)._replace(recurrent_state=rollout.recurrent_state)


def sample_params(init):
    """Returns parameters larger than those of `init`, so that every weight matters, without compiling."""
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda x: np.float32(rng.normal(0, 0.5, x.shape)), jax.eval_shape(init, KEY))


def jit_estimator(model, estimator):
    @jax.jit
    def estimate(carry, weights, rollout):
        return estimator.estimate(
            carry, weights, rollout, *recompute_rollout(model, weights.policy, rollout)
        )[:2]

    return estimate


def test_gru_recompute_matches_acting():
    config = configs.PPOConfig(**TINY, gru_size=3, batch_size=8)
    agent, model, rollout = (
        recipes.ppo(config, VECTOR),
        Model(config, VECTOR, compute_score_surrogate),
        make_rollout(VECTOR, 3),
    )
    policy, state, states = sample_params(model.init_policy), rollout.recurrent_state, []
    exploit, actions = jax.jit(agent.exploit), []
    for obs, done in zip(rollout.observation["x"], rollout.done, strict=True):
        states.append(state)
        action, state = exploit(policy, state, {"x": obs})
        actions.append(action)
        state = np.where(done[:, None], np.float32(0), state)

    @jax.jit
    def recompute(policy):
        steps, _ = recompute_rollout(model, policy, rollout)
        sequences = steps.split_sequences(2).select_rows(np.arange(16)[::-1])
        return steps, sequences.outputs, model.apply_policy(policy, sequences).outputs

    steps, stored, recomputed = recompute(policy)
    np.testing.assert_allclose(steps.recurrent_state, states, atol=1e-6)
    np.testing.assert_array_equal(np.argmax(steps.outputs, -1), np.array(actions)[..., 0])
    np.testing.assert_allclose(recomputed, stored, atol=1e-6)


@pytest.mark.parametrize("shared_torso", [False, True])
def test_recurrent_critic_state(shared_torso):
    config = configs.A2CConfig(**TINY, gru_size=3, gae_lambda=0, gamma=0.5, normalize_advantages=False)
    model = Model(config, VECTOR, compute_score_surrogate, shared_torso)
    estimate = jit_estimator(model, make_gae_estimator(model, config))
    policy = sample_params(model.init_policy)
    weights = Weights(policy, sample_params(lambda key: model.init_critic(key, policy)))
    zeros, rollout = np.zeros((ENVS, model.critic_state_size), np.float32), make_rollout(VECTOR, 3)
    rollout = rollout._replace(done=np.zeros_like(rollout.done))
    _, full = jax.device_get(estimate(zeros, weights, rollout))
    value = full.target - full.advantage
    np.testing.assert_allclose(full.target[:-1], rollout.reward[:-1] + 0.5 * value[1:], atol=1e-5)

    later = jax.tree.map(lambda x: np.roll(x, -3, axis=0), rollout)._replace(
        recurrent_state=full.recurrent_state[3]
    )
    _, resumed = estimate(full.critic_state[3], weights, later)
    np.testing.assert_allclose(resumed.target[:5], full.target[3:], atol=1e-5)

    truncated_rollout = rollout._replace(done=np.tile(np.arange(TIME)[:, None] == TIME - 1, ENVS))
    carry, truncated = estimate(zeros, weights, truncated_rollout)
    np.testing.assert_allclose(truncated.target, full.target, atol=1e-5)
    assert not np.any(carry)


def test_reinforce_uses_each_step_once():
    config = configs.ReinforceConfig(**TINY, baseline="none", gamma=1, max_wait=20)
    model = Model(config, VECTOR, compute_score_surrogate)
    estimator, policy = make_monte_carlo_estimator(model, config), sample_params(model.init_policy)
    estimate, (_, window) = jit_estimator(model, estimator), jax.jit(estimator.init)(KEY, policy)
    lengths, total = np.array([1, 3, 16, 1000]), 48
    time = np.arange(total)[:, None] % lengths
    rollout = make_rollout(VECTOR, time=total)._replace(
        done=time == lengths - 1, reward=np.ones(time.shape, "f")
    )
    weight, advantage = np.zeros((2, 20 + total, ENVS))
    for start in range(0, total, TIME):
        window, steps = estimate(window, Weights(policy, ()), slice_rollout(rollout, start, start + TIME))
        weight[start : start + 28] += steps.weight / np.size(steps.weight) * TIME * ENVS
        advantage[start : start + 28] += steps.advantage
    assert not weight[:20].any()
    np.testing.assert_allclose(weight[20:, :3], 1, rtol=1e-6)
    np.testing.assert_allclose(advantage[20:, :3], (lengths - time)[:, :3])
    # The steps of the unfinished episode are used after `max_wait` steps.
    np.testing.assert_allclose(weight[20:, 3], np.arange(total) < total - 20, rtol=1e-6)
    assert advantage[20:-20, 3].min() > 20


def test_reward_normalization():
    rollout = make_rollout(VECTOR)._replace(
        reward=np.full((TIME, ENVS), 5, "f"), done=np.zeros((TIME, ENVS), bool)
    )
    normalize = jax.jit(RewardScale(Moments.make_empty(()), jnp.zeros(ENVS)).normalize)
    for gamma in (0.0, 0.9):
        sums = np.cumsum(gamma ** np.arange(TIME))
        np.testing.assert_allclose(normalize(rollout, gamma)[1].reward, np.mean(sums**2) ** -0.5, rtol=1e-5)


def make_counting_rule(kl=0.0):
    """Returns a rule whose parameters count the uses of each step."""
    return UpdateRule(
        lambda _: (), lambda counts, _, steps, *args: (counts.at[steps.action].add(1), (), {"kl": kl})
    )


INDEXED_STEPS = Steps(
    {}, np.zeros((TIME, ENVS), bool), np.zeros((TIME, ENVS, 0)), np.arange(32).reshape(TIME, ENVS)
)


def test_epochs_stop_at_target_kl():
    config = configs.PPOConfig(**TINY, batch_size=8, epochs=3)

    @jax.jit
    def count_uses(target_kl):
        rule = update_rules.repeat_for_epochs(
            make_counting_rule(kl=0.5), config.model_copy(update={"target_kl": target_kl})
        )
        return rule.step(jnp.zeros(32), (), INDEXED_STEPS, KEY, START)[0]

    assert [set(count_uses(target).tolist()) for target in (0.0, 0.6, 0.4)] == [{3}, {3}, {1}]


def test_clip_range_schedule():
    config = configs.PPOConfig(
        **TINY, batch_size=32, epochs=3, lr=0.05, optimizer="rmsprop", final_lr_scale=1
    )
    state, rollout = jax.jit(recipes.ppo(config, VECTOR).init)(KEY), make_rollout(VECTOR)

    @jax.jit
    def update_policy(clip_eps, final_scale):
        agent = recipes.ppo(
            config.model_copy(update={"clip_eps": clip_eps, "final_clip_scale": final_scale}), VECTOR
        )
        policy = agent.update(state, rollout, KEY, TrainingProgress(32, 0.5))[0].policy
        return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(policy)])

    decayed = update_policy(0.5, 0.0)
    assert np.allclose(decayed, update_policy(0.25, 1.0))
    assert not np.allclose(decayed, update_policy(0.5, 1.0))


def test_minibatch_coverage():
    rule = update_rules.repeat_on_minibatches(
        make_counting_rule(), 50, configs.VPGConfig(**TINY, batch_size=8)
    )
    counts = jax.jit(rule.step)(np.zeros(32), (), INDEXED_STEPS, KEY, START)[0]
    assert counts.sum() == 400
    assert counts.min() > 0


def test_lr_decay_and_empty_batch():
    config = configs.ReinforceConfig(optimizer="sgd", max_grad_norm=2, final_lr_scale=0.2)
    rule = update_rules.make_clipped_gradient_rule(lambda x, _: (7 * x, {}), 0.1, config)
    step, state = jax.jit(update_rules.skip_empty_batches(rule).step), rule.init(1.0)
    weighted, empty = (INDEXED_STEPS._replace(weight=np.float32([0, weight])) for weight in (1, 0))
    assert step(1.0, state, weighted, KEY, TrainingProgress(5, 0.5))[0] == pytest.approx(1 - 0.1 * 0.6 * 2)
    assert step(1.0, state, empty, KEY, TrainingProgress(5, 0.5))[0] == 1


def make_first_update(recipe, config, spaces):
    """Returns a function from `delta` to the metrics of one update on actions sampled from the policy."""
    rollout, model = make_rollout(spaces, config.gru_size), Model(config, spaces, compute_score_surrogate)
    state = jax.tree.map(
        lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(recipe(config, spaces).init, KEY)
    )
    policy = jax.tree.map(lambda x: 0.3 * x, sample_params(model.init_policy))

    @jax.jit
    def update(delta, state):
        action = model.distribution.sample(recompute_rollout(model, state.policy, rollout)[0].outputs, KEY)
        sampled = rollout._replace(action=action, reward=jnp.float32(action[..., 0]))
        agent = recipe(config.model_copy(update={"delta": delta}), spaces)
        return agent.update(state, sampled, KEY, START)[1]

    return lambda delta: update(delta, state._replace(policy=policy))


def test_npg_and_trpo_kl():
    values = {**TINY, "batch_size": 8, "damping": 1e-4, "cg_iterations": 3, "gamma": 0}
    npg = make_first_update(recipes.npg, configs.NPGConfig(**values), VECTOR)
    trpo = make_first_update(recipes.trpo, configs.TRPOConfig(**values, fisher_subsample=8), VECTOR)
    assert npg(1e-4)["kl"] == pytest.approx(1e-4, rel=0.1)
    for delta in (1e-3, 1e-2, 0.1, 1.0):
        metrics = trpo(delta)
        assert delta / 10 < metrics["kl"] <= delta
        assert metrics["policy_loss"] < 0


def test_acktr_recurrent_cnn_kl():
    config = configs.ACKTRConfig(**TINY, gru_size=3, line_search=True, actor_lr=10, gamma=0)
    update = make_first_update(recipes.acktr, config, CAMERA)
    for delta in (1e-3, 0.1):
        metrics = update(delta)
        assert delta / 10 < metrics["kl"] <= delta
        assert metrics["policy_loss"] < 0


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"batch_size": 64}, "more than n_envs x rollout_steps"),
        ({"batch_size": 6, "gru_size": 2, "bptt_steps": 3}, "multiples of bptt_steps"),
        ({"batch_size": 6, "gru_size": 2, "bptt_steps": 4}, "multiples of bptt_steps"),
    ],
)
def test_invalid_minibatch_size(values, message):
    with pytest.raises(InputError, match=message):
        configs.PPOConfig.parse(TINY | values)
