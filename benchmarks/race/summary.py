"""Aggregates the stored results. A selected configuration counts once all its retrainings have finished."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

import store
from races import Race
from scipy.stats import sem
from store import Record

LABELS = {"tune": "tune", "tune-poor": "tune from poor defaults", "zoo": "RL Zoo on SBX"}


@dataclass(frozen=True)
class BudgetResult:
    """One side of a race at one budget. A budget of 0 is its untuned defaults."""

    budget: int
    returns: list[list[float]]
    """For each study, on each held-out seed."""
    core_minutes: float = 0
    trials: float = 0

    @property
    def mean(self) -> float:
        return fmean(map(fmean, self.returns))

    @property
    def error(self) -> float:
        """The standard error between studies, or between runs if every study selected one configuration."""
        one_pick = all(runs == self.returns[0] for runs in self.returns)
        return float(sem(self.returns[0] if one_pick else [fmean(runs) for runs in self.returns]))


def read_held_out_returns(race: Race, side: str, config: Record | None) -> list[float]:
    runs = store.read(store.get_retraining_path(race, side, config)).get("runs", {})
    return [run["return"] for run in runs.values()] if len(runs) == race.retrainings else []


def load_results(race: Race, side: str) -> dict[int, BudgetResult]:
    """By budget, from the smallest."""
    results = {}
    if returns := read_held_out_returns(race, side, None):
        results[0] = BudgetResult(0, [returns])
    by_budget: dict[int, list[Record]] = defaultdict(list)
    for pick in store.picks(race, side):
        if returns := read_held_out_returns(race, side, pick["config"]):
            by_budget[pick["budget"]].append(pick | {"returns": returns})
    for budget, picks in sorted(by_budget.items()):
        results[budget] = BudgetResult(
            budget,
            [pick["returns"] for pick in picks],
            fmean(pick["cpu_seconds"] for pick in picks) / 60,
            fmean(pick["trials"] for pick in picks),
        )
    return results


def get_verdict(race: Race) -> str:
    """The target: on a tenth of the Zoo's CPU, our mean is at least the Zoo's less its standard error."""
    ours, zoo = (
        load_results(race, "tune").get(race.tune_seconds),
        load_results(race, "zoo").get(race.zoo_seconds),
    )
    if not (ours and zoo) or min(len(ours.returns), len(zoo.returns)) < len(race.study_seeds):
        return "unfinished"
    within_budget = ours.core_minutes * 60 <= race.tune_seconds
    return "met" if within_budget and ours.mean >= zoo.mean - zoo.error else "missed"
