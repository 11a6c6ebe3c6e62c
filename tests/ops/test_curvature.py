"""The natural gradient and K-FAC, compared with explicit Fisher matrices."""

import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from tune.networks.convolution import apply_convolution, extract_patches
from tune.networks.sequences import apply_gru
from tune.networks.torsos import LARGE_IMAGE_LAYERS, apply_cnn
from tune.ops import kfac
from tune.ops.distributions import Categorical
from tune.ops.trust_region import compute_kl_step_size, run_line_search, solve_natural_gradient

CATEGORICAL = Categorical((3,))


def make_network(function, *inputs):
    """Returns random parameters, and a function from parameters to outputs."""
    net, rng = hk.without_apply_rng(hk.transform(function)), np.random.default_rng(0)
    shapes = jax.eval_shape(net.init, jax.random.key(0), *inputs)
    params = jax.tree.map(lambda x: np.float32(rng.normal(0, 0.7, x.shape)), shapes)
    return params, lambda params: net.apply(params, *inputs)


def sample_normal(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def apply_two_layers(x):
    return hk.Linear(3, name="last")(jnp.tanh(hk.Linear(4, name="first")(x)))


def flatten_tree(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


@pytest.fixture(scope="module")
def policy():
    """Parameters, outputs, and the mean over states of sum_a p(a) grad log p(a) grad log p(a)'."""
    params, forward = make_network(apply_two_layers, sample_normal(6, 2))
    vector, unflatten = ravel_pytree(params)
    scores = jax.jit(jax.jacobian(lambda x: jax.nn.log_softmax(forward(unflatten(x)))))(vector)
    probs = jax.jit(lambda: jax.nn.softmax(forward(params)))()
    return params, forward, np.einsum("sa,sai,saj->ij", probs, scores, scores, dtype=float) / 6


def test_conjugate_gradient(policy):
    params, forward, fisher = policy
    solve = jax.jit(
        lambda iterations: solve_natural_gradient(forward, CATEGORICAL.kl, params, params, 0.1, iterations)
    )
    matrix, gradient = fisher + 0.1 * np.eye(len(fisher)), flatten_tree(params)
    np.testing.assert_allclose(flatten_tree(solve(50)), np.linalg.solve(matrix, gradient), atol=1e-3)
    # After k iterations it is the best solution in the span of g, Fg, ... F^(k-1) g.
    span = np.stack([gradient, matrix @ gradient, matrix @ matrix @ gradient], axis=1)
    best = span @ np.linalg.solve(span.T @ matrix @ span, span.T @ gradient)
    np.testing.assert_allclose(flatten_tree(solve(3)), best, atol=1e-3)


def test_kl_step_size(policy):
    params, forward, fisher = policy
    direction = sample_normal(len(fisher))
    vector, unflatten = ravel_pytree(params)
    new_params = unflatten(
        vector + compute_kl_step_size(direction, np.float32(fisher @ direction), 1e-4) * direction
    )
    kl = jax.jit(lambda: CATEGORICAL.kl(forward(params), forward(new_params)).mean())()
    assert kl == pytest.approx(1e-4, rel=0.05)


@pytest.mark.parametrize(
    ("best", "delta", "attempts", "fraction"),
    [(1, 2, 9, 1), (1, 0.1, 9, 0.25), (0.1, 2, 9, 0.125), (-1, 2, 9, 0), (1, 0.1, 2, 0), (np.nan, 2, 9, 0)],
    ids=["full step", "large kl", "overshoot", "ascent", "max attempts", "nan"],
)
def test_line_search(best, delta, attempts, fraction):
    assert search_quadratic(float(best), float(delta), attempts) == fraction


@jax.jit
def search_quadratic(best, delta, attempts):
    return run_line_search(lambda x: ((x - best) ** 2, x**2), 0.0, 1.0, best**2, delta, 0.5, attempts)


def compute_fisher_blocks(log_likelihoods, params):
    """Each layer's block of the mean of grad grad', its weights first and then its bias."""
    scores = jax.jit(jax.jacobian(log_likelihoods))(params)
    for name, layer in scores.items():
        rows = np.hstack([np.reshape(layer[part], (len(layer[part]), -1)) for part in "wb" if part in layer])
        yield name, rows.T @ rows / len(rows)


def estimate_curvature(log_likelihoods, params):
    return jax.device_get(jax.jit(lambda params: kfac.estimate_curvature(log_likelihoods, params))(params))


def test_kfac_exact_for_independent_factors():
    # One state, so the inputs are constant. The kernel covers the whole image, so it is used once.
    def layers(images):
        x = jnp.tanh(hk.Linear(2)(extract_patches(images, 2, 1))).reshape(len(images), -1)
        return apply_two_layers(x) + hk.Bias()(jnp.zeros((len(images), 3)))

    params, forward = make_network(layers, np.repeat(sample_normal(1, 2, 2, 3), 4, axis=0))

    def log_likelihoods(params):
        return CATEGORICAL.log_prob(forward(params), np.array([[0], [1], [2], [2]]))

    curvature = estimate_curvature(log_likelihoods, params)
    assert len(curvature) == 4
    for name, block in compute_fisher_blocks(log_likelihoods, params):
        np.testing.assert_allclose(np.kron(*curvature[name]), block, atol=1e-5)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (4, 3)])
def test_patches_match_convolution(size, stride):
    images, kernel = sample_normal(2, 9, 8, 3), sample_normal(size, size, 3, 5)
    layout = "NHWC", "HWIO", "NHWC"
    # The 9 x 8 image is padded until the last window reaches its last row and column.
    padding = {(3, 1): [(0, 0), (0, 0)], (3, 2): [(0, 0), (0, 1)], (4, 3): [(0, 1), (0, 2)]}[size, stride]
    expected = jax.lax.conv_general_dilated(images, kernel, (stride,) * 2, padding, dimension_numbers=layout)
    actual = np.array(jax.jit(extract_patches, static_argnums=(1, 2))(images, size, stride)) @ kernel.reshape(
        -1, 5
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_kfac_shared_kernel():
    # Each sample's gradient is at one pixel, so pixels are uncorrelated as the approximation assumes.
    params, forward = make_network(
        lambda x: hk.Linear(1)(extract_patches(x, 2, 2)), np.repeat(sample_normal(1, 4, 4, 2), 4, axis=0)
    )

    def log_likelihoods(params):
        return 3 * jnp.diag(forward(params).reshape(4, 4))

    ((name, block),) = compute_fisher_blocks(log_likelihoods, params)
    np.testing.assert_allclose(np.kron(*estimate_curvature(log_likelihoods, params)[name]), block, atol=1e-4)


def test_kfac_gru_factors():
    first = sample_normal(2, 3)
    params, forward = make_network(apply_gru, sample_normal(5, 2, 4), first, np.zeros((5, 2), bool))
    rows = np.concatenate([first[None], jax.jit(forward)(params)[:-1]]).reshape(10, 3)
    rows = np.hstack([rows, np.ones((10, 1))])
    curvature = estimate_curvature(lambda params: forward(params).sum(-1), params)
    np.testing.assert_allclose(curvature["gru_memory"].inputs, rows.T @ rows / 10, atol=1e-5)
    # Both layers add into the gates, so there they have the same gradients.
    recurrent, feedforward = (curvature[name].gradients[:6, :6] for name in ("gru_memory", "gru_input"))
    assert recurrent.any()
    np.testing.assert_allclose(recurrent, feedforward, atol=1e-6)


def test_kfac_preconditioning():
    inputs, gradients = (x.T @ x / 50 for x in (sample_normal(50, 3), 0.1 * sample_normal(50, 4)))
    gradient = {"layer": {"w": sample_normal(2, 4), "b": sample_normal(4)}}

    @jax.jit
    def solve(damping):
        inverses = kfac.invert_curvature({"layer": kfac.Factors(inputs, gradients)}, damping)
        actual = kfac.precondition_gradient(inverses, gradient)["layer"]
        return jnp.append(actual["w"], actual["b"])

    vector = np.append(gradient["layer"]["w"], gradient["layer"]["b"])
    np.testing.assert_allclose(solve(1e-14), np.linalg.solve(np.kron(inputs, gradients), vector), rtol=1e-3)
    np.testing.assert_allclose(solve(1e6), vector / 1e6, rtol=1e-2)


def test_convolution_matches_haiku():
    images = sample_normal(2, 8, 10, 3)
    network = hk.without_apply_rng(hk.transform(lambda x: apply_convolution(x, 5, 4, 2)))
    reference = hk.without_apply_rng(hk.transform(lambda x: hk.Conv2D(5, 4, 2, padding="VALID")(x)))

    def compute_results(apply):
        return jax.jit(
            lambda *args: (apply(*args), jax.grad(lambda *g: jnp.sin(apply(*g)).sum(), (0, 1, 2))(*args))
        )(images, sample_normal(4, 4, 3, 5) / 7, sample_normal(5))

    actual = compute_results(lambda x, w, b: network.apply({"linear": {"w": w.reshape(-1, 5), "b": b}}, x))
    expected = compute_results(lambda x, w, b: reference.apply({"conv2_d": {"w": w, "b": b}}, x))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), actual, expected)


def test_per_image_cnn_matches_batched():
    images = np.random.default_rng(0).integers(0, 256, (3, 37, 40, 2), np.uint8)

    def compute_results(torso):
        params, apply = make_network(lambda x: hk.Linear(1)(torso(x)), images)
        params = jax.tree.map(lambda x: x / 10, params)

        def log_likelihoods(params):
            return jnp.sin(apply(params))

        return jax.jit(
            lambda p: (
                log_likelihoods(p),
                jax.grad(lambda p: log_likelihoods(p).sum())(p),
                kfac.estimate_curvature(log_likelihoods, p),
            )
        )(params)

    def apply_batched(x):
        x = x / 255
        for channels, kernel, stride in LARGE_IMAGE_LAYERS:
            x = jax.nn.relu(hk.Linear(channels)(extract_patches(x, kernel, stride)))
        return x.reshape(len(x), -1)

    actual, expected = compute_results(apply_cnn), compute_results(apply_batched)
    assert all(np.any(layer["w"]) for layer in actual[1].values())
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-5), actual, expected)
