"""The network and optimizer hyperparameters, in every algorithm that has them."""

import jax
import numpy as np
import optax
import pytest

from tune.algorithms.actor_critic import build_networks
from tune.algorithms.agent import TrainingProgress
from tune.algorithms.td3 import make_td3_variant
from tune.data.rollout import Batch, Rollout
from tune.envs.spaces import ObservationField, Spaces
from tune.errors import InputError
from tune.networks.torsos import Architecture, make_mlp_network
from tune.ops.optimizer import ADAM, apply_gradients, clip_gradients
from tune.ops.schedules import compute_lr_scale
from tune.spec.configs.off_policy import DDPGConfig, TD3Config
from tune.spec.configs.on_policy import ACKTRConfig, PPOConfig
from tune.spec.parsing.references import load_reference
from tune.spec.registry import ALGORITHMS

SPACES = Spaces((ObservationField("x", (3,)),), "Box", 1)
KEY = jax.random.key(0)


def get_layer_sizes(params):
    return [layer["w"].shape[1] for name, layer in sorted(params.items()) if "linear" in name]


@pytest.mark.parametrize(
    ("values", "actor", "critic"),
    [
        ({}, [8, 4], [8, 4]),
        ({"width": 6}, [6, 6], [6, 6]),
        ({"depth": 3, "critic_width": 5}, [8, 4, 4], [5, 5, 5]),
        ({"depth": 1, "critic_depth": 2}, [8], [8, 8]),
        ({"width": 6, "critic_hidden": [9]}, [6, 6], [9]),
    ],
)
def test_layer_sizes(values, actor, critic):
    config, observation = TD3Config(hidden=(8, 4), **values), SPACES.make_zero_observation(1)
    policy_net, critic_net = build_networks(config, make_td3_variant(config, SPACES))
    assert get_layer_sizes(jax.eval_shape(policy_net.init, KEY, observation)) == [*actor, 1]
    critics = jax.eval_shape(critic_net.init, KEY, observation, np.zeros((1, 1)))
    assert get_layer_sizes(critics) == 2 * [*critic, 1]


def test_layer_norm_precedes_activation():
    config = DDPGConfig(hidden=(6,), layer_norm=True, activation="silu")
    network = make_mlp_network(Architecture.from_config(config), lambda features: features)
    observation = {"x": np.float32([[1, -2, 3], [0.5, 0, 9]])}
    params = jax.jit(network.init)(KEY, observation)
    x = observation["x"] @ np.asarray(params["linear"]["w"])
    x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    np.testing.assert_allclose(jax.jit(network.apply)(params, observation), x / (1 + np.exp(-x)), atol=1e-3)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("constant", [1, 1, 1]), ("linear", [1, 0.7333, 0.2]), ("cosine", [1, 0.8, 0.2])],
)
def test_learning_rate_schedules(schedule, expected):
    scales = compute_lr_scale(DDPGConfig(lr_schedule=schedule, final_lr_scale=0.2), np.array([0, 1 / 3, 1]))
    np.testing.assert_allclose(scales, expected, atol=1e-4)


def test_weight_decay_is_decoupled_and_skips_biases():
    params, gradients = (
        {"w": np.float32([[2]]), "b": np.float32([2])},
        {"w": np.ones((1, 1)), "b": np.ones(1)},
    )
    step = jax.jit(lambda: apply_gradients(params, gradients, ADAM.init(params), 0.1, weight_decay=0.25)[0])
    # Adam's first direction is the sign of the gradient.
    assert jax.tree.map(lambda x: x.item(), step()) == pytest.approx({"w": 1.85, "b": 1.9}, abs=1e-5)


def test_gradient_clipping():
    norms = [optax.tree.norm(clip_gradients([3.0, 4.0], max_norm)) for max_norm in (0.0, 2.0, 9.0)]
    assert norms == pytest.approx([5, 2, 5])
    assert clip_gradients([0.0], 2.0) == [0]


def test_only_disabled_clipping_is_static():
    disabled, low, high = (DDPGConfig(max_grad_norm=value, weight_decay=value) for value in (0, 1, 2))
    assert disabled.get_static_values() == low.get_static_values() | {"max_grad_norm": 0}
    assert low.get_static_values() == high.get_static_values()


@pytest.mark.parametrize("name", ["ddpg", "dqn", "vpg", "bc"])
def test_options_reach_update(name):
    algorithm = ALGORITHMS[name]
    spaces = SPACES if name == "ddpg" else Spaces(SPACES.fields, "Discrete", 1, (2,))
    config = algorithm.config(width=5, depth=1, layer_norm=True, lr_schedule="cosine", batch_size=4)
    names = [field for field in config.get_traced_names() if field.endswith(("weight_decay", "grad_norm"))]
    shape = (32, config.n_envs) if name == "vpg" else (4,)
    obs, action, zeros = (
        spaces.make_zero_observation(*shape),
        np.zeros((*shape, 1), spaces.action_dtype),
        np.zeros(shape),
    )
    rollout = Rollout(obs, action, zeros, zeros > 0, zeros > 0, obs, np.zeros((shape[-1], 0)))
    experience = rollout if name == "vpg" else Batch(obs, action, zeros, zeros, obs)

    def update(*values):
        agent = load_reference(algorithm.recipe)(
            config.model_copy(update=dict(zip(names, values, strict=True))), spaces
        )
        return agent.update(agent.init(KEY), experience, KEY, TrainingProgress(0, 0.5))[0].policy

    jaxpr, policy = jax.make_jaxpr(update, return_shape=True)(*np.ones(len(names), np.float32))
    used_ids = {id(variable) for equation in jaxpr.eqns for variable in equation.invars}
    assert len(names) >= 2 and all(id(variable) in used_ids for variable in jaxpr.jaxpr.invars)
    assert " cos " in str(jaxpr)
    assert get_layer_sizes(policy)[:-1] == [5] and "layer_norm" in policy


@pytest.mark.parametrize(
    ("config_type", "values", "message"),
    [
        (PPOConfig, {"shared_torso": True, "critic_width": 8}, "critic_width=8 needs a separate critic"),
        (ACKTRConfig, {"feature_extractor": "net.py:Net"}, "K-FAC supports only the built-in layers"),
    ],
)
def test_unsupported_combination_rejected(config_type, values, message):
    with pytest.raises(InputError, match=message):
        config_type.parse(values)
