"""Trains one configuration through the same code path as a trial."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tune.errors import InputError
from tune.spec.added_fields import complete_stored_config
from tune.spec.options import Options
from tune.spec.output_paths import (
    check_replaceable,
    check_suffix,
    check_writable,
    record_output,
    translate_write_errors,
)
from tune.spec.parsing.files import prefix_errors
from tune.spec.save_options import POLICY_SUFFIX, SaveOptions
from tune.spec.search_space.space import Layer, get_fixed_values
from tune.spec.study_file import is_config_file
from tune.study.execution.run_updates import record_job_result, record_report
from tune.study.export.config import apply_export_file
from tune.study.model.normalization import ReturnScale
from tune.study.model.run_record import RunRecord, Status
from tune.study.model.scoring import Scoring
from tune.study.model.seeds import get_seed_sequence
from tune.study.planning.placement import Placement, choose_placement
from tune.study.planning.problem import AlgorithmObject, Problem
from tune.study.planning.space_builder import make_fixed_layer
from tune.study.storage.policy_paths import get_single_run_policy_path, list_policy_paths, write_policies
from tune.training.checkpoints.header import read_header
from tune.workers.protocol import Heartbeat, JobResult


@dataclass(frozen=True)
class RunFiles:
    """The files that the user named for one run."""

    output: Path | None = None
    checkpoint: Path | None = None
    from_policy: Path | None = None
    overwrite: bool = False


class SingleRun:
    """One run of `tune train`. The constructor raises `InputError` for invalid `options` or `files`."""

    def __init__(self, options: Options, algorithm_object: AlgorithmObject, files: RunFiles) -> None:
        options, self._scales = apply_export_file(options)
        self.problem = Problem.from_options(options, algorithm_object)
        self.files, task = files, self.problem.task
        if task.is_user_function and (files.output or files.checkpoint or files.from_policy):
            raise InputError(
                f"{task.algorithm} keeps its own networks: omit -o, --checkpoint and --from-policy."
            )
        for path in filter(None, (files.output, files.checkpoint)):
            if path.is_dir():
                raise InputError(f"{path} is a directory. Name a file.")
        if files.from_policy and not files.from_policy.is_file():
            raise InputError(f"from_policy={files.from_policy} is not a file. Name a policy that tune saved.")
        self.record, self._placement = prepare_single_run(options, self.problem, files.checkpoint)
        default_path = get_single_run_policy_path(task, self.record, files.from_policy)
        self._owner = default_path.name
        self._output = None if task.is_user_function else files.output or default_path
        self._check_paths(policy_count=len(task.envs) * options.seeds_per_trial)

    def _check_paths(self, policy_count: int) -> None:
        output, checkpoint = self.files.output, self.files.checkpoint
        if output:
            if is_config_file(output.name):
                raise InputError(f"-o names the policy's file, such as policy{POLICY_SUFFIX}, not {output}.")
            for path in list_policy_paths(output, policy_count):
                check_replaceable(path, self._owner, self.files.overwrite)
            check_suffix(output, "safetensors", (POLICY_SUFFIX,))
        for path in filter(None, (self._output, checkpoint)):
            check_writable(path)
        if self._output and checkpoint and self._output.resolve() == checkpoint.resolve():
            raise InputError(f"-o and --checkpoint are both {self._output}. Use different paths.")
        if checkpoint and checkpoint.is_file():
            _check_checkpoint_file(checkpoint, self.files.overwrite)

    def execute(self, on_report: Callable[[RunRecord], None]) -> None:
        """Trains, updates `record`, and writes the policies. Calls `on_report` after each evaluation."""
        save_options = SaveOptions(True, self.files.checkpoint, self.files.from_policy)
        policies = train_single(self.record, self._placement, self._scales, save_options, on_report)
        if self._output:
            with translate_write_errors(self._output):
                self.record.policies = write_policies(self._output, policies)
                for path in map(Path, self.record.policies):
                    record_output(path, self._owner)


def _check_checkpoint_file(path: Path, overwrite: bool) -> None:
    """Rejects a file that tune did not save, or deletes it if `overwrite` is set."""
    try:
        read_header(path)
    except InputError as error:
        if not overwrite:
            raise InputError(f"{error} Use another --checkpoint, or --overwrite to replace it.") from None
        with translate_write_errors(path):
            path.unlink()


def _read_checkpoint_config(checkpoint: Path | None, problem: Problem) -> dict[str, Any]:
    """Returns the hyperparameters of an existing `checkpoint`, which replace the current defaults."""
    if not (problem.algorithm and checkpoint and checkpoint.exists()):
        return {}
    header = read_header(checkpoint)
    if header.algorithm != problem.algorithm.name:
        return {}  # Resuming refuses the file.
    return complete_stored_config(problem.algorithm.config, header.config)


def prepare_single_run(
    options: Options, problem: Problem, checkpoint: Path | None = None
) -> tuple[RunRecord, Placement]:
    """The run, whose `params` are its complete configuration. `options.space` holds a file's values."""
    if problem.members:
        raise InputError(f"One run trains one algorithm, got {problem.task.algorithm}. Name one of them.")
    if problem.algorithm:
        problem.algorithm.check_dataset(problem.task.dataset is not None)
    from_checkpoint = make_fixed_layer(_read_checkpoint_config(checkpoint, problem), problem)
    from_file: Layer = {}
    if options.space:
        with prefix_errors(options.space.source):
            from_file = make_fixed_layer(options.space.values, problem)
    layers = problem.read_built_in_layer(), from_checkpoint, from_file, make_fixed_layer(options.set, problem)
    config = problem.build_config(get_fixed_values(layers))
    problem.validate_env_arguments(config, options)
    # Only a CPU repeats a trial exactly, so a GPU must be requested explicitly.
    device = options.device if "device" in options.model_fields_set else "cpu"
    single_options = options.model_copy(
        update={"workers": 0 if options.workers == 0 else 1, "device": device}
    )
    placement = choose_placement(single_options, problem, config, trials=1)
    run = RunRecord(purpose="trial", trial=0, params=config, seed=options.seed, steps=problem.task.steps)
    run.device = placement.trainer.device
    return run, placement


def train_single(
    run: RunRecord,
    placement: Placement,
    scales: Sequence[ReturnScale],
    save_options: SaveOptions,
    on_report: Callable[[RunRecord], None],
) -> tuple[bytes, ...]:
    """Returns the serialized policies."""
    options, trainer = placement.options, placement.trainer
    if save_options.checkpoint and len(trainer.task.envs) * options.seeds_per_trial > 1:
        raise InputError("--checkpoint holds one run: one environment and one seed.")
    save_options = replace(save_options, restart_steps=options.restart_steps)
    stop_status: Status | None = None
    seeds = get_seed_sequence(run.seed, options.seeds_per_trial)
    with closing(placement.open_pool()) as pool:
        pool.start(run.key, partial(trainer, run.params, seeds, run.steps, scales, save_options))
        while True:
            for event in pool.wait(1.0):
                if isinstance(event, Heartbeat):
                    continue
                if isinstance(event, JobResult):
                    if event.is_input_error:
                        raise InputError(str(event.error))
                    record_job_result(run, event, stop_status, Scoring())
                    return event.policies
                if record_report(run, event):
                    pool.send_decision(run.key, should_continue=True)
                    on_report(run)
                else:
                    stop_status = "diverged"
                    pool.send_decision(run.key, should_continue=False)
