"""Policies with random weights, and their comparison with an ONNX model."""

from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
import onnxruntime
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from tune.envs.actions import get_member, iterate_leaves
from tune.envs.space_codec import encode_space
from tune.spec.environments import EnvSpec
from tune.spec.registry import ALGORITHMS
from tune.training.checkpoints.file_format import CheckpointFile
from tune.training.checkpoints.header import Header
from tune.training.inference import policy as policy_module
from tune.training.learners.base import Policy

VECTOR = spaces.Box(-5, 5, (3,))
TORQUES = spaces.Box(np.float32([-2, 0]), np.float32([2, 7]))
GOALS = spaces.Dict({"observation": VECTOR, "achieved_goal": VECTOR, "desired_goal": VECTOR})
CASES = {
    "masked_discrete": ("dqn", VECTOR, spaces.Discrete(5, start=-2), {"layer_norm": True}, True),
    "recurrent_dict_with_mixed_actions": (
        "ppo",
        spaces.Dict(
            state=VECTOR,
            camera=spaces.Box(0, 3, (2, 9, 9), np.uint8),
            level=spaces.Discrete(4, start=1),
            action_mask=spaces.MultiBinary(5),
        ),
        spaces.Dict(torque=TORQUES, gear=spaces.MultiDiscrete([2, 3])),
        {"gru_size": 4, "activation": "gelu"},
        True,
    ),
    "large_image": ("sac", spaces.Box(0, 255, (36, 38, 1), np.uint8), TORQUES, {}, False),
    "subgoals": ("her", GOALS, TORQUES, {"subgoals": 2, "subgoal_steps": 1}, False),
    "best_of_n": ("msg", VECTOR, TORQUES, {"best_of": 3}, False),
}


def make_random_policy(algorithm, observation_space, action_space, values, is_masked):
    """A policy with random weights and normalizer statistics, which needs no training."""
    rng, env = np.random.default_rng(0), EnvSpec(id="Test-v0", has_action_mask=is_masked)
    header = Header(
        **{"algorithm": algorithm, "built_in": True, "env": env, "eval_env": env, "eval_episodes": 1},
        **{"steps": 1, "seed": 0, "config": ALGORITHMS[algorithm].config.parse(values).model_dump()},
        observation_space=encode_space(observation_space, bounds=False),
        action_space=encode_space(action_space, bounds=True),
    )

    def draw_weights(leaf):
        fan_in = leaf.shape[-2] if leaf.ndim > 1 else 10
        return rng.normal(0, fan_in**-0.5, leaf.shape).astype(leaf.dtype)

    def read_random_policy(file, template):
        normalizer = jax.tree.map(lambda leaf: np.float32(rng.uniform(1, 4, leaf.shape)), template.normalizer)
        return Policy(jax.tree.map(draw_weights, template.policy.params), normalizer)

    with patch.object(policy_module, "read_policy", read_random_policy):
        return policy_module.LoadedPolicy(CheckpointFile(Path("random"), header, {}))


def open_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def measure_difference(policy, path, observation_space, row_count=16, step_count=4):
    """The largest difference between the actions of `policy` and of the model at `path`."""
    session, rng = open_session(path), np.random.default_rng(1)
    batches = batch_space(observation_space, row_count)
    batches.seed(1)
    input_names = [each.name for each in session.get_inputs()]
    feeds, differences = {}, []
    if policy.state_size:
        feeds["state"] = np.zeros((row_count, policy.state_size), np.float32)
    for _ in range(step_count):
        observation, mask = batches.sample(), None
        if policy.needs_action_mask:
            mask = rng.random((row_count, policy.mask_size)) < 0.5
            mask[:, [0, -1]] = True
            feeds["action_mask"] = np.float32(mask)
            if isinstance(observation, dict) and "action_mask" in observation:
                observation["action_mask"], mask = np.int8(mask), None
        for name, (member, _) in zip(input_names, iterate_leaves(observation_space), strict=False):
            feeds[name] = np.float32(get_member(observation, member))
        outputs = dict(
            zip([each.name for each in session.get_outputs()], session.run(None, feeds), strict=True)
        )
        expected = policy(observation, mask)
        for member, _ in iterate_leaves(policy.action_space):
            actual = outputs["/".join(["action", *map(str, member)])]
            assert actual.shape == get_member(expected, member).shape
            differences.append(np.abs(actual - get_member(expected, member)).max())
        if policy.state_size:
            feeds["state"] = outputs["next_state"]
    first_rows = session.run(None, {name: rows[:1] for name, rows in feeds.items()})
    assert all(len(rows) == 1 for rows in first_rows)
    return max(differences)
