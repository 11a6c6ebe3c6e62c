"""The result of the final check, from held-out seeds that had no part in selecting the winner."""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from tune.spec.constraints import Constraint
from tune.study.analysis.intervals import Sample, compute_difference_interval, compute_mean_interval
from tune.study.analysis.sequential import SequentialTest
from tune.study.model.feasibility import (
    MIN_HELD_OUT_RUNS,
    average_metric,
    compute_violation,
    get_final_evaluations,
)
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord, Status
from tune.study.model.study_spec import StudySpec
from tune.study.search.scheduler import ConfirmationSpec

UNCOMPARED_SEEDS = 5
"""The default seeds of a check in which there is nothing to compare: no defaults, or they won."""

type Verdict = Literal["better", "unclear", "worse"]


@dataclass(frozen=True)
class ConstraintResult:
    """One `--require` constraint, measured on the final policies of the held-out seeds."""

    constraint: str
    mean: float | None
    """The winner's mean of the metric, or `None` if none of its runs reported it."""
    is_met: bool
    default_mean: float | None
    default_is_met: bool


@dataclass(frozen=True)
class Confirmation:
    """The comparison of the search's winner with the defaults on held-out seeds, at one run length.

    Example:
        >>> check = tune.load("ddpg-Pendulum").confirmation
        >>> check.verdict, check.mean - check.default_mean
    """

    trial: int
    """The winner of the search."""
    steps: int
    """The run length to which these figures apply."""
    mean: float
    """The winner's mean score."""
    low: float | None
    """The lower bound of the 95% confidence interval of `mean`. One seed gives none."""
    high: float | None
    """Its upper bound."""
    default_mean: float | None
    """The defaults' mean score, or `None` if the study has no defaults."""
    difference_low: float | None
    """The lower bound of the difference."""
    difference_high: float | None
    """The confidence interval of `mean - default_mean`. Its level allows for repeated looks."""
    verdict: Verdict | None
    """`better`, `unclear` or `worse`; `None` if the study has no defaults."""
    seeds_needed: int | None
    """After `unclear` with the winner ahead: the total seeds per side that would probably settle it."""
    recommended: int
    """The trial that `tune export` writes, given all the study's checks."""
    defaults_won: bool
    """Whether the defaults won the search."""
    seeds: list[int]
    """The winner's held-out seeds."""
    scores: list[float | None]
    """The winner's score on each seed, or `None` for a run that diverged or crashed."""
    statuses: list[Status]
    """The status of each of the winner's runs."""
    default_seeds: list[int]
    """The defaults' held-out seeds."""
    default_scores: list[float | None]
    """The defaults' score on each seed."""
    default_statuses: list[Status]
    """The status of each of the defaults' runs."""
    returns: dict[str, float]
    """With several environments, whose scores are normalized: the winner's mean raw return in each."""
    default_returns: dict[str, float]
    """The same for the defaults."""
    failed_seeds: int
    """Runs that diverged or crashed. Each counts as the worst evaluation in the study."""
    constraints: list[ConstraintResult]
    """The result for each `--require`. The verdict compares scores only."""


def get_confirmation_runs(history: History, trial: RunRecord | None, steps: int | None) -> list[RunRecord]:
    runs = history.get_finished_auxiliary_runs("check", trial.trial) if trial else []
    return sorted((run for run in runs if run.steps == steps), key=lambda run: run.index)


def get_confirmations(history: History) -> list[Confirmation]:
    """The current winner's checks, one for each run length, the longest last."""
    checks = _summarize_checks(history)
    run = _choose_recommendation(history, checks)
    # While more seeds are due, one seed on a side can decide the recommendation, but is not reported.
    min_seed_count = 1 if history.spec.options.confirm_seeds in (0, 1) else 2
    return [
        replace(check, recommended=run.trial)
        for check in checks
        if run and min(map(len, filter(None, (check.seeds, check.default_seeds)))) >= min_seed_count
    ]


def _group_check_runs(history: History) -> list[list[list[RunRecord]]]:
    """For each length of run: the finished held-out runs of the winner, and those of the defaults."""
    sides = winner, _ = history.get_winner(), history.get_baseline()
    runs = history.get_finished_auxiliary_runs("check", winner.trial) if winner else []
    lengths = {run.steps for run in runs}
    return [[get_confirmation_runs(history, side, steps) for side in sides] for steps in lengths]


def _summarize_checks(history: History) -> list[Confirmation]:
    checks = [
        _summarize_check(history, runs, default_runs)
        for runs, default_runs in _group_check_runs(history)
        if (default_runs or not history.get_baseline()) and not _have_all_failed([*runs, *default_runs])
    ]
    return sorted(checks, key=lambda check: check.steps)


def _have_all_failed(runs: list[RunRecord]) -> bool:
    return all(run.failed for run in runs)


def has_unusable_check(history: History) -> bool:
    """True if, at some length, every held-out run diverged or crashed."""
    return any(_have_all_failed([*runs, *default_runs]) for runs, default_runs in _group_check_runs(history))


def get_longest_confirmation(history: History) -> Confirmation | None:
    """The check that gives the study's verdict."""
    return next(reversed(get_confirmations(history)), None)


def build_sample(history: History, runs: list[RunRecord]) -> Sample:
    """The scores of held-out `runs`. A failed run counts as the worst evaluation in the study."""
    scoring = history.spec.scoring
    return Sample([[history.get_worst_score()] if run.failed else scoring.get_tail(run) for run in runs])


def get_interim_checks(history: History, check: Confirmation) -> list[Confirmation]:
    """`check` as it stood at each number of seeds per side, from two up to all of its seeds."""
    sides = next(sides for sides in _group_check_runs(history) if sides[0][0].seed == check.seeds[0])
    counts = range(2, max(map(len, sides)) + 1)
    return [_summarize_check(history, sides[0][:count], sides[1][:count]) for count in counts]


def _build_test(history: History, runs: list[RunRecord], default_runs: list[RunRecord]) -> SequentialTest:
    scoring = history.spec.scoring
    sample, default_sample = build_sample(history, runs), build_sample(history, default_runs)
    checked_trials = {run.trial for run in history.auxiliary_runs.values() if run.purpose == "check"}
    earlier_winners = checked_trials - {run.trial for run in (*runs, *default_runs)}
    return SequentialTest(sample, default_sample, scoring.to_signed_score(1), len(earlier_winners))


def get_seed_targets(history: History, check: ConfirmationSpec, worker_count: int) -> tuple[int, int]:
    """The held-out runs that the winner and the defaults need, given those that have finished.

    Until the sequential test is decided, the side with fewer runs gets one more for each idle worker.
    """
    if check.seeds is not None:
        return check.seeds, check.seeds
    sides = winner, baseline = history.get_winner(), history.get_baseline()
    max_seeds = history.get_max_confirm_seeds()
    if winner is None or baseline is None or baseline is winner:
        return (min(UNCOMPARED_SEEDS, max_seeds),) * 2
    runs, default_runs = (get_confirmation_runs(history, side, check.steps) for side in sides)
    started = [
        run.trial
        for run in history.auxiliary_runs.values()
        if run.purpose == "check" and run.steps == check.steps
    ]
    targets = [started.count(winner.trial), started.count(baseline.trial)]
    min_seeds = MIN_HELD_OUT_RUNS if history.spec.constraints else 2
    has_min_seeds = min(len(runs), len(default_runs)) >= min_seeds
    if not (has_min_seeds and _build_test(history, runs, default_runs).is_decided(max_seeds)):
        while sum(targets) < len(runs) + len(default_runs) + worker_count and min(targets) < max_seeds:
            targets[targets[1] < targets[0]] += 1
    return targets[0], targets[1]


def _summarize_check(history: History, runs: list[RunRecord], default_runs: list[RunRecord]) -> Confirmation:
    baseline, scoring, trial = history.get_baseline(), history.spec.scoring, runs[0].trial
    test = _build_test(history, runs, default_runs)
    sample, default_sample = test.winner, test.defaults
    defaults_won = baseline is not None and baseline.trial == trial
    low, high = compute_mean_interval(sample) if len(runs) > 1 else (None, None)
    difference = seeds_needed = None
    verdict: Verdict | None = "unclear" if baseline else None
    if baseline and not defaults_won and min(len(runs), len(default_runs)) > 1:
        is_single_look = history.spec.search_version == 1
        difference = (
            compute_difference_interval(sample, default_sample) if is_single_look else test.compute_interval()
        )
        worst_gain, best_gain = sorted(map(scoring.to_signed_score, difference))
        verdict = "better" if worst_gain > 0 else "worse" if best_gain < 0 else "unclear"
        seeds_needed = test.estimate_seeds_needed() if verdict == "unclear" else None
    return Confirmation(
        trial=trial,
        steps=runs[0].steps or max(run.last_step for run in runs) or history.get_full_steps(),
        mean=sample.mean,
        low=low,
        high=high,
        default_mean=default_sample.mean if baseline else None,
        difference_low=difference[0] if difference else None,
        difference_high=difference[1] if difference else None,
        verdict=verdict,
        seeds_needed=seeds_needed,
        recommended=trial,
        defaults_won=defaults_won,
        seeds=[run.seed for run in runs],
        scores=_get_measured_scores(sample, runs),
        statuses=[run.status for run in runs],
        default_seeds=[run.seed for run in default_runs],
        default_scores=_get_measured_scores(default_sample, default_runs),
        default_statuses=[run.status for run in default_runs],
        returns=_average_raw_returns(history, runs),
        default_returns=_average_raw_returns(history, default_runs),
        failed_seeds=len({run.key for run in (*runs, *default_runs) if run.failed}),
        constraints=[_measure_constraint(each, runs, default_runs) for each in history.spec.constraints],
    )


def _measure_constraint(
    constraint: Constraint, runs: list[RunRecord], default_runs: list[RunRecord]
) -> ConstraintResult:
    mean, default = (average_metric(constraint, get_final_evaluations(side)) for side in (runs, default_runs))
    return ConstraintResult(
        str(constraint), mean, constraint.is_met(mean), default, constraint.is_met(default)
    )


def _get_measured_scores(sample: Sample, runs: list[RunRecord]) -> list[float | None]:
    return [None if run.failed else score for score, run in zip(sample.scores, runs, strict=True)]


def _average_raw_returns(history: History, runs: list[RunRecord]) -> dict[str, float]:
    final_details = get_final_evaluations(runs)
    task = history.spec.task
    if not final_details or len(task.envs) < 2:
        return {}
    return {
        env.id: fmean(details[key] for details in final_details)
        for env, key in zip(task.envs, task.return_keys, strict=True)
    }


def get_recommended_trial(history: History) -> RunRecord | None:
    """The winner if all its held-out evidence favors it, or if it has none. Otherwise the defaults."""
    return _choose_recommendation(history, _summarize_checks(history))


def _choose_recommendation(history: History, checks: list[Confirmation]) -> RunRecord | None:
    winner, baseline = history.get_winner(), history.get_baseline()
    if winner is None or baseline is None:
        return winner
    # An export has the study's length, so a check at another length cannot excuse a violation.
    if (is_feasible := history.is_feasible(winner)) != history.is_feasible(baseline):
        return winner if is_feasible else baseline
    has_failed_throughout = any(_have_all_failed(runs) for runs, _ in _group_check_runs(history))
    is_favored = all(
        _favors_winner(check, history.spec) or any(_overrules(other, check) for other in checks)
        for check in checks
    )
    return winner if is_favored and not has_failed_throughout else baseline


def _favors_winner(check: Confirmation, spec: StudySpec) -> bool:
    """It is nearer to the constraints; or else `better`, or ahead on average and fails no more often."""
    assert check.default_mean is not None
    scoring, results = spec.scoring, list(zip(spec.constraints, check.constraints, strict=True))
    violation = sum(constraint.compute_violation(result.mean) for constraint, result in results)
    default_violation = sum(
        constraint.compute_violation(result.default_mean) for constraint, result in results
    )
    if violation != default_violation:
        return violation < default_violation
    failure_rate, default_failure_rate = (
        scores.count(None) / len(scores) for scores in (check.scores, check.default_scores)
    )
    is_ahead = scoring.to_signed_score(check.mean) > scoring.to_signed_score(check.default_mean)
    return check.verdict == "better" or (is_ahead and failure_rate <= default_failure_rate)


def _overrules(other: Confirmation, check: Confirmation) -> bool:
    """A slow learner can lose a short check and win a long one, but not on less evidence."""
    is_stronger = other.steps > check.steps and len(other.seeds) >= len(check.seeds)
    return is_stronger and other.verdict == "better" and all(each.is_met for each in other.constraints)


def find_best_policy(history: History, trial: RunRecord | None = None) -> str | None:
    """The best policy that the final check saved for `trial` or the recommended one, constraints first."""
    trial, scoring = trial or get_recommended_trial(history), history.spec.scoring
    runs = history.get_finished_auxiliary_runs("check", trial.trial) if trial else []
    scores = {
        run.policies[0]: (
            -compute_violation(history.spec.constraints, get_final_evaluations([run])),
            scoring.to_signed_score(scoring.compute_final_score(run)),
        )
        for run in runs
        if run.policies
    }
    return max(scores, key=scores.__getitem__, default=None)
