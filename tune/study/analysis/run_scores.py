"""The score of one run, as it is shown outside the study."""

from tune.study.model.history import History
from tune.study.model.run_record import RunRecord


def get_run_score(history: History, run: RunRecord) -> float | None:
    """The score that the verdict uses for a held-out run, or the search for another. None if incomplete."""
    if run.purpose == "check" and run.status == "complete":
        return history.spec.scoring.compute_final_score(run)
    return run.score
