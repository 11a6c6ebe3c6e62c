"""Calls a user's training function, and validates what it yields or returns."""

import inspect
import reprlib
from collections.abc import Callable, Generator, Iterator, Mapping
from copy import deepcopy
from typing import Any, SupportsFloat

from tune.workers.protocol import EvaluationResult

type UserFunction = Callable[..., Any]
"""`train(params, seed)`, which yields `(step, score)` or `(step, score, details)`, or returns a score."""
type EvaluationStream = Generator[EvaluationResult]


def takes_steps(function: UserFunction) -> bool:
    return "steps" in inspect.signature(function).parameters


def run_user_function(
    function: UserFunction, config: Mapping[str, Any], seed: int, steps: int | None
) -> EvaluationStream:
    step_argument = {"steps": steps} if steps and takes_steps(function) else {}
    # A copy, since `params.pop("lr")` is common and must not alter the record.
    evaluations = function(deepcopy(dict(config)), seed, **step_argument)
    if isinstance(evaluations, SupportsFloat) and not getattr(evaluations, "ndim", 0):
        evaluations = iter([(steps or 1, evaluations)])
    if not isinstance(evaluations, Iterator):
        raise TypeError(
            f"the algorithm must yield (step, score) or return a score, "
            f"but returned {reprlib.repr(evaluations)}"
        )
    previous = -1
    try:
        for evaluation in evaluations:
            result = _parse_evaluation(evaluation, previous)
            yield result
            previous = result[0]
            if steps and previous >= steps and not step_argument:
                return
    finally:
        if isinstance(evaluations, Generator):
            evaluations.close()


def _parse_evaluation(evaluation: Any, previous: int) -> EvaluationResult:
    match evaluation:
        case (step, score):
            details: Mapping[str, Any] = {}
        case (step, score, Mapping() as details):
            pass
        case _:
            raise TypeError(f"the algorithm must yield (step, score), but yielded {reprlib.repr(evaluation)}")
    if not previous < int(step) < 2**31:
        raise ValueError(f"steps must rise, from 0 to under 2**31, but step {step} was yielded")
    return int(step), float(score), {str(name): float(value) for name, value in details.items()}
