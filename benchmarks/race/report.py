"""Prints the races' table and draws docs/images/race.png, from the stored results alone."""

from pathlib import Path

from plot import draw
from races import RACES, Race
from summary import LABELS, BudgetResult, get_verdict, load_results

IMAGE = Path(__file__).absolute().parents[2] / "docs/images/race.png"
HEADINGS = ("Race", "Side", "Core-minutes", "Studies", "Trials a study", "Return on held-out seeds", "Target")


def format_cells(race: Race, side: str, result: BudgetResult) -> list[str]:
    search = [f"{result.core_minutes:.1f}", str(len(result.returns)), f"{result.trials:.0f}"]
    decimals = 1 if abs(result.mean) < 500 else 0
    return [
        race.title,
        LABELS[side],
        *(search if result.budget else ["untuned", "", ""]),
        f"{result.mean:,.{decimals}f} ± {result.error:,.{decimals}f}",
        get_verdict(race) if (side, result.budget) == ("tune", race.tune_seconds) else "",
    ]


def report() -> None:
    races = [race for race in RACES.values() if any(load_results(race, side) for side in LABELS)]
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    for race in races:
        for side in LABELS:
            for result in load_results(race, side).values():
                print(f"| {' | '.join(format_cells(race, side, result))} |")
    if races:
        draw(races, IMAGE)


if __name__ == "__main__":
    report()
