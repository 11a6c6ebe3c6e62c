"""Incremental reads of a storage while other processes write to it."""

import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from optuna.storages import BaseStorage

from tune.dashboard.snapshot import Snapshot, StudySummary, get_state, memoize_history
from tune.errors import InputError, make_unknown_name_error
from tune.study.analysis.summary import summarize_study
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord
from tune.study.provenance.relocation import relocate_study_spec
from tune.study.storage import incremental
from tune.study.storage.database import DATABASE_ERRORS, get_root_cause
from tune.study.storage.incremental import Revision, TrialCache
from tune.study.storage.optuna_study import convert_optuna_study
from tune.study.storage.read_only import ReadOnlyStorage
from tune.study.storage.schema import decode_study_spec
from tune.study.storage.sqlite import DamagedDatabaseError


class StorageReadError(InputError):
    """The storage is unreadable, for every study."""


@dataclass(frozen=True, eq=False)
class StudyList:
    """Each study's summary with its `state`. `StudyReader` returns the same object until one changes."""

    summaries: list[StudySummary]


@dataclass
class _CachedStudy:
    """One revision of a study, whose summary and snapshot are read on first use."""

    storage: ReadOnlyStorage
    name: str
    revision: Revision
    trials: TrialCache | BaseStorage
    """The cache of finished trials, which later revisions reuse."""

    @cached_property
    def summary(self) -> StudySummary:
        revision = self.revision
        if revision.summary_json is None:
            return summarize_study(self.snapshot.history) | {"state": self.snapshot.state}
        summary = json.loads(revision.summary_json)
        with self.storage.engine.connect() as connection:
            is_unfinished = incremental.has_unfinished_trials(connection, revision)
            auxiliary_runs = incremental.read_auxiliary_runs(connection, revision)
        return summary | {"state": get_state(summary, bool(revision.owners), is_unfinished, auxiliary_runs)}

    @cached_property
    def snapshot(self) -> Snapshot:
        trials = self.trials
        return self._read_study(trials) if isinstance(trials, TrialCache) else self._read_optuna_study(trials)

    def _read_study(self, trials: TrialCache) -> Snapshot:
        with self.storage.engine.connect() as connection:
            trials.refresh(connection)
            auxiliary_runs = incremental.read_auxiliary_runs(connection, self.revision)
        spec = decode_study_spec(json.loads(self.revision.spec_json or ""))
        history = History(relocate_study_spec(spec, self.storage.file))
        for run in (*trials.runs.values(), *auxiliary_runs):
            history.add_run(self._release_orphan(run))
        history, is_unfinished = memoize_history(history), not all(r.finished for r in trials.runs.values())
        state = get_state(summarize_study(history), bool(self.revision.owners), is_unfinished, auxiliary_runs)
        return Snapshot(history, state, dict(trials.times))

    def _release_orphan(self, run: RunRecord) -> RunRecord:
        """A run whose owner has died is reported as waiting."""
        is_orphaned = run.status == "running" and run.owner not in self.revision.owners
        return run.model_copy(update={"status": "waiting"}) if is_orphaned else run

    def _read_optuna_study(self, backend: BaseStorage) -> Snapshot:
        trials = backend.get_all_trials(self.revision.study_id, deepcopy=False)
        directions = backend.get_study_directions(self.revision.study_id)
        history = memoize_history(convert_optuna_study(self.name, directions[0], trials))
        is_running = any(run.is_active for run in history.trials.values())
        times = {trial.number: (trial.datetime_start, trial.datetime_complete) for trial in trials}
        return Snapshot(
            history, get_state(summarize_study(history), is_running, False, []), times, len(directions)
        )


class StudyReader:
    """Thread-safe, read-only access to the storage at `location`."""

    def __init__(self, location: str) -> None:
        self.storage = ReadOnlyStorage(location)
        if self.storage.url is None:
            raise InputError(f"--storage {location} is in memory and has no studies. Give a file or a URL.")
        self._lock = threading.Lock()
        self._studies: dict[str, _CachedStudy] = {}
        self._study_list = StudyList([])

    def read_study_list(self) -> StudyList:
        """All studies, oldest first. It reads no finished trial of a study that has a stored summary."""
        with self._refresh_studies():
            summaries = [study.summary for study in self._studies.values()]
            if summaries != self._study_list.summaries:
                self._study_list = StudyList(summaries)
            return self._study_list

    def read_snapshots(self, names: Iterable[str]) -> dict[str, Snapshot]:
        """The current state of those of the studies `names` that exist."""
        with self._refresh_studies():
            return {name: self._studies[name].snapshot for name in names if name in self._studies}

    def read_snapshot(self, name: str) -> Snapshot:
        """The current state of study `name`. Raises `InputError` if it does not exist."""
        if snapshot := self.read_snapshots([name]).get(name):
            return snapshot
        hint = f"`tune list` shows the studies in {self.storage}."
        raise make_unknown_name_error("study", name, list(self._studies), hint)

    @contextmanager
    def _refresh_studies(self) -> Iterator[None]:
        """Holds the lock, drops what has changed from the cache, and translates database errors."""
        with self._lock:
            try:
                self._studies = {
                    name: self._update_study(name, r) for name, r in self._read_revisions().items()
                }
                yield
            except DamagedDatabaseError as error:
                raise StorageReadError(str(error)) from None
            except (*DATABASE_ERRORS, RuntimeError) as error:
                cause = get_root_cause(error)
                raise StorageReadError(f"Cannot read the storage {self.storage}: {cause}") from None

    def _read_revisions(self) -> dict[str, Revision]:
        if not self.storage.attach():
            return {}
        live_owners = self.storage.locks.list_live_owners()
        with self.storage.engine.connect() as connection:
            return incremental.read_revisions(connection, live_owners)

    def _update_study(self, name: str, revision: Revision) -> _CachedStudy:
        cached = self._studies.get(name)
        if cached and cached.revision == revision:
            return cached
        if cached and cached.revision.identity == revision.identity:
            return _CachedStudy(self.storage, name, revision, cached.trials)
        trials = TrialCache(revision.study_id) if revision.spec_json else self.storage.create_trial_cache()
        return _CachedStudy(self.storage, name, revision, trials)
