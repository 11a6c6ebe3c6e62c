"""Does each algorithm learn with its defaults? Prints the tables in docs/performance.md.

A row passes when the final policy, on held-out episodes or tasks, meets the goal on two of three seeds.
FILTERS select the rows whose names contain one of them, such as `her`, `maml` or `CartPole`.
"""

import os

import click
import goals
import meta
import offline
import online
from loky import ProcessPoolExecutor


@click.command(help=__doc__)
@click.argument("filters", nargs=-1)
@click.option("--workers", default=os.cpu_count(), show_default=True)
def main(filters, workers):
    tables = (
        (online.COLUMNS, online.build_rows),
        (goals.COLUMNS, goals.build_rows),
        (goals.PLANNER_COLUMNS, goals.build_planner_rows),
        (offline.COLUMNS, offline.build_rows),
        (meta.COLUMNS, meta.build_rows),
    )
    with ProcessPoolExecutor(workers) as pool:
        for columns, build_rows in tables:
            if rows := list(build_rows(pool, filters)):
                for cells in (columns, ["---"] * len(columns), *rows):
                    print(f"| {' | '.join(cells)} |")
                print(flush=True)


if __name__ == "__main__":
    main()
