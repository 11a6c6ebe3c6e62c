"""Prints a study's result: the winner, the verdict, the recommendation and the next commands."""

import os
import shlex
from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.table import Table

from tune.display.labels import MetricLabels
from tune.display.precision import make_distinct_formatter
from tune.display.scripts import warn_of_missing_seed
from tune.display.text import build_table, format_score, format_value, pluralize_count, print_line
from tune.spec.options import DEFAULT_STORAGE
from tune.spec.parsing.units import format_duration
from tune.study.analysis.confirmation import (
    Confirmation,
    find_best_policy,
    get_confirmations,
    get_recommended_trial,
)
from tune.study.analysis.effects import Effect
from tune.study.analysis.insights import Insights
from tune.study.analysis.sequential import MAX_SEEDS_NEEDED
from tune.study.model.feasibility import average_metric
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord
from tune.study.model.study_spec import StudySpec
from tune.study.storage.database import Storage
from tune.study.storage.policy_paths import locate_policy

NORMALIZATION_NOTE = "Scores are scaled: 0 is the defaults' level, and 1 about their learning curve's height."
_REJECTION = "The held-out evidence does not favor the winner."
_VERDICT_STYLES = {"better": "bold green", "unclear": "bold yellow", "worse": "bold red", None: "bold"}


def print_study_result(console: Console, history: History) -> None:
    spec, winner = history.spec, history.get_winner()
    counts = Counter(run.status for run in history.get_searched_trials())
    count_text = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    print_line(console, f"\n{spec.name}: {spec.task.title}, {count_text or 'no trials yet'}", "bold")
    if winner is None:
        print_line(console, "No trial has completed, so there is no best configuration yet.")
        return
    suffix = " (the defaults)" if winner is history.get_baseline() else ""
    prefix = "error " if spec.measure == "error" and len(spec.task.envs) == 1 else ""
    score = (
        f"{prefix}{format_score(history.compute_pooled_score(winner))} "
        f"in the search{format_direction_note(spec)}"
    )
    print_line(console, f"Winner: trial {winner.trial}{suffix}, {score}\n")
    console.print(_build_best_values_table(history, winner))
    if len(spec.task.envs) > 1 and not spec.scoring.detail_name:
        print_line(console, f"\n{NORMALIZATION_NOTE}")
    checks = get_confirmations(history)
    for check in checks:
        _print_confirmation(console, check, spec, winner.steps, decides=check is checks[-1])
    warn_of_missing_seed(console, spec)
    if warning := format_infeasibility(history):
        print_line(console, f"\n{warning}", "bold red")
    if get_recommended_trial(history) is not winner:
        print_line(console, f"\nRecommended: the defaults (trial 0). {_REJECTION}", "bold")
    elif checks:
        print_line(console, f"\nRecommended: trial {winner.trial}{suffix}.", "bold")
    else:
        caveat = "Not checked on held-out seeds. The score above is biased by selection."
        print_line(console, f"\nRecommended: trial {winner.trial}{suffix}, unconfirmed. {caveat}", "bold")


def format_infeasibility(history: History) -> str | None:
    """Says so if the recommended trial violates a constraint, with the values that it reaches."""
    if (trial := get_recommended_trial(history)) is None:
        return None
    constraints, evaluations = history.spec.constraints, history.get_constraint_evaluations(trial)
    values = [average_metric(each, evaluations) for each in constraints]
    missed = [
        f"{format_score(value)} for {constraint}"
        for constraint, value in zip(constraints, values, strict=True)
        if not constraint.is_met(value)
    ]
    if not missed:
        return None
    return f"No configuration met the constraints. The nearest is trial {trial.trial}: {', '.join(missed)}."


def format_direction_note(spec: StudySpec) -> str:
    return " (lower is better)" if spec.scoring.lower_is_better else ""


def _build_best_values_table(history: History, winner: RunRecord) -> Table:
    spec, params = history.spec.resolve_params(winner.params)
    defaults, names = spec.defaults or {}, history.spec.task.algorithms
    rows = [("algorithm", spec.task.algorithm, names[0], " | ".join(names))] if names else []
    if spec.options.trial_time:
        steps = (format_value(run and run.steps) for run in (winner, history.get_baseline()))
        rows.append(
            ("steps", next(steps), next(steps), f"as fit in {format_duration(spec.options.trial_time)}")
        )
    rows += [
        (
            name,
            format_value(value),
            format_value(defaults[name]) if name in defaults else "-",
            str(spec.space.searched.get(name, "fixed")),
        )
        for name, value in params.items()
    ]
    return build_table(("name", "winner", "default", "searched"), rows)


def _print_confirmation(
    console: Console, check: Confirmation, spec: StudySpec, winner_steps: int | None, decides: bool
) -> None:
    labels = MetricLabels.from_study_spec(spec)
    final = f"final {labels.evaluation if labels.adapts else 'score'}"
    names = {"final": final, "auc": "area under the curve", "success": "success rate"}
    measure = names.get(spec.options.score, spec.options.score)
    length = labels.format_steps(check.steps)
    if spec.options.trial_time and check.steps == winner_steps:
        length = f"{format_duration(spec.options.trial_time)} of CPU (the winner's {length})"
    print_line(console, f"\nMean {measure} on held-out seeds, at {length}{format_direction_note(spec)}:")
    interval = (
        "" if check.low is None else f", 95% interval {format_score(check.low)} to {format_score(check.high)}"
    )
    print_line(
        console,
        f"  winner    {format_score(check.mean)} ({pluralize_count(len(check.scores), 'seed')}{interval})",
    )
    if check.default_mean is not None:
        seeds = "the same runs" if check.defaults_won else pluralize_count(len(check.default_scores), "seed")
        print_line(console, f"  defaults  {format_score(check.default_mean)} ({seeds})")
    for env, value in check.returns.items():
        default_value = format_score(check.default_returns.get(env))
        print_line(
            console, f"  {env}: {labels.measure} {format_score(value)}, against the defaults' {default_value}"
        )
    for result in check.constraints:
        line = f"  {result.constraint}: winner {_format_constraint_mean(result.mean, result.is_met)}"
        if check.default_mean is not None:
            line += f", defaults {_format_constraint_mean(result.default_mean, result.default_is_met)}"
        print_line(console, line)
    sides = {"winner": check.statuses} | ({} if check.defaults_won else {"defaults": check.default_statuses})
    for side, statuses in sides.items():
        for status, count in Counter(status for status in statuses if status != "complete").items():
            line = f"  {side}: {count} of {pluralize_count(len(statuses), 'run')} {status}"
            print_line(console, f"{line}; each counts as the study's worst evaluation.", "yellow")
    print_line(console, format_verdict(check, decides), _VERDICT_STYLES[check.verdict])
    if outlook := format_outlook(check, spec.scoring.lower_is_better):
        print_line(console, outlook)


def _format_constraint_mean(mean: float | None, is_met: bool) -> str:
    return f"{format_score(mean)} ({'met' if is_met else 'violated'})"


def format_verdict(check: Confirmation, decides: bool = True) -> str:
    """With `decides`, it also names the recommendation, which follows from all the study's checks."""
    if check.verdict is None:
        return "No verdict: there are no defaults to compare with."
    if check.defaults_won:
        return "Verdict: unclear. The defaults won the search."
    advice = " Keep the defaults." if decides and check.recommended != check.trial else ""
    if advice and not all(each.is_met for each in check.constraints):
        advice = f" The winner violates a constraint.{advice}"
    elif advice and check.verdict == "better":
        advice = f" A check at another length outweighs this one.{advice}"
    elif not advice and not all(each.default_is_met for each in check.constraints):
        advice = " This compares scores only, and the defaults violate a constraint."
    if check.difference_low is None:
        return f"Verdict: unclear. One seed gives no interval.{advice}"
    meaning = {
        "better": "The winner beats the defaults",
        "unclear": "These seeds cannot tell the winner from the defaults",
        "worse": "The defaults beat the winner at this length",
    }[check.verdict]
    interval = f"{format_score(check.difference_low)} to {format_score(check.difference_high)}"
    return f"Verdict: {check.verdict}. {meaning} (confidence interval of the difference: {interval}).{advice}"


def format_outlook(check: Confirmation, lower_is_better: bool) -> str | None:
    """After `unclear`: the gain that is ruled out, and the seeds that would probably settle it."""
    bound = check.difference_low if lower_is_better else check.difference_high
    if check.verdict != "unclear" or bound is None:
        return None
    outlook = f"A gain of more than {format_score(abs(bound))} is ruled out."
    if check.seeds_needed == MAX_SEEDS_NEEDED:
        outlook += f" The observed gain would need {MAX_SEEDS_NEEDED:,} or more seeds per side."
    elif check.seeds_needed:
        added_seeds = check.seeds_needed - len(check.seeds)
        outlook += f" About {check.seeds_needed:,} seeds per side would probably settle it"
        outlook += f": `tune confirm` with --confirm-seeds {added_seeds}."
    return outlook


def format_good_values(effect: Effect) -> str:
    """The range or the choices that are about as good as the best value."""
    values = effect.good_choices or list(dict.fromkeys(effect.good_range or ()))
    return (" to " if effect.good_range else ", ").join(map(make_distinct_formatter(values), values))


def print_insights(console: Console, insights: Insights) -> None:
    print_line(console)
    if insights.importances:
        fractions = (
            f"{name} {fraction:.0%}" for name, fraction in list(insights.importances.items())[:5] if fraction
        )
        print_line(console, f"Most important: {', '.join(fractions)}")
    for effect in insights.effects:
        print_line(console, f"About as good as the best {effect.name}: {format_good_values(effect)}.")
    for edge in insights.edges:
        note = f"{edge.name}={format_value(edge.value)} is at the {edge.side} edge of its range"
        print_line(console, f"{note}; try a wider one with --space and --carry.")
    if ties := insights.ties:
        meaning = (
            f"probably the {ties.limit}; the fastest learner leads"
            if ties.learned
            else "as does every evaluation, so the search could tell nothing apart; try other --steps"
        )
        print_line(console, f"{ties.trials} trials tie at {format_score(ties.score)}, {meaning}.")
    if cheapest := insights.cheapest:
        times = " of CPU against ".join(
            map(format_duration, (cheapest.cpu_seconds, cheapest.winner_cpu_seconds))
        )
        print_line(
            console,
            f"Cheapest that is about as good: trial {cheapest.trial}, "
            f"{format_score(cheapest.score)} in {times}.",
        )
    if insights.capped:
        note = f"{insights.capped:.0%} of the winner's evaluation episodes never ended and were capped"
        print_line(console, f"{note}. A time limit in the environment sets another length.", "yellow")
    compute = insights.compute
    search, check, saved = map(
        format_duration, (compute.search_cpu_seconds, compute.check_cpu_seconds, compute.saved_cpu_seconds)
    )
    spent = f"{search} of CPU on the search ({compute.search_full_runs:.1f} full runs), {check} on the check"
    print_line(console, f"Compute: {spent}; pruning saved about {saved}.")


def format_study_command(command: str, name: str, storage: Storage, *options: str) -> str:
    """A command that can be pasted into a shell."""
    storage_option = [] if storage.file == Path(DEFAULT_STORAGE).resolve() else ["--storage", str(storage)]
    if name.startswith("-"):
        return shlex.join(["tune", command, *options, *storage_option, "--", name])
    return shlex.join(["tune", command, name, *options, *storage_option])


def print_next_commands(console: Console, history: History, storage: Storage) -> None:
    if storage.url is None or history.get_winner() is None:
        return
    name = history.spec.name
    commands = {
        format_study_command("export", name, storage, "-o", "best.yaml"): "the recommended configuration",
        "tune train best.yaml": "train it",
    }
    if history.spec.task.script:
        commands = {
            format_study_command("export", name, storage, "--format", "sh"): "the recommended command line"
        }
    commands |= {
        format_study_command("confirm", name, storage): "more held-out seeds; --steps N for a longer run",
        format_study_command("show", name, storage): "every trial",
        format_study_command(
            "report", name, storage, "-o", "report.html"
        ): "its page; `tune dashboard` serves all",
    }
    if policy := find_best_policy(history):
        commands[shlex.join(["tune", "play", os.path.relpath(locate_policy(storage, name, policy))])] = (
            "its best policy from the final check"
        )
    print_line(console, "\nNext:")
    width = max(map(len, commands))
    for command, purpose in commands.items():
        print_line(console, f"  {command:{width}}  # {purpose}")
