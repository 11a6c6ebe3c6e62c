"""The interface of a training loop."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Protocol

from tune.spec.parsing.references import load_reference
from tune.training.core import runtime
from tune.training.core.run_spec import RunSpec, StaticConfig, TracedParams
from tune.training.evaluators.results import EpisodeResults
from tune.training.learners.base import Policy, TrainState


class Loop(Protocol):
    """Trains and evaluates one run."""

    static_config: StaticConfig
    traced_params: TracedParams
    train_state: TrainState
    step: int
    metrics: dict[str, Any]
    """The diagnostics of the latest update."""

    def advance(self, until: int) -> None:
        """Trains until `step` is at least `until`."""

    @property
    def evaluate(self) -> Callable[[Policy, int], EpisodeResults]:
        """A function of (policy, step). Its episode seeds depend on the step."""

    def snapshot(self) -> Any:
        """Returns the tree of arrays from which `restore` resumes training."""

    def restore(self, snapshot: Any, step: int) -> None:
        """Resumes from `snapshot`, which was taken at `step`."""


def start_loop(run: RunSpec, cleanup: ExitStack) -> Loop:
    """Creates the loop that the configuration's `LOOP` names. `cleanup` closes its environments."""
    runtime.configure_jax()
    return load_reference(run.config.LOOP)(run, cleanup)
