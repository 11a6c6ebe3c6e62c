"""The action distributions against SciPy's, and the surrogates against values derived by hand."""

import jax
import numpy as np
import pytest
from scipy import integrate, special, stats

from tune.ops import surrogates
from tune.ops.distributions import Bernoulli, Categorical, Gaussian
from tune.ops.shuffling import sample_permutation


def make_categorical(logits):
    return stats.rv_discrete(values=(range(len(logits)), special.softmax(logits)))


# The distribution, its number of outputs, and SciPy's distribution of each entry of the action.
CASES = {
    "categorical": (Categorical((4,)), 4, lambda x: [make_categorical(x)]),
    "multi-categorical": (
        Categorical((2, 3)),
        6,
        lambda x: [make_categorical(x[:2]), make_categorical(x[3:])],
    ),
    "bernoulli": (Bernoulli(), 3, lambda x: [stats.bernoulli(p) for p in special.expit(x)]),
    "gaussian": (Gaussian(), 4, lambda x: [stats.norm(x[k], np.exp(x[2 + k])) for k in range(2)]),
}


def compute_log_density(entry, value):
    return entry.logpdf(value) if hasattr(entry, "logpdf") else entry.logpmf(value)


def compute_kl(entry, other):
    if hasattr(entry, "logpdf"):
        grid = np.linspace(*entry.interval(1 - 1e-12), 2001)
        return integrate.trapezoid(entry.pdf(grid) * (entry.logpdf(grid) - other.logpdf(grid)), grid)
    return stats.entropy(entry.pmf(range(4)), other.pmf(range(4)))


@pytest.mark.parametrize("name", CASES)
def test_distribution_matches_scipy(name):
    distribution, size, reference = CASES[name]

    @jax.jit
    def measure(outputs, other):
        samples = distribution.sample(outputs + np.zeros((4000, 1)), jax.random.key(0))
        statistics = distribution.log_prob(outputs, samples[0]), distribution.entropy(outputs)
        return samples, distribution.mode(outputs), *statistics, distribution.kl(outputs, other)

    for outputs, other in np.random.default_rng(0).normal(size=(3, 2, size)):
        samples, mode, log_prob, entropy, kl = jax.device_get(measure(outputs, other))
        entries = reference(outputs)
        assert log_prob == pytest.approx(
            sum(map(compute_log_density, entries, samples[0], strict=True)), rel=1e-4
        )
        assert entropy == pytest.approx(sum(entry.entropy() for entry in entries), rel=1e-4)
        assert kl == pytest.approx(sum(map(compute_kl, entries, reference(other), strict=True)), rel=1e-4)
        for entry, values, best in zip(entries, samples.T, mode, strict=True):
            assert compute_log_density(entry, best) >= compute_log_density(entry, values).max() - 1e-6
            np.testing.assert_allclose(stats.ecdf(values).cdf.evaluate(values), entry.cdf(values), atol=0.03)


@pytest.mark.parametrize("name", CASES)
def test_saturated_gradients_finite(name):
    distribution, size, _ = CASES[name]
    outputs = np.resize([200.0, -200.0, -9.0, -9.0], size)

    def compute_total(x):
        log_prob = distribution.log_prob(x, distribution.mode(outputs))
        return log_prob + distribution.entropy(x) + distribution.kl(outputs, x)

    assert np.isfinite(jax.jit(jax.grad(compute_total))(outputs)).all()


def test_clipped_surrogate():
    log_ratio, advantage = np.log([0.5, 1.1, 1.5] * 2), np.repeat([2.0, -2.0], 3)
    gain, slope = jax.jit(jax.vmap(jax.value_and_grad(surrogates.make_clipped_surrogate(0.2))))(
        log_ratio, advantage
    )
    np.testing.assert_allclose(gain, [1, 2.2, 2.4, -1.6, -2.2, -3], rtol=1e-6)
    np.testing.assert_allclose(slope, [1, 2.2, 0, 0, -2.2, -3], rtol=1e-6)


@pytest.mark.parametrize(
    "surrogate",
    [
        surrogates.compute_score_surrogate,
        surrogates.compute_ratio_surrogate,
        surrogates.make_clipped_surrogate(0.2),
    ],
)
def test_surrogate_initial_gradient(surrogate):
    assert jax.jit(jax.grad(surrogate))(0.0, -3.0) == -3


def test_permutation_uniformity():
    permutations = jax.jit(jax.vmap(lambda seed: sample_permutation(jax.random.key(seed), 4)))(
        np.arange(2400)
    )
    unique, counts = np.unique(permutations, axis=0, return_counts=True)
    assert np.sort(unique).tolist() == [[0, 1, 2, 3]] * 24
    assert stats.chisquare(counts).pvalue > 0.001
