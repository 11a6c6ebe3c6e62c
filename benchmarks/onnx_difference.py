"""Prints the largest difference between onnxruntime's actions and `load_policy`'s, for each kind of policy.

python -m benchmarks.onnx_difference [NAME ...]
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import haiku as hk
import jax
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Tuple

import tune
from tests.utils.formats import FORMAT_1_DIRECTORY
from tests.utils.onnx_policies import CASES, GOALS, TORQUES, VECTOR, make_random_policy, measure_difference
from tune.spec.security.trust import record_trusted

EXTRACTOR = f"{Path(__file__).resolve()}:Extractor"
TRAINED = {f"trained_{path.stem}": path for path in (FORMAT_1_DIRECTORY / "project/policies").iterdir()}
RANDOM: dict[str, Any] = {
    **CASES,
    **{name: (name, VECTOR, TORQUES, {}, False) for name in ("td3", "tqc", "vpg", "trpo", "td3bc")},
    "discrete_observation": ("pqn", Discrete(6), Discrete(4), {}, False),
    "masked_multi_discrete": (
        *("ppo", Tuple((VECTOR, MultiDiscrete([2, 3]))), MultiDiscrete([2, 5])),
        *({"activation": "silu", "layer_norm": True}, True),
    ),
    "multi_binary": ("npg", MultiBinary(4), MultiBinary(3), {"activation": "elu"}, False),
    "integer_and_unbounded_actions": (
        *("ppo", Box(-1, 1, (2, 3)), Tuple((Box(0, 9, (2,), np.int64), Box(-np.inf, np.inf, (2, 2))))),
        *({"shared_torso": True}, False),
    ),
    "atari": ("dqn", Box(0, 255, (4, 84, 84), np.uint8), Discrete(4), {}, False),
    "masked_goals": ("her", GOALS, Discrete(4), {"core": "sac"}, True),
    "extractor": (
        "ppo",
        Box(0, 255, (10, 10, 3), np.uint8),
        TORQUES,
        {"feature_extractor": EXTRACTOR},
        False,
    ),
}


class Extractor(hk.Module):
    """Has the layers that the built-in networks lack."""

    def __call__(self, x: jax.Array) -> jax.Array:
        x = hk.max_pool(jax.nn.leaky_relu(hk.Conv2D(4, 3)(x)), (2, 2, 1), (2, 2, 1), "SAME")
        x = hk.GroupNorm(2)(hk.avg_pool(x, (2, 2, 1), (1, 1, 1), "SAME")).reshape(len(x), -1, 4)
        x = hk.MultiHeadAttention(2, 4, w_init=hk.initializers.VarianceScaling())(x, x, x)
        x, _ = hk.dynamic_unroll(core := hk.LSTM(4), x[:, :3], core.initial_state(len(x)), time_major=False)
        return hk.RMSNorm(-1)(hk.Flatten()(x))


def main() -> None:
    record_trusted([EXTRACTOR])
    differences = []
    for name in sys.argv[1:] or [*sorted(TRAINED), *RANDOM]:
        policy = tune.load_policy(TRAINED[name]) if name in TRAINED else make_random_policy(*RANDOM[name])
        space = policy.observation_space if name in TRAINED else RANDOM[name][1]
        with tempfile.TemporaryDirectory() as directory:
            tune.export_onnx(policy, path := f"{directory}/policy.onnx")
            differences.append(measure_difference(policy, path, space, row_count=64, step_count=8))
        print(f"{name:36} {differences[-1]:.1e}", flush=True)
    print(f"The largest of {len(differences)} policies, over 512 observations each: {max(differences):.1e}")


if __name__ == "__main__":
    main()
