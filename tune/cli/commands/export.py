from pathlib import Path

import click

from tune.cli import options, overwriting
from tune.errors import InputError
from tune.spec.output_paths import check_replaceable, check_suffix
from tune.spec.save_options import EXPORT_SUFFIXES, POLICY_SUFFIX

_FORMAT_NAMES = [*EXPORT_SUFFIXES, "onnx"]
_FORMATS_BY_SUFFIX = {".json": "json", ".csv": "csv", ".onnx": "onnx", ".sh": "sh"}
_FORMAT = click.Choice(_FORMAT_NAMES)


@click.command(short_help="Write the recommended configuration, or a policy as ONNX.", cls=options.Command)
@click.argument("study", metavar="STUDY_OR_POLICY")
@click.option("--trial", type=int, metavar="N", help="Export this trial instead of the recommended one.")
@click.option("--format", "format_name", type=_FORMAT, help="[default: from the output's suffix, or yaml]")
@click.option("-o", "--output", type=options.FILE, help="[default: standard output]")
@options.overwrite
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def export(
    study: str,
    trial: int | None,
    format_name: str | None,
    output: Path | None,
    overwrite: bool,
    storage: str | None,
    algorithm: str | None,
    as_json: bool,
) -> None:
    """Write the recommended configuration: for `tune train`, for RL Zoo (sb3), or every trial (csv).

    The format onnx writes a policy file, or the best policy that a study's final check saved.
    """
    from tune.spec.parsing.files import is_stream
    from tune.study.export.formats import render_export
    from tune.study.storage.repository import read_history

    if as_json and format_name not in (None, "json"):
        raise InputError(f"--json cannot be combined with --format {format_name}.")
    suffix = output.suffix.lower() if output else ""
    is_default_format = not (as_json or format_name or output)
    format_name = "json" if as_json else format_name or _FORMATS_BY_SUFFIX.get(suffix, "yaml")
    if format_name == "onnx":
        from tune.cli.policy_export import export_policy

        return export_policy(study, trial, output, overwrite, storage, algorithm)
    if algorithm:
        raise InputError(f"--algorithm {algorithm} would have no effect: it applies only to --format onnx.")
    if study.endswith(POLICY_SUFFIX) and Path(study).is_file():
        raise InputError(f"{study} is a policy, which exports only to ONNX. Add -o policy.onnx.")
    if format_name == "csv" and trial is not None:
        raise InputError(f"--trial {trial} would have no effect: CSV contains every trial.")
    if format_name == "sb3" and output and suffix not in (".yml", ".yaml"):
        raise InputError(f"-o {output}: RL Zoo reads only files that end in .yml or .yaml.")
    directory = output.parent if output and not is_stream(output) else Path()
    owner = overwriting.identify_study(storage, study, directory)
    if output:
        check_replaceable(output, owner, overwrite)
        yaml_suffixes = () if format_name == "csv" else (".yaml", ".yml")  # JSON is valid YAML.
        remedy = f"The formats are {', '.join(_FORMAT_NAMES)}."
        check_suffix(output, format_name, (EXPORT_SUFFIXES[format_name], *yaml_suffixes), remedy)
    history = read_history(storage, study)
    format_name = "sh" if is_default_format and history.spec.task.script else format_name
    content = render_export(history, format_name, trial, directory)
    if output:
        overwriting.write_output(output, content, owner)
    else:
        click.echo(content.encode(), nl=False)
