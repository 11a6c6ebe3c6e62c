"""Counts the entries of RL Zoo's hyperparameter files that `--defaults-from` loads or refuses.

python benchmarks/zoo_import.py PATH/TO/rl_zoo3/hyperparams

Most entries' simulators are optional, so each entry is read for a stand-in with actions in [-1, 1] and a
time limit. An entry that loads is also validated against the algorithm's built-in search space.
"""

import argparse
from collections import Counter
from pathlib import Path

from tune.envs.probe import inspect_env
from tune.errors import InputError
from tune.spec.environments import EnvInfo, EnvSpec
from tune.spec.options import Options
from tune.spec.parsing.files import parse_mapping, read_text
from tune.study.export.rl_zoo.algorithms import TRANSLATORS
from tune.study.export.rl_zoo.importing.document import ZooFile
from tune.study.export.rl_zoo.importing.entry import UntranslatableEntry
from tune.study.planning.problem import Problem
from tune.study.planning.space_builder import build_space

VECTOR_ENV = EnvSpec(id="MountainCarContinuous-v0")
ATARI_ENV = EnvSpec(id="ALE/Pong-v5")
ATARI_SHAPES = "observation (84, 84, 4) with Discrete actions (6,)"
ATARI_INFO = EnvInfo("Discrete", False, "pixels", False, False, "image", shapes=ATARI_SHAPES)


def import_entry(file: ZooFile, name: str, vector_info: EnvInfo) -> list[str]:
    """Returns the differences of the entry `name`, or raises `InputError`."""
    entry = file.entries[name]
    algorithm = "her" if entry.get("replay_buffer_class") == "HerReplayBuffer" else file.path.stem
    env, info = (ATARI_ENV, ATARI_INFO) if entry["policy"] == "CnnPolicy" else (VECTOR_ENV, vector_info)
    values, differences = file.import_entry(name, algorithm, env, info, {})
    options = Options(algorithm=algorithm, defaults=values)
    build_space(options, Problem.without_environment(options))
    return differences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory, vector_info = parser.parse_args().directory, inspect_env(VECTOR_ENV)
    print("| File | Entries | Loaded | With a reported difference | Refused | Settings named |")
    print("|---|---|---|---|---|---|")
    for algorithm in sorted(TRANSLATORS):
        path = directory / f"{algorithm}.yml"
        file = ZooFile(path, parse_mapping(text := read_text(path)), text)
        loaded, settings = [], Counter[str]()
        for name in file.entries:
            try:
                loaded.append(bool(import_entry(file, name, vector_info)))
            except UntranslatableEntry as error:
                settings.update(f"`{setting}`" for setting in error.setting_names)
            except InputError as error:
                settings[f"INVALID {name}: {error}"] += 1
        counts = len(file.entries), len(loaded), sum(loaded), len(file.entries) - len(loaded)
        named = ", ".join(f"{setting} {count}" for setting, count in settings.most_common())
        print(f"| {path.name} | {' | '.join(map(str, counts))} | {named} |")


if __name__ == "__main__":
    main()
