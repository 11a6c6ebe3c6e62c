"""Averages scores at irregular steps into evaluations at steps that all runs share."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tune.spec.schedule import EVALUATION_COUNT, get_evaluation_steps
from tune.workers.protocol import EvaluationResult

FINAL_FRACTION = 0.1
"""The part of a run of unknown length whose scores make its last evaluation."""
MAX_STEP = 2**31 - 1
_MAX_BUCKETS = 2048


class Sample(NamedTuple):
    step: int
    values: dict[str, float]
    """The `score`, and any diagnostics."""
    weight: int = 1
    """The number of samples of which `values` are the means."""


@dataclass
class _Window:
    last_step: int = 0
    sums: dict[str, float] = field(default_factory=dict)
    weights: dict[str, int] = field(default_factory=dict)

    def add_sample(self, sample: Sample) -> None:
        self.last_step = sample.step
        for name, value in sample.values.items():
            self.sums[name] = self.sums.get(name, 0.0) + value * sample.weight
            self.weights[name] = self.weights.get(name, 0) + sample.weight

    def to_sample(self) -> Sample:
        means = {name: total / self.weights[name] for name, total in self.sums.items()}
        return Sample(self.last_step, means, self.weights["score"])

    def to_evaluation(self, step: int) -> EvaluationResult:
        means = self.to_sample().values
        return step, means.pop("score"), means


class _SampleSummary:
    """All samples of a run in bounded memory: neighbors are merged as the run grows."""

    def __init__(self) -> None:
        self._width, self._buckets = 1, dict[int, _Window]()

    def add_sample(self, sample: Sample) -> None:
        if (index := -(-sample.step // self._width)) not in self._buckets:
            self._buckets[index] = _Window()
        self._buckets[index].add_sample(sample)
        if len(self._buckets) > _MAX_BUCKETS:
            samples, self._buckets = self.list_samples(), {}
            self._width = -(-2 * sample.step // _MAX_BUCKETS)
            for each in samples:
                self.add_sample(each)

    def list_samples(self) -> list[Sample]:
        return [bucket.to_sample() for bucket in self._buckets.values()]


class _Diverged(Exception):
    """The argument is the step of a score that is not finite."""


def _validate_samples(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Makes steps monotonic. NaN is skipped before the first score, where it is the mean of no episodes."""
    step, has_score, has_nan = 0, False, False
    for sample in samples:
        step, score = max(step, sample.step), sample.values["score"]
        if step > MAX_STEP:
            raise ValueError(f"step must be under 2**31, got {step}")
        if math.isfinite(score):
            has_score = True
            yield sample if step == sample.step else sample._replace(step=step)
        elif has_score:
            raise _Diverged(step)
        else:
            has_nan = True
    if has_nan and not has_score:
        raise _Diverged(step)


def aggregate_samples(
    samples: Iterable[Sample],
    steps: int | None = None,
    *,
    count: int = EVALUATION_COUNT,
    expected_steps: int | None = None,
    stops_itself: bool = False,
    has_steps: bool = True,
) -> Iterator[EvaluationResult]:
    """Yields the mean of the samples in each interval of a run, at the interval's last step.

    Args:
        samples: The scores in the order of their steps.
        steps: The length of the run, if it was given.
        count: The number of intervals.
        expected_steps: Without `steps`, an earlier run's length. With neither, `samples` are read to the end
            before the first evaluation.
        stops_itself: The program was told `steps`. Otherwise reading ends there.
        has_steps: False if the steps of `samples` merely count them.
    """
    samples = _validate_samples(samples)
    try:
        if not steps:
            yield from _aggregate_unknown_length(samples, expected_steps, count)
            return
        if stops_itself and not has_steps:
            counted = _summarize_samples(samples)
            samples = (each._replace(step=each.step * steps // counted[-1].step) for each in counted)
        if stops_itself:
            samples = (each if each.step <= steps else each._replace(step=steps) for each in samples)
        windows = _split_windows(
            samples, iter(get_evaluation_steps(steps, count)), steps if stops_itself else None
        )
        yield from (window.to_evaluation(end) for end, window, _ in windows)
    except _Diverged as error:
        yield error.args[0], math.nan, {}


def _summarize_samples(samples: Iterable[Sample]) -> list[Sample]:
    summary = _SampleSummary()
    for sample in samples:
        summary.add_sample(sample)
    return summary.list_samples()


def _aggregate_unknown_length(
    samples: Iterable[Sample], length: int | None, count: int
) -> Iterator[EvaluationResult]:
    """The last evaluation covers the run's own end, so a verdict does not depend on `length`."""
    if not length:
        samples = _summarize_samples(samples)
        length = _round_up(max((sample.step for sample in samples), default=0))
    summary = _SampleSummary()

    def record_sample(sample: Sample) -> Sample:
        summary.add_sample(sample)
        return sample

    for end, window, is_last in _split_windows(
        map(record_sample, samples), _extend_schedule(length, count), None
    ):
        if is_last:
            start, window = (1 - FINAL_FRACTION) * window.last_step, _Window()
            *earlier, last = summary.list_samples()
            for sample in (*(each for each in earlier if each.step > start), last):
                window.add_sample(sample)
        yield window.to_evaluation(end)


def _round_up(step: int) -> int:
    """Rounds to two significant digits, since a run's last episode ends shortly before its last step."""
    unit = 10 ** max(0, len(str(step)) - 2)
    return min(MAX_STEP, max(1, -(-step // unit) * unit))


def _extend_schedule(length: int, count: int) -> Iterator[int]:
    yield from get_evaluation_steps(length, count)
    while length < MAX_STEP:
        yield (length := min(MAX_STEP, length + math.ceil(FINAL_FRACTION * length)))


def _split_windows(
    samples: Iterable[Sample], ends: Iterator[int], open_end: int | None
) -> Iterator[tuple[int, _Window, bool]]:
    """Yields the end of each interval that has samples, its window, and whether `samples` ended in it.

    The interval that ends at `open_end` stays open until `samples` end.
    """
    end, window = next(ends), _Window()
    previous_step, repeats_steps, has_yielded = None, False, False
    for sample in samples:
        while sample.step > end:
            if window.sums:
                yield end, window, False
                window, has_yielded = _Window(), True
            if (next_end := next(ends, None)) is None:
                if not has_yielded:  # The first score came after the last step.
                    window.add_sample(sample)
                    yield end, window, True
                return
            end = next_end
        window.add_sample(sample)
        repeats_steps |= sample.step == previous_step
        # A program with one score per step need not train to its next score before this one is reported.
        if sample.step == end != open_end and previous_step is not None and not repeats_steps:
            yield end, window, False
            if (next_end := next(ends, None)) is None:
                return
            end, window, has_yielded = next_end, _Window(), True
        previous_step = sample.step
    if window.sums:
        yield end, window, True


def align_evaluations(runs: Sequence[Iterator[EvaluationResult]]) -> Iterator[list[EvaluationResult]]:
    """Like `zip`, for seeds with gaps: a run with no evaluation at a step gives its next or its last."""
    current = [next(run) for run in runs]
    unfinished = set(range(len(runs)))
    while unfinished:
        step = min(current[index][0] for index in unfinished)
        yield [(step, score, details) for _, score, details in current]
        for index in [index for index in sorted(unfinished) if current[index][0] == step]:
            if evaluation := next(runs[index], None):
                current[index] = evaluation
            else:
                unfinished.remove(index)
