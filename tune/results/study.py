"""The result of a study."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import optuna

from tune.results.dataframe import build_dataframe
from tune.study.analysis.confirmation import Confirmation, get_longest_confirmation, get_recommended_trial
from tune.study.analysis.summary import build_document
from tune.study.export.config import build_export, choose_trial
from tune.study.model.history import History
from tune.study.storage.repository import StudyRepository

if TYPE_CHECKING:
    import pandas


class Result:
    """A snapshot of a study, returned by `run`, `confirm` and `load`.

    Example:
        >>> result = tune.load("ddpg-Pendulum")
        >>> result.best_params, result.confirmation.verdict
    """

    def __init__(self, repository: StudyRepository) -> None:
        self._repository = repository
        self.history: History = repository.history
        """The record of every run, including its curve and diagnostics."""
        best = get_recommended_trial(self.history)
        self.name: str = self.history.spec.name
        """The study's name."""
        self.best_trial: int | None = best.trial if best else None
        """The number of the recommended trial, or `None` if no trial is complete."""
        self.best_params: dict[str, Any] | None = (
            self.history.spec.resolve_params(best.params)[1] if best else None
        )
        """The recommended configuration's searched and fixed values."""
        self.best_algorithm: str | None = self.history.get_algorithm(best) if best else None
        """The algorithm of the recommended configuration."""
        self.confirmation: Confirmation | None = get_longest_confirmation(self.history)
        """The final check at the longest run length, or `None` if there is none."""

    @cached_property
    def study(self) -> optuna.Study:
        """The underlying Optuna study."""
        return self._repository.load_optuna_study()

    def export(self, trial: int | None = None) -> dict[str, Any]:
        """Returns the configuration that `tune export` writes.

        Args:
            trial: A trial number. The default is the recommended trial.

        Raises:
            InputError: `trial` does not exist, or no trial is complete.

        Example:
            >>> tune.load("ddpg-Pendulum").export()["config"]
        """
        return build_export(self.history, choose_trial(self.history, trial))

    def summary(self) -> dict[str, Any]:
        """Returns the document that `tune show --json` prints.

        Example:
            >>> tune.load("ddpg-Pendulum").summary()["trials_finished"]
        """
        return build_document(self.history)

    def to_dataframe(self) -> pandas.DataFrame:
        """Returns one row for each run, held-out runs included. It needs the `pandas` extra.

        The columns are `purpose` (`trial`, `finalist`, `scale`, or `check` for a held-out run), `trial`,
        `algorithm`, `seed`, `status`, `score`, `steps`, `last_step`, `seconds`, `cpu_seconds`, `origin`,
        `reason`, `recommended` and `curve`, then `params_NAME` for each hyperparameter.

        Example:
            >>> runs = tune.load("ddpg-Pendulum").to_dataframe()
            >>> runs[runs.purpose == "check"].groupby("trial").score.mean()
        """
        return build_dataframe(self.history)

    def _repr_html_(self) -> str:
        from tune.results.notebook import render_study

        return render_study(self.history)

    def __repr__(self) -> str:
        verdict = self.confirmation and self.confirmation.verdict
        return f"Result({self.name!r}, best_params={self.best_params}, verdict={verdict!r})"
