from pathlib import Path

import click

from tune.cli import options, overwriting
from tune.cli.figure_files import FigureFiles, add_figure_options
from tune.spec.output_paths import check_replaceable, check_suffix


@click.command(cls=options.Command)
@click.argument("study")
@click.option("-o", "--output", type=options.FILE, help="[default: STUDY.html]")
@add_figure_options
@options.overwrite
def report(
    study: str,
    output: Path | None,
    directory: Path | None,
    figure_format: str | None,
    overwrite: bool,
    storage: str | None,
) -> None:
    """Write a study's page as one self-contained HTML file."""
    from tune.dashboard.reader import StudyReader
    from tune.dashboard.report import build_shared_page, render_report
    from tune.dashboard.views import labels
    from tune.spec.options import DEFAULT_STORAGE
    from tune.study.storage.videos import find_video

    figure_files = FigureFiles(directory, figure_format, overwrite)
    output = output or Path(f"{labels.make_file_stem(study)}.html")
    owner = overwriting.identify_study(storage, study, output.parent)
    check_replaceable(output, owner, overwrite)
    check_suffix(output, "HTML", (".html", ".htm"), "--figures writes PDF, SVG or PNG figures.")
    reader = StudyReader(storage or DEFAULT_STORAGE)
    snapshot = reader.read_snapshot(study)
    page = build_shared_page(snapshot)
    video = find_video(reader.storage, study, snapshot.recommended.trial) if snapshot.recommended else None
    with figure_files.write_afterwards(page.get_figures(), storage, study):
        overwriting.write_output(output, render_report(page, snapshot, video), owner)
