"""The training task: everything that defines a run except its hyperparameters and seed."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from tune.scripts.spec import Script
from tune.spec.algorithm import StepUnit
from tune.spec.datasets import DatasetSpec
from tune.spec.environments import NAMED_ENVS, EnvSpec
from tune.spec.option_types import Values
from tune.study.model.algorithm_choice import split_algorithm_names


class TrainingTask(BaseModel):
    algorithm: str
    """A registered name, a reference to load, or the name of an object given in Python."""
    is_user_function: bool = False
    """The algorithm is a generator function of the user's."""
    from_python: bool = False
    """The algorithm was given as an object, so only a program that has the object can train it."""
    script: Script | None = None
    """The command that a run executes. It counts as a user function, and `algorithm` is its name."""
    envs: tuple[EnvSpec, ...] = ()
    return_keys: tuple[str, ...] = ()
    """For each environment, the diagnostic that holds its raw return. It is kept when the project moves."""
    eval_env_kwargs: Values = {}
    """The user's, over the baseline's value of each environment argument that trials vary."""
    train_wrapper_count: int = 0
    """The number of wrappers, the outermost of each environment, that evaluation leaves out."""
    eval_wrappers: tuple[str, ...] = ()
    eval_episodes: int | None = None
    steps: int | None = None
    step_unit: StepUnit = "environment"
    dataset: DatasetSpec | None = None
    extractors: dict[str, str] = {}
    """The absolute reference for each value of the hyperparameter `feature_extractor`."""
    code: dict[str, str] | None = None
    """The fingerprint of the user's code. `None` in a study of format 1 that has not been resumed."""

    @property
    def algorithms(self) -> list[str]:
        """The algorithms among which the study chooses. Empty if there is only one."""
        return [] if self.is_user_function or self.from_python else split_algorithm_names(self.algorithm)

    def get_references(self) -> list[str]:
        """The names by which the algorithm, the environments, wrappers and feature extractors are loaded."""
        if self.script:
            return []
        env_references = [reference for env in self.envs for reference in (env.id, *env.wrappers)]
        references = [*env_references, *self.eval_wrappers, *self.extractors.values()]
        return list(dict.fromkeys(references if self.from_python else [self.algorithm, *references]))

    def with_references(self, map_reference: Callable[[str], str], map_path: Callable[[str], str]) -> Self:
        """A copy with `map_reference` applied to each code reference, and `map_path` to the dataset."""
        envs = tuple(
            env.model_copy(
                update={"id": map_reference(env.id), "wrappers": tuple(map(map_reference, env.wrappers))}
            )
            for env in self.envs
        )
        dataset = self.dataset and replace(self.dataset, name=map_path(self.dataset.name))
        extractors = {value: map_reference(reference) for value, reference in self.extractors.items()}
        script = self.script and self.script.model_copy(update={"directory": map_path(self.script.directory)})
        update: dict[str, Any] = {
            "envs": envs,
            "dataset": dataset,
            "extractors": extractors,
            "script": script,
        }
        update["eval_wrappers"] = tuple(map(map_reference, self.eval_wrappers))
        return self.model_copy(update=update | {"algorithm": map_reference(self.algorithm)})

    def to_options(self) -> dict[str, Any]:
        """The options that name this task, in forms that mean the same in any working directory."""
        wrappers = self.envs[0].wrappers if self.envs else ()
        shared_count = len(wrappers) - self.train_wrapper_count
        options = {
            "algorithm": self.algorithm,
            "env": tuple(env.id for env in self.envs),
            "wrappers": wrappers[:shared_count],
            "train_wrappers": wrappers[shared_count:],
            "eval_wrappers": self.eval_wrappers,
            "steps": self.steps,
        }
        if self.dataset:
            options |= {"dataset": self.dataset.name, "dataset_digest": self.dataset.digest}
        if script := self.script:
            options |= {"algorithm": None, "command": script.command, "command_directory": script.directory}
        return options

    @property
    def title(self) -> str:
        env_names = f" on {', '.join(env.id for env in self.envs)}" if self.envs else ""
        return self.algorithm + env_names + (f" with {self.dataset.short_name}" if self.dataset else "")

    def get_default_study_name(self) -> str:
        short_names = {named.id: name for name, named in NAMED_ENVS.items()}
        name = self.algorithm.removesuffix(".py") if self.script else self.algorithm
        parts = [name, *(short_names.get(env.id, env.id) for env in self.envs)]
        parts += [self.dataset.short_name] if self.dataset else []
        words = (re.sub(r"[^\w.+-]+", "-", abbreviate_reference(part)).strip("-") for part in parts)
        return "-".join(words)[:200]


def abbreviate_reference(reference: str) -> str:
    """`envs-Maze` for `/home/me/envs.py:Maze`."""
    source, _, name = reference.rpartition(":")
    return f"{Path(source).stem}-{name}" if source.endswith(".py") else reference
