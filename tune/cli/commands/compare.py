from dataclasses import asdict
from pathlib import Path

import click

from tune.cli import options, overwriting
from tune.cli.figure_files import FigureFiles, add_figure_options
from tune.cli.output import print_json
from tune.errors import InputError
from tune.spec.output_paths import check_replaceable


@click.command(cls=options.Command)
@click.argument("studies", nargs=-1, required=True, metavar="STUDY STUDY...")
@click.option("--by-task", is_flag=True, help="Rank each task's studies, and aggregate the algorithms.")
@click.option("-o", "--output", type=options.FILE, help="Also write a report (.html) or tables (.csv, .tex).")
@add_figure_options
@options.overwrite
@options.as_json
def compare(
    studies: tuple[str, ...],
    by_task: bool,
    output: Path | None,
    directory: Path | None,
    figure_format: str | None,
    overwrite: bool,
    storage: str | None,
    as_json: bool,
) -> None:
    """Rank studies by their recommended configurations."""
    from tune.display.comparison import print_comparisons
    from tune.display.text import make_console
    from tune.study.analysis import comparison
    from tune.study.storage.repository import read_histories

    figure_files, histories = (
        FigureFiles(directory, figure_format, overwrite),
        read_histories(storage, studies),
    )
    runs = comparison.load_held_out_runs(histories)
    if by_task:
        results = comparison.compare_by_task(comparison.group_by_task(runs))
    else:
        results = comparison.ComparisonSet([comparison.compare_studies(runs)], None)
    if output or directory:
        from tune.dashboard import report
        from tune.dashboard.snapshot import Snapshot

        page, subject = report.build_shared_comparison(list(map(Snapshot, histories))), repr(sorted(studies))
        with figure_files.write_afterwards(page.get_figures(), storage, subject):
            if output:
                if (format_name := output.suffix.lower()[1:]) not in report.COMPARISON_FORMATS:
                    raise InputError(f"-o must end in .html, .csv or .tex, got {output}.")
                owner = overwriting.identify_study(storage, subject, output.parent)
                check_replaceable(output, owner, overwrite)
                overwriting.write_output(output, report.render_comparison_file(page, format_name), owner)
    if as_json:
        print_json(asdict(results if by_task else results.comparisons[0]))
    else:
        print_comparisons(make_console(), results)
