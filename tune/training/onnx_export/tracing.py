"""Traces a function of one row into a flat list of primitives over a batch of any size."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Literal, Var, jaxprs_in_params

(BATCH,) = jax.export.symbolic_shape("batch")
MAX_UNROLLED_STEPS = 1024
_CALL_PRIMITIVES = ("jit", "call", "closed_call", "remat2", "custom_jvp_call", "custom_vjp_call")


class Program(NamedTuple):
    """The equations that depend on the inputs or the batch size, and the value of every other variable."""

    inputs: Sequence[Var]
    outputs: Sequence[Var | Literal]
    equations: Sequence[JaxprEqn]
    constants: dict[Var, np.ndarray]


def is_symbolic(size: Any) -> bool:
    """Whether the axis length `size` depends on the batch size."""
    return jax.export.is_symbolic_dim(size)


def trace_program(function: Callable[..., Sequence[Any]], row_shapes: Sequence[tuple[int, ...]]) -> Program:
    """Traces `function`, which maps float32 batches to a list of batches and treats each row separately.

    It sees batches of one row under `vmap`, since Python's `len` rejects a symbolic batch size.
    """

    def apply_to_row(*rows: jax.Array) -> list[jax.Array]:
        return [output[0] for output in function(*(row[None] for row in rows))]

    arguments = [jax.ShapeDtypeStruct((BATCH, *shape), np.float32) for shape in row_shapes]
    nested = jax.make_jaxpr(jax.vmap(apply_to_row))(*arguments)
    flat = jax.make_jaxpr(partial(_inline_jaxpr, nested))(*arguments)
    variables, dynamic, static = set(flat.invars), [], []
    for equation in _drop_unused(flat.eqns, flat.outvars):
        has_batch_axis = any(
            is_symbolic(size) for output in equation.outvars for size in get_type(output).shape
        )
        if has_batch_axis or variables.intersection(_list_variables(equation.invars)):
            variables.update(equation.outvars)
            dynamic.append(equation)
        else:
            static.append(equation)
    used = _list_variables([*flat.outvars, *(atom for equation in dynamic for atom in equation.invars)])
    constants = _fold_constants(flat, static, [variable for variable in used if variable not in variables])
    return Program(flat.invars, flat.outvars, dynamic, constants)


def _list_variables(atoms: Sequence[Any]) -> list[Var]:
    """Omits literals and empty arrays, whose values need no computation."""
    return [atom for atom in atoms if not isinstance(atom, Literal) and not is_empty(atom)]


def get_type(atom: Any) -> Any:
    """The shape and dtype of a variable or a literal."""
    return atom.aval


def is_empty(atom: Any) -> bool:
    """Whether the array has an axis of length 0."""
    return any(not is_symbolic(size) and size == 0 for size in atom.aval.shape)


def _drop_unused(equations: Sequence[JaxprEqn], outputs: Sequence[Any]) -> list[JaxprEqn]:
    used, kept = set(_list_variables(outputs)), []
    for equation in reversed(equations):
        if used.intersection(equation.outvars):
            used.update(_list_variables(equation.invars))
            kept.append(equation)
    return kept[::-1]


def _fold_constants(jaxpr: Any, equations: Sequence[JaxprEqn], needed: list[Var]) -> dict[Var, np.ndarray]:
    """Evaluates `equations` in one compiled call. They include any use of a fixed random key."""

    def evaluate(*consts: Any) -> list[Any]:
        return _run_equations(equations, dict(zip(jaxpr.constvars, consts, strict=True)), needed)

    values = (jax.jit(evaluate) if equations else evaluate)(*jaxpr.consts)
    # A key that is an operand of the graph has no NumPy value. The primitive that uses it is refused.
    pairs = zip(needed, values, strict=True)
    return {k: np.asarray(v) for k, v in pairs if not jnp.issubdtype(get_type(k).dtype, jax.dtypes.prng_key)}


def _inline_jaxpr(jaxpr: Any, *arguments: Any) -> list[Any]:
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*jaxpr.consts, *arguments], strict=True))
    return _run_equations(jaxpr.eqns, values, jaxpr.outvars)


def _run_equations(
    equations: Sequence[JaxprEqn], values: dict[Var, Any], outputs: Sequence[Any]
) -> list[Any]:
    """Binds each primitive again, with calls inlined, scans unrolled and conditionals as selections."""

    def read_value(atom: Any) -> Any:
        if isinstance(atom, Literal):
            return atom.val
        return values[atom] if atom in values else jnp.zeros(atom.aval.shape, atom.aval.dtype)  # Empty.

    for equation in equations:
        primitive, params, arguments = (
            equation.primitive,
            equation.params,
            [*map(read_value, equation.invars)],
        )
        if primitive.name in _CALL_PRIMITIVES:
            results = _inline_jaxpr(next(jaxprs_in_params(params)), *arguments)
        elif primitive.name == "scan" and 0 < params["length"] <= MAX_UNROLLED_STEPS:
            results = _unroll_scan(equation, arguments)
        elif primitive.name == "cond":
            branches = [_inline_jaxpr(branch, *arguments[1:]) for branch in params["branches"]]
            results = [lax.select_n(arguments[0], *cases) for cases in zip(*branches, strict=True)]
        else:
            result = primitive.bind(*arguments, **primitive.get_bind_params(params))
            results = result if primitive.multiple_results else [result]
        values.update(zip(equation.outvars, results, strict=True))
    return [*map(read_value, outputs)]


def _unroll_scan(equation: JaxprEqn, arguments: list[Any]) -> list[Any]:
    """The operands are constants, carries, then sequences. A sequence has one more axis than in the body."""
    body, direction = equation.params["jaxpr"], -1 if equation.params["reverse"] else 1

    def count_unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))

    end, carry_count = (
        count_unstacked(equation.invars, body.invars),
        count_unstacked(equation.outvars, body.outvars),
    )
    constants, carry, steps = arguments[: end - carry_count], arguments[end - carry_count : end], []
    for index in range(equation.params["length"])[::direction]:
        rows = [lax.index_in_dim(sequence, index, keepdims=False) for sequence in arguments[end:]]
        results = _inline_jaxpr(body, *constants, *carry, *rows)
        carry = results[:carry_count]
        steps.append(results[carry_count:])
    return [*carry, *(lax.stack(rows, 0) for rows in zip(*steps[::direction], strict=True))]
