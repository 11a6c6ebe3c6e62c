"""Translations of the primitives that rearrange, index, multiply, convolve and pool arrays."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
from jax import lax

from tune.training.onnx_export.graph import Graph, Tensor, Unsupported, get_graph_dtype
from tune.training.onnx_export.tracing import is_symbolic

_BEFORE_START = -(2**62)
"""The end of a reversed slice that includes the first element."""


def _reshape(graph: Graph, x: Tensor, *, new_sizes: Any, dimensions: Any, **_: Any) -> str:
    return graph.reshape(graph.transpose(x.name, dimensions or ()), new_sizes)


def _broadcast(graph: Graph, x: Tensor, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> str:
    return graph.broadcast(x.name, x.shape, shape, broadcast_dimensions)


def _slice(graph: Graph, x: Tensor, *, start_indices: Any, limit_indices: Any, strides: Any) -> str:
    ranges = zip(
        start_indices, limit_indices, range(len(x.shape)), strides or [1] * len(x.shape), strict=True
    )
    partial_ranges = [each for each in ranges if (each[0], each[1], each[3]) != (0, x.shape[each[2]], 1)]
    return graph.slice(x.name, *zip(*partial_ranges, strict=True)) if partial_ranges else x.name


def _slice_dynamically(graph: Graph, x: Tensor, *starts: Tensor, slice_sizes: Any) -> str:
    vector = graph.add_node("Concat", *(graph.reshape(start.name, [1]) for start in starts), axis=0)
    limits = graph.add_shape([size - length for size, length in zip(x.shape, slice_sizes, strict=True)])
    vector = graph.add_node("Min", graph.add_node("Max", vector, graph.add_constant(0)), limits)
    return graph.add_node(
        "Slice", x.name, vector, graph.add_node("Add", vector, graph.add_shape(slice_sizes))
    )


def _split(graph: Graph, x: Tensor, *, sizes: Any, axis: int) -> list[str]:
    ranges = pairwise(accumulate(sizes, initial=0))
    return [graph.slice(x.name, [start], [end], [axis], [1]) for start, end in ranges]


def _concatenate(graph: Graph, *parts: Tensor, dimension: int) -> str:
    return graph.add_node(
        "Concat", *(part.name for part in parts if 0 not in part.shape), axis=int(dimension)
    )


def _stack(graph: Graph, *parts: Tensor, axis: int) -> str:
    return _stack_names(graph, [part.name for part in parts], int(axis))


def _stack_names(graph: Graph, names: Sequence[str], axis: int) -> str:
    expanded = [graph.add_node("Unsqueeze", name, graph.add_constant([axis])) for name in names]
    return graph.add_node("Concat", *expanded, axis=axis)


def _unstack(graph: Graph, x: Tensor, *, axis: int) -> list[str]:
    return [
        graph.add_node("Gather", x.name, graph.add_constant(i), axis=int(axis)) for i in range(x.shape[axis])
    ]


def _reverse(graph: Graph, x: Tensor, *, dimensions: Any) -> str:
    count = len(dimensions)
    return graph.slice(x.name, [-1] * count, [_BEFORE_START] * count, dimensions, [-1] * count)


def _pad(graph: Graph, x: Tensor, value: Tensor, *, padding_config: Any) -> str:
    before, after, interior = zip(*padding_config, strict=True)
    if any(interior):
        raise Unsupported(f"padding_config={padding_config}")
    return graph.add_node("Pad", x.name, graph.add_constant([*before, *after]), value.name)


def _gather(
    graph: Graph, x: Tensor, indices: Tensor, *, dimension_numbers: Any, slice_sizes: Any, **params: Any
) -> str:
    """Computes every output element's coordinates in `x`."""
    numbers = dimension_numbers
    removed_axes = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    sliced_axes = [axis for axis in range(len(x.shape)) if axis not in removed_axes]
    index_shape, rank = indices.shape[:-1], len(indices.shape) - 1 + len(sliced_axes)
    index_axes = [axis for axis in range(rank) if axis not in numbers.offset_dims]
    sizes = dict(zip(index_axes, index_shape, strict=True))
    sizes |= {int(k): slice_sizes[axis] for k, axis in zip(numbers.offset_dims, sliced_axes, strict=True)}
    shape = [sizes[axis] for axis in range(rank)]

    terms: list[list[str]] = [[] for _ in x.shape]
    for axis, output_axis in zip(sliced_axes, numbers.offset_dims, strict=True):
        terms[axis].append(graph.add_iota(shape, int(output_axis)))
    for axis, index_axis in zip(
        numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True
    ):
        terms[axis].append(graph.add_iota(shape, index_axes[index_axis]))
    in_bounds = []
    for position, axis in enumerate(numbers.start_index_map):
        start = graph.add_node("Gather", indices.name, graph.add_constant(position), axis=-1)
        start = graph.broadcast(start, index_shape, shape, index_axes)
        limit = graph.reshape(graph.add_shape([x.shape[axis] - slice_sizes[axis]]), ())
        terms[axis].append(graph.add_node("Min", graph.add_node("Max", start, graph.add_constant(0)), limit))
        in_bounds.append(graph.add_node("Equal", start, terms[axis][-1]))
    zeros = graph.broadcast(graph.add_constant(0), (), shape, ())
    coordinates = [reduce(partial(graph.add_node, "Add"), each or [zeros]) for each in terms]
    result = graph.add_node("GatherND", x.name, _stack_names(graph, coordinates, rank))
    if params["mode"] != lax.GatherScatterMode.FILL_OR_DROP or not in_bounds:
        return result
    fill_value = graph.add_constant(params["fill_value"], get_graph_dtype(x.dtype))
    return graph.select(reduce(partial(graph.add_node, "And"), in_bounds), result, fill_value, x.dtype)


def _multiply_matrices(graph: Graph, x: Tensor, y: Tensor, *, dimension_numbers: Any, **_: Any) -> str:
    (x_summed, y_summed), (x_batch, y_batch) = dimension_numbers
    x_free = [axis for axis in range(len(x.shape)) if axis not in (*x_summed, *x_batch)]
    y_free = [axis for axis in range(len(y.shape)) if axis not in (*y_summed, *y_batch)]

    def to_matrices(operand: Tensor, batch: Any, rows: Any, columns: Any) -> str:
        shape = [prod(operand.shape[axis] for axis in axes) for axes in (*zip(batch), rows, columns)]
        return graph.reshape(graph.transpose(operand.name, [*batch, *rows, *columns]), shape)

    operands = to_matrices(x, x_batch, x_free, x_summed), to_matrices(y, y_batch, y_summed, y_free)
    shape = [*(x.shape[axis] for axis in (*x_batch, *x_free)), *(y.shape[axis] for axis in y_free)]
    return graph.reshape(graph.add_node("MatMul", *operands), shape)


def _convolve(graph: Graph, x: Tensor, kernel: Tensor, *, dimension_numbers: Any, **params: Any) -> str:
    before, after = np.transpose(params["padding"]).tolist()
    if set(params["lhs_dilation"]) != {1} or min(*before, *after) < 0:
        raise Unsupported(f"lhs_dilation={params['lhs_dilation']} and padding={params['padding']}")
    if params["batch_group_count"] != 1 or any(map(is_symbolic, kernel.shape)):
        raise Unsupported("a kernel that depends on the observation")
    result = graph.add_node(
        "Conv",
        graph.transpose(x.name, dimension_numbers.lhs_spec),
        graph.transpose(kernel.name, dimension_numbers.rhs_spec),
        strides=list(map(int, params["window_strides"])),
        dilations=list(map(int, params["rhs_dilation"])),
        pads=before + after,
        group=int(params["feature_group_count"]),
    )
    return graph.transpose(result, np.argsort(dimension_numbers.out_spec).tolist())


def _pool(operator: str, identity: float, graph: Graph, x: Tensor, *, padding: Any, **params: Any) -> str:
    """Combines shifted slices along one axis at a time, which fits any layout of the axes."""
    if set(params["base_dilation"]) != {1} or x.dtype != np.float32:
        raise Unsupported(f"base_dilation={params['base_dilation']} and dtype={x.dtype}")
    pads = graph.add_constant(np.transpose(padding).ravel())
    result = graph.add_node("Pad", x.name, pads, graph.add_constant(identity, np.float32))
    windows = zip(
        params["window_dimensions"], params["window_strides"], params["window_dilation"], strict=True
    )
    for axis, (window, stride, dilation) in enumerate(windows):
        if (window, stride) != (1, 1):
            span = x.shape[axis] + sum(padding[axis]) - (window - 1) * dilation
            starts = range(0, window * dilation, dilation)
            shifted = [graph.slice(result, [start], [start + span], [axis], [stride]) for start in starts]
            result = graph.add_node(operator, *shifted)
    return result


TRANSLATIONS: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "conv_general_dilated": _convolve,
    "dot_general": _multiply_matrices,
    "dynamic_slice": _slice_dynamically,
    "gather": _gather,
    "iota": lambda g, dtype, shape, dimension, **_: g.cast(
        g.add_iota(shape, dimension), get_graph_dtype(dtype)
    ),
    "pad": _pad,
    "reduce_window_max": partial(_pool, "Max", -np.inf),
    "reduce_window_min": partial(_pool, "Min", np.inf),
    "reduce_window_sum": partial(_pool, "Sum", 0.0),
    "reshape": _reshape,
    "rev": _reverse,
    "slice": _slice,
    "split": _split,
    "squeeze": lambda g, x, dimensions: g.add_node("Squeeze", x.name, g.add_constant(dimensions)),
    "stack": _stack,
    "tile": lambda g, x, reps: g.add_node("Tile", x.name, g.add_shape(reps)),
    "transpose": lambda g, x, permutation: g.transpose(x.name, permutation),
    "unstack": _unstack,
}
"""As in `elementwise`. A primitive with several results returns a list of names."""
