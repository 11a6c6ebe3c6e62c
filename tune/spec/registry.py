"""The registry of built-in algorithms, and their compatibility with environments."""

from tune.errors import InputError, make_unknown_name_error
from tune.spec.algorithm import Algorithm
from tune.spec.configs import goal, meta, off_policy, offline, on_policy
from tune.spec.environments import EnvInfo
from tune.spec.parsing.references import load_reference

_FAMILIES = (off_policy, on_policy, goal, offline, meta)
ALGORITHMS: dict[str, Algorithm] = {entry.name: entry for family in _FAMILIES for entry in family.ENTRIES}


def find_algorithm(name: str) -> Algorithm:
    """Returns the built-in algorithm `name`, or the entry that `file.py:NAME` or `module:NAME` refers to."""
    if ":" in name:
        if not isinstance(entry := load_reference(name), Algorithm):
            raise InputError(f"{name} is a {type(entry).__name__}, not a tune.spec.algorithm.Algorithm.")
        return entry
    if name.lower() not in ALGORITHMS:
        raise make_unknown_name_error("algorithm", name, ALGORITHMS, "`tune algos` lists them.")
    return ALGORITHMS[name.lower()]


def check_compatibility(algorithm: Algorithm, env: EnvInfo, env_id: str) -> None:
    """Raises `InputError`, which lists the compatible algorithms, if `algorithm` does not support `env`."""
    if requirement := _find_incompatibility(algorithm, env, env_id):
        names = [name for name, other in ALGORITHMS.items() if not _find_incompatibility(other, env, env_id)]
        remedy = f" These fit it: {', '.join(names)}." if names else ""
        raise InputError(f"{algorithm.name} needs {requirement}.{remedy}")


def _find_incompatibility(algorithm: Algorithm, env: EnvInfo, env_id: str) -> str | None:
    if algorithm.needs == "goals" and env.goal_fault:
        return f"a goal environment, which {env_id} is not: {env.goal_fault}"
    if algorithm.needs == "tasks" and not env.has_tasks:
        examples = "Sine, Navigation2D or Navigation2DDiscrete"
        return f"a family of tasks with no wrapper ({examples}), which {env_id} is not"
    if env.measure == "error" and algorithm.needs != "tasks":
        return f"rewards, but {env_id} is a regression problem"
    if env.actions not in algorithm.actions:
        return f"{' or '.join(algorithm.actions)} actions, but {env_id} has {env.actions} actions"
    if env.has_action_mask and not (algorithm.supports_action_masks or algorithm in ALGORITHMS.values()):
        return f"`supports_action_masks=True` and a recipe that applies the action mask of {env_id}"
    if algorithm.needs_bounded_actions and not env.bounded_actions:
        return f"finite bounds on every action, which {env_id} does not have"
    return None
