"""`tune export --format onnx`, from a policy file or a study."""

from contextlib import closing
from pathlib import Path

import click

from tune.cli.overwriting import identify_study
from tune.errors import InputError
from tune.spec.options import Options
from tune.spec.output_paths import check_replaceable, check_suffix, record_output
from tune.spec.save_options import POLICY_SUFFIX
from tune.study.analysis.confirmation import find_best_policy
from tune.study.export.config import choose_trial
from tune.study.storage.database import Storage
from tune.study.storage.policy_paths import locate_policy
from tune.study.storage.repository import StudyRepository


def export_policy(
    source: str,
    trial: int | None,
    output: Path | None,
    overwrite: bool,
    storage: str | None,
    algorithm: str | None,
) -> None:
    """Writes `output` from `source`, which is a policy file if one exists, and otherwise a study's name."""
    if output is None:
        raise InputError("--format onnx is binary, so it needs a file. Add -o policy.onnx.")
    check_suffix(output, "onnx", (".onnx",))
    if Path(source).is_file() or source.endswith(POLICY_SUFFIX):
        if trial is not None:
            raise InputError(f"--trial {trial} would have no effect: {source} is a policy, not a study.")
        policy = Path(source)
        owner = f"onnx of {policy.resolve()}"
    else:
        policy, owner = (
            _find_study_policy(source, trial, storage),
            identify_study(storage, source, output.parent),
        )
    if output.resolve() == policy.resolve():
        raise InputError(f"-o {output} is the policy itself. Name another file.")
    check_replaceable(output, owner, overwrite)

    from tune.training.onnx_export.policy import export_onnx

    export_onnx(policy, output, algorithm)
    record_output(output, owner)
    click.echo(f"Wrote {output} from {policy}", err=True)


def _find_study_policy(name: str, trial: int | None, location: str | None) -> Path:
    with closing(Storage(Options.parse({"storage": location}).storage)) as storage:
        history = StudyRepository.open(storage, name).history
        if history.spec.task.is_user_function:
            raise InputError(f"'{name}' tuned your own code, which keeps its networks, so it has no policy.")
        run = choose_trial(history, trial)
        if path := find_best_policy(history, run):
            return Path(locate_policy(storage, name, path))
    raise InputError(
        f"Trial {run.trial} of '{name}' has no saved policy, since only held-out runs save one. Export it "
        "as YAML, train that file with `tune train`, and export the policy file."
    )
