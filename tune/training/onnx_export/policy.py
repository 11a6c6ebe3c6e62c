"""A policy as an ONNX model: the names and shapes of its inputs and outputs."""

import os
from importlib.util import find_spec
from typing import Any

import jax.numpy as jnp

from tune.envs.actions import MemberPath, build_structure, get_member, iterate_leaves
from tune.envs.masks import MASK_KEY
from tune.errors import make_missing_extra_error
from tune.spec.algorithm import Algorithm
from tune.spec.output_paths import check_suffix, check_writable, translate_write_errors
from tune.spec.parsing.files import write_atomically
from tune.spec.parsing.references import expand_user_path
from tune.spec.security.privacy import redact_text
from tune.training.core import runtime
from tune.training.inference.policy import LoadedPolicy, load_policy


def export_onnx(
    policy: str | os.PathLike[str] | LoadedPolicy,
    output: str | os.PathLike[str],
    algorithm: Algorithm | str | None = None,
) -> None:
    """Writes a deterministic policy as an ONNX model, with its normalization and action scaling inside.

    Args:
        policy: A policy or checkpoint file, or a loaded policy, such as an adapted one.
        output: The file to write or replace.
        algorithm: As for `load_policy`.

    Raises:
        InputError: The `onnx` extra is missing, a path is invalid, or a custom network uses a JAX
            primitive that has no translation.

    Example:
        >>> tune.export_onnx("cartpole.safetensors", "cartpole.onnx")
    """
    if not getattr(find_spec("onnx"), "origin", None):  # A directory named onnx has no origin.
        raise make_missing_extra_error("ONNX export", "onnx")
    path = expand_user_path(output)
    check_suffix(path, "onnx", (".onnx",))
    check_writable(path)
    content = _convert_policy(policy if isinstance(policy, LoadedPolicy) else load_policy(policy, algorithm))
    with translate_write_errors(path), write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


@runtime.use_settings()
def _convert_policy(policy: LoadedPolicy) -> bytes:
    from onnx.helper import set_model_props

    from tune.training.onnx_export.conversion import convert_function

    members = dict(iterate_leaves(policy.observation_space))
    outputs = {_join_path(("action", *path)): path for path, _ in iterate_leaves(policy.action_space)}
    output_names, other_inputs = list(outputs), {}
    if policy.needs_action_mask and not any(path[:1] == (MASK_KEY,) for path in members):
        other_inputs[MASK_KEY] = (policy.mask_size,)
    if policy.state_size:
        other_inputs["state"] = (policy.state_size,)
        output_names.append("next_state")
    input_names = {path: _name_input(path, {*other_inputs, *output_names}) for path in members}
    inputs = {input_names[path]: space.shape for path, space in members.items()} | other_inputs

    def compute_outputs(*arrays: Any) -> list[Any]:
        values = dict(zip(inputs, arrays, strict=True))
        observation = build_structure(policy.observation_space, lambda path: values[input_names[path]])
        mask = values[MASK_KEY] if MASK_KEY in other_inputs else None
        state = values["state"] if policy.state_size else jnp.zeros((1, 0))
        actions, next_state = policy.compute_actions(observation, mask, state)
        return [*(get_member(actions, path) for path in outputs.values()), next_state][: len(output_names)]

    model = convert_function(compute_outputs, inputs, output_names)
    properties = {"algorithm": policy.header.algorithm, "env": policy.header.env.id}
    set_model_props(model, {name: redact_text(text) for name, text in properties.items()})
    return model.SerializeToString()


def _join_path(path: MemberPath) -> str:
    return "/".join(map(str, path))


def _name_input(path: MemberPath, reserved_names: set[str]) -> str:
    """A Dict's key names its input, unless the recurrent state, the mask or an output has that name."""
    name = _join_path(path)
    is_usable = name and isinstance(path[0], str) and name not in reserved_names
    return name if is_usable else _join_path(("observation", *path))
