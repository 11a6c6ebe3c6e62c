"""RL Zoo's side: one search a study seed, from whose log the pick at any budget is read."""

import json
from dataclasses import dataclass
from pathlib import Path

import store
from processes import execute, get_script_path, make_temporary_directory
from races import Race
from store import Record


@dataclass(frozen=True)
class Zoo:
    python: Path
    name: str = "zoo"

    def study_seeds(self, race: Race) -> tuple[int, ...]:
        return race.study_seeds

    def budgets(self, race: Race) -> tuple[int, ...]:
        return (*race.zoo_earlier, race.zoo_seconds)

    def pick(self, race: Race, seed: int, budget: int) -> Record:
        trials = self.search(race, seed)
        # A budget that ends before any trial is complete is stretched to the end of the first.
        spent = max(budget, next(trial["ended_at"] for trial in trials if trial["score"] is not None))
        ended = [trial for trial in trials if trial["ended_at"] <= spent]
        best = max((trial for trial in ended if trial["score"] is not None), key=lambda trial: trial["score"])
        return {"cpu_seconds": spent, "trials": len(ended), "score": best["score"], "config": best["params"]}

    def search(self, race: Race, seed: int) -> list[Record]:
        log = store.path(race, self.name, f"search-{seed}")
        if store.read(log).get("budget", 0) < race.zoo_seconds:
            with make_temporary_directory() as directory:
                execute(directory, self.python, get_script_path("zoo_search.py"), race.name, seed)
            store.write(log, store.read(log) | {"budget": race.zoo_seconds})
        return store.read(log)["trials"]

    def retrain(self, race: Race, config: Record | None, seed: int, directory: Path) -> Record:
        execute(
            directory, self.python, get_script_path("zoo_retrain.py"), race.name, seed, json.dumps(config)
        )
        return store.read(directory / "run.json")
