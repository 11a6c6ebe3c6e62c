"""Runs a user's Optuna sampler or pruner on an in-memory Optuna study that mirrors the history."""

from typing import Any

import optuna
from optuna.trial import TrialState

from tune.study.model.history import History
from tune.study.model.optuna_adapter import Distributions, suppress_optuna_logging
from tune.study.model.run_record import RunRecord


class _UpdatableStorage(optuna.storages.InMemoryStorage):
    """A paused trial appears as pruned, and may complete later."""

    def check_trial_is_updatable(self, trial_id: int, trial_state: TrialState) -> None:
        pass


class _UnstoppableStudy(optuna.Study):
    """An exhaustive sampler calls `stop`, which raises outside `optimize`. tune's budget ends the search."""

    def stop(self) -> None:
        pass


class _StudyMirror:
    """Has the study's direction, steps and raw scores. Its one storage numbers trials by their ids."""

    def __init__(self, history: History, **objects: Any) -> None:
        self._history, self._storage = history, _UpdatableStorage()
        self.distributions = Distributions(history.spec.space)
        direction = optuna.study.StudyDirection[history.spec.options.direction.upper()]
        with suppress_optuna_logging():
            self._storage.create_new_study([direction], history.spec.name)
        self.study = _UnstoppableStudy(history.spec.name, self._storage, **objects)
        self.trial_ids: dict[int, int] = {}
        self.asked: set[int] = set()
        """The ids of the trials that the sampler proposed, which it is told about once."""
        self._versions: dict[int, tuple[str, int]] = {}

    def synchronize(self) -> list[RunRecord]:
        """Copies the history's changes. Returns the trials that were new to the mirror."""
        new_runs = [run for number, run in self._history.trials.items() if number not in self.trial_ids]
        for run in new_runs:
            fields = self.distributions.to_trial_fields(self._history.spec.find_point(run.params) or {})
            template = optuna.trial.create_trial(state=TrialState.RUNNING, **fields)
            self.trial_ids[run.trial] = self._storage.create_new_trial(0, template)
        for number, run in self._history.trials.items():
            if self._versions.get(number) != (version := (run.status, run.last_step)):
                self._versions[number] = version
                self._update_trial(self.trial_ids[number], run)
        return new_runs

    def _update_trial(self, trial_id: int, run: RunRecord) -> None:
        history = self._history
        # Samplers ignore a failed trial, and rank a pruned one without scores last.
        if not run.failed:
            for (step, _), score in zip(run.curve, history.spec.scoring.get_series(run), strict=True):
                self._storage.set_trial_intermediate_value(trial_id, step, score)
        if run.is_active:
            return
        is_complete = run.score is not None and history.is_feasible(run)
        state = TrialState.COMPLETE if is_complete else TrialState.PRUNED
        state = TrialState.FAIL if run.status == "crashed" else state
        values = [run.score] if is_complete and run.score is not None else None
        if trial_id in self.asked:
            self.asked.remove(trial_id)
            self.study.sampler.after_trial(self.study, self._storage.get_trial(trial_id), state, values)
        self._storage.set_trial_state_values(trial_id, state, values)

    def get_trial(self, number: int) -> optuna.trial.FrozenTrial:
        return self._storage.get_trial(self.trial_ids[number])


class OptunaSampler:
    """Calls `sampler` as `Study.optimize` would."""

    def __init__(self, history: History, sampler: optuna.samplers.BaseSampler) -> None:
        self._history, self._mirror = history, _StudyMirror(history, sampler=sampler)
        self._earlier_points: list[dict[str, Any] | None] = []

    def __call__(self, number: int) -> dict[str, Any]:
        mirror, spec = self._mirror, self._history.spec
        new_runs = mirror.synchronize()
        self._earlier_points += [spec.find_point(run.params) for run in new_runs if run.origin == "sampled"]
        while True:
            trial = mirror.study.ask()
            point = mirror.distributions.suggest(trial)
            if point not in self._earlier_points:
                mirror.trial_ids[number] = trial.number
                mirror.asked.add(trial.number)
                return point
            # A seeded sampler restarts its sequence in a process that resumes or joins the study.
            self._earlier_points.remove(point)
            mirror.study.tell(trial, state=TrialState.FAIL)


class OptunaPruner:
    """Calls `pruner` as `Trial.should_prune` would."""

    def __init__(self, history: History, pruner: optuna.pruners.BasePruner) -> None:
        self._pruner, self._mirror = pruner, _StudyMirror(history, pruner=pruner)

    def get_prune_reason(self, run: RunRecord) -> str | None:
        self._mirror.synchronize()
        if self._pruner.prune(self._mirror.study, self._mirror.get_trial(run.trial)):
            return f"At step {run.last_step:,}, {type(self._pruner).__name__} pruned it"
        return None
