"""The held-out runs of a study's recommended configuration, as input to a comparison of studies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tune.study.analysis.confirmation import Confirmation, build_sample, get_confirmations
from tune.study.analysis.intervals import Sample
from tune.study.model.history import History
from tune.study.model.normalization import ReturnScale
from tune.study.model.run_record import RunRecord
from tune.study.model.study_spec import StudySpec


@dataclass(frozen=True, eq=False)
class HeldOutRuns:
    """The runs of the recommended side of `check`."""

    history: History
    check: Confirmation

    @property
    def spec(self) -> StudySpec:
        return self.history.spec

    @property
    def trial(self) -> RunRecord:
        return self.history.trials[self.check.recommended]

    @property
    def is_winner(self) -> bool:
        return self.check.recommended == self.check.trial

    @cached_property
    def runs(self) -> list[RunRecord]:
        seeds = self.check.seeds if self.is_winner else self.check.default_seeds
        runs = self.history.get_finished_auxiliary_runs("check", self.check.recommended)
        return sorted((run for run in runs if run.seed in seeds), key=lambda run: run.index)

    @property
    def steps(self) -> int:
        """The run length, which under `--trial-time` differs between the winner and the defaults."""
        return self.runs[0].steps or max(run.last_step for run in self.runs) or self.check.steps

    @cached_property
    def sample(self) -> Sample:
        return build_sample(self.history, self.runs)

    @cached_property
    def signed_scores(self) -> np.ndarray:
        return self.spec.scoring.to_signed_score(1) * np.array(self.sample.scores)

    @property
    def violated_constraints(self) -> list[str]:
        results = self.check.constraints
        return [r.constraint for r in results if not (r.is_met if self.is_winner else r.default_is_met)]

    def get_scores_by_env(self) -> dict[str, list[float]]:
        """Each seed's score in each environment. Of several environments, the raw final returns."""
        task, scoring = self.spec.task, self.spec.scoring
        if not has_scaled_scores(self.spec):
            return {", ".join(env.id for env in task.envs): self.sample.scores}
        evaluations = [details for run in self.history.iterate_runs() for details in run.details]
        scores = {}
        for env, key in zip(task.envs, task.return_keys, strict=True):
            worst = min((details[key] for details in evaluations), key=scoring.to_signed_score)
            scores[env.id] = [worst if run.failed else run.details[-1][key] for run in self.runs]
        return scores

    def with_scales(self, scales: dict[str, ReturnScale]) -> HeldOutRuns:
        """A copy whose curves are normalized by `scales`, which are keyed by environment id."""
        task, history = self.spec.task, History(self.spec)
        keyed = [(key, scales[env.id]) for env, key in zip(task.envs, task.return_keys, strict=True)]
        for run in self.history.iterate_runs():
            curve = [
                (step, sum(scale.normalize_return(details[key]) for key, scale in keyed) / len(keyed))
                for (step, _), details in zip(run.curve, run.details, strict=False)
            ]
            history.add_run(run.model_copy(update={"curve": curve}))
        return HeldOutRuns(history, self.check)


def has_scaled_scores(spec: StudySpec) -> bool:
    """Whether scores are returns that each study normalizes by its own defaults."""
    return len(spec.task.envs) > 1 and spec.options.score in ("final", "auc")


def list_held_out_runs(history: History) -> list[HeldOutRuns]:
    """One item for each checked run length with two or more seeds, the longest last."""
    candidates = (HeldOutRuns(history, check) for check in get_confirmations(history))
    return [each for each in candidates if len(each.runs) > 1]


def choose_common_length(studies: Sequence[Sequence[HeldOutRuns]]) -> list[HeldOutRuns]:
    """Each study's runs at the longest length that all have, or else at its own longest."""
    by_steps = [{each.steps: each for each in study} for study in studies]
    common = set(by_steps[0]).intersection(*by_steps)
    return [study[max(common or study)] for study in by_steps]
