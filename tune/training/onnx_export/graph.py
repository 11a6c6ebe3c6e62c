"""A builder of ONNX nodes whose shapes may depend on the batch size.

Every integer tensor is int64, which ONNX runtimes support in the most operators.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from tune.training.onnx_export.tracing import BATCH, is_symbolic

type Shape = Sequence[Any]


class Unsupported(Exception):
    """A primitive, or one of its parameters, has no translation. The message names the parameter."""


class Tensor(NamedTuple):
    """A value of the graph, with the shape and dtype that it has in JAX."""

    name: str
    shape: tuple[Any, ...]
    dtype: Any


def get_graph_dtype(dtype: Any) -> np.dtype:
    """Returns the dtype that represents the JAX `dtype` in the graph."""
    if str(dtype) in ("float32", "bool"):
        return np.dtype(dtype)
    if str(dtype) in ("int8", "int16", "int32", "uint8", "uint16", "uint32"):
        return np.dtype(np.int64)
    raise Unsupported(f"dtype={dtype}")


class Graph:
    """Each method adds nodes or constants, and returns the name of the result."""

    def __init__(self, first_input: str) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        self._first_input, self._indices = first_input, count()
        self._cached_names: dict[object, str] = {}

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        key = operator, inputs, repr(attributes)
        if key not in self._cached_names:
            name = self._cached_names[key] = f"/{operator}:{next(self._indices)}"
            self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return self._cached_names[key]

    def add_constant(self, value: Any, dtype: Any = np.int64) -> str:
        array = np.asarray(value, dtype)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._cached_names:
            name = self._cached_names[key] = f"/constant:{next(self._indices)}"
            self.initializers.append(numpy_helper.from_array(array, name))
        return self._cached_names[key]

    def add_shape(self, shape: Shape) -> str:
        """A vector of sizes, each an integer or a multiple of the batch size."""
        if not any(map(is_symbolic, shape)):
            return self.add_constant(shape)
        factors = [size // BATCH if is_symbolic(size) else 0 for size in shape]
        offsets = [size - factor * BATCH for size, factor in zip(shape, factors, strict=True)]
        if any(map(is_symbolic, [*factors, *offsets])):
            raise Unsupported(f"shape={shape}")
        scaled = self.add_node(
            "Mul", self.add_node("Shape", self._first_input, end=1), self.add_constant(factors)
        )
        return self.add_node("Add", scaled, self.add_constant(offsets))

    def cast(self, name: str, dtype: Any) -> str:
        return self.add_node("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, name: str, shape: Shape) -> str:
        if sum(map(is_symbolic, shape)) == 1:
            shape = [-1 if is_symbolic(size) else size for size in shape]
        return self.add_node("Reshape", name, self.add_shape(shape))

    def transpose(self, name: str, permutation: Sequence[int]) -> str:
        axes = [int(axis) for axis in permutation]
        return name if axes == sorted(axes) else self.add_node("Transpose", name, perm=axes)

    def broadcast(self, name: str, shape: Shape, target: Shape, axes: Sequence[int]) -> str:
        """Makes the axes of `name`, which has `shape`, the `axes` of an array of shape `target`."""
        sizes = dict(zip(map(int, axes), shape, strict=True))
        aligned = [sizes.get(axis, 1) for axis in range(len(target))]
        name = name if len(shape) == len(target) else self.reshape(name, aligned)
        return name if aligned == list(target) else self.add_node("Expand", name, self.add_shape(target))

    def add_iota(self, shape: Shape, axis: int) -> str:
        """An array of `shape` that contains each element's index along `axis`."""
        limit = self.reshape(self.add_shape([shape[axis]]), ())
        indices = self.add_node("Range", self.add_constant(0), limit, self.add_constant(1))
        return self.broadcast(indices, [shape[axis]], shape, [axis])

    def slice(self, name: str, starts: Shape, ends: Shape, axes: Sequence[int], steps: Sequence[int]) -> str:
        return self.add_node("Slice", name, *map(self.add_shape, (starts, ends, axes, steps)))

    def select(self, condition: str, if_true: str, if_false: str, dtype: Any) -> str:
        if dtype != np.bool_:
            return self.add_node("Where", condition, if_true, if_false)
        return self.cast(
            self.add_node("Where", condition, *(self.cast(x, np.int64) for x in (if_true, if_false))), bool
        )
