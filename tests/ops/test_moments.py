import numpy as np

from tune.ops.moments import Moments


def test_merge_batch():
    values = np.random.default_rng(0).normal([1000, -3], [2, 0.01], (90, 2)).astype(np.float32)
    moments = Moments.make_empty((2,))
    for batch in np.split(values, [1, 30]):
        moments = moments.merge_batch(batch)
    np.testing.assert_allclose(moments.mean, values.mean(0, np.float64), rtol=1e-6)
    np.testing.assert_allclose(moments.std, values.std(0, np.float64), rtol=1e-3)
