"""Races tune's search against RL Zoo's on SBX. See docs/performance.md.

Whatever is in results/ is skipped, so the same command resumes. Delete a side's directories to run it again.
"""

from itertools import product
from pathlib import Path

import click
import store
from processes import make_temporary_directory
from races import RACES, Race
from report import report
from store import Record
from summary import LABELS
from tune_side import POOR_DEFAULTS, Tune
from zoo_side import Zoo

Side = Tune | Zoo


def retrain(race: Race, side: Side, config: Record | None) -> None:
    file = store.get_retraining_path(race, side.name, config)
    runs = store.read(file).get("runs", {})
    with make_temporary_directory() as directory:
        for seed in race.held_out_seeds:
            if str(seed) not in runs:
                run = side.retrain(race, config, seed, directory)
                setting = run.pop("setting")
                runs[str(seed)] = run
                store.write(file, {"config": config, "runs": runs, "setting": setting})
                click.echo(f"{race.name} {side.name} {file.stem}, seed {seed}: {run['return']}", err=True)


def search_and_retrain(race: Race, side: Side, seed: int, budget: int) -> None:
    file = store.get_selection_path(race, side.name, seed, budget)
    if not file.exists():
        click.echo(f"{race.name} {side.name}: searching for {budget} CPU seconds, seed {seed}", err=True)
        store.write(file, {"seed": seed, "budget": budget} | side.pick(race, seed, budget))
    retrain(race, side, store.read(file)["config"])


@click.command(help=__doc__)
@click.argument("races", nargs=-1, type=click.Choice(list(RACES)))
@click.option("--side", "sides", multiple=True, type=click.Choice(list(LABELS)), help="All, unless given.")
@click.option("--seed", "seeds", multiple=True, type=int, help="Study seeds, in place of each race's own.")
@click.option("--end-only", is_flag=True, help="Leaves out the picks at smaller budgets.")
@click.option("--sb3-python", default=".venv-sb3/bin/python", show_default=True, help="Has RL Zoo and SBX.")
def main(
    races: tuple[str, ...], sides: tuple[str, ...], seeds: tuple[int, ...], end_only: bool, sb3_python: str
) -> None:
    all_sides: list[Side] = [Tune(), Tune("tune-poor", POOR_DEFAULTS), Zoo(Path(sb3_python).absolute())]
    selected_sides = [side for side in all_sides if side.name in (sides or LABELS)]
    for race, side in product([RACES[name] for name in races or RACES], selected_sides):
        budgets = side.budgets(race)[-1:] if end_only else side.budgets(race)
        for seed, budget in product(seeds or side.study_seeds(race), budgets):
            search_and_retrain(race, side, seed, budget)
        retrain(race, side, None)
    report()


if __name__ == "__main__":
    main()
