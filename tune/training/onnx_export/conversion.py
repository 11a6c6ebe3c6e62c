"""Converts a JAX function of batches into an ONNX model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from jax.extend.core import Literal
from onnx import helper

from tune.errors import InputError
from tune.training.onnx_export import arrays, elementwise
from tune.training.onnx_export.graph import Graph, Tensor, Unsupported, get_graph_dtype
from tune.training.onnx_export.tracing import get_type, is_empty, is_symbolic, trace_program

OPSET_VERSION = 18
_TRANSLATIONS = arrays.TRANSLATIONS | elementwise.TRANSLATIONS


def convert_function(
    function: Callable[..., Sequence[Any]], inputs: Mapping[str, tuple[int, ...]], output_names: Sequence[str]
) -> onnx.ModelProto:
    """`inputs` has the name and row shape of each float32 argument. See `trace_program` for `function`.

    Raises:
        InputError: `function` uses a primitive that has no translation.
    """
    program, graph = trace_program(function, list(inputs.values())), Graph(next(iter(inputs)))
    names = dict(zip(program.inputs, inputs, strict=True))

    def read_tensor(atom: Any) -> Tensor:
        dtype = get_graph_dtype(atom.aval.dtype)
        if is_empty(atom):
            name = graph.broadcast(graph.add_constant(0, dtype), (), atom.aval.shape, ())
        elif isinstance(atom, Literal):
            name = graph.add_constant(atom.val, dtype)
        else:
            name = names[atom] if atom in names else graph.add_constant(program.constants[atom], dtype)
        return Tensor(name, atom.aval.shape, atom.aval.dtype)

    for equation in program.equations:
        primitive = equation.primitive
        try:
            if primitive.name not in _TRANSLATIONS:
                raise Unsupported
            results = _TRANSLATIONS[primitive.name](
                graph, *map(read_tensor, equation.invars), **equation.params
            )
            for output in equation.outvars:
                get_graph_dtype(get_type(output).dtype)
        except Unsupported as error:
            detail = f" with {error}" if error.args else ""
            raise InputError(
                f"The policy uses the JAX primitive '{primitive.name}'{detail}, which tune cannot export to "
                "ONNX. Build the network without it, or use tune.load_policy."
            ) from None
        names.update(zip(equation.outvars, results if primitive.multiple_results else [results], strict=True))

    outputs = dict(zip(output_names, map(read_tensor, program.outputs), strict=True))
    nodes = [*graph.nodes, *(helper.make_node("Identity", [x.name], [name]) for name, x in outputs.items())]
    nodes, used_names = _drop_unused_nodes(nodes, output_names)
    body = helper.make_graph(
        nodes,
        "policy",
        [_describe_value(name, read_tensor(atom)) for name, atom in zip(inputs, program.inputs, strict=True)],
        [_describe_value(name, tensor) for name, tensor in outputs.items()],
        [constant for constant in graph.initializers if constant.name in used_names],
    )
    opsets = [helper.make_opsetid("", OPSET_VERSION)]
    model = helper.make_model_gen_version(body, opset_imports=opsets, producer_name="rl-tune")
    onnx.checker.check_model(model, full_check=True)
    return model


def _drop_unused_nodes(
    nodes: list[onnx.NodeProto], outputs: Sequence[str]
) -> tuple[list[onnx.NodeProto], set[str]]:
    used_names, kept = set(outputs), []
    for node in reversed(nodes):
        if node.output[0] in used_names:
            used_names.update(node.input)
            kept.append(node)
    return kept[::-1], used_names


def _describe_value(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    shape = [str(size) if is_symbolic(size) else int(size) for size in tensor.shape]
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(get_graph_dtype(tensor.dtype)))
    return helper.make_tensor_value_info(name, element_type, shape)
