"""Divides the options of a study of several algorithms among them."""

from collections.abc import Mapping, Sequence
from typing import Any

from tune.errors import InputError
from tune.spec.algorithm import Algorithm
from tune.spec.options import Options
from tune.spec.registry import ALGORITHMS, find_algorithm
from tune.study.model.algorithm_choice import select_values, split_algorithm_names


def find_members(text: str | None) -> list[Algorithm]:
    """The built-in algorithms that `ppo,dqn` names. Empty if `text` names one algorithm."""
    members = [find_algorithm(name) for name in split_algorithm_names(text or "")]
    if len({member.name for member in members}) < len(members):
        raise InputError(f"An algorithm is named twice in {text}.")
    return members


def get_member_options(options: Options, member: Algorithm) -> Options:
    """The options of a study of `member` alone.

    `dqn.lr` applies to DQN, and a name without a prefix to every algorithm that has it.
    """
    members = find_members(options.algorithm)
    update: dict[str, Any] = {"algorithm": member.name, "set": _select(options.set, member, members)}
    if options.defaults:
        update["defaults"] = _select(options.defaults, member, members)
    if options.space:
        entries = {
            name: entry | {"when": _select(entry["when"], member, [member])}
            if isinstance(entry, dict) and isinstance(entry.get("when"), dict)
            else entry
            for name, entry in _select(options.space.values, member, members).items()
        }
        update["space"] = options.space.model_copy(update={"values": entries})
    return options.model_copy(update=update)


def _select(values: Mapping[str, Any], member: Algorithm, members: Sequence[Algorithm]) -> dict[str, Any]:
    shared = {}
    for name, value in values.items():
        prefix, dot, _ = name.partition(".")
        owners = [each for each in members if name in each.config.model_fields]
        if not (dot and prefix in ALGORITHMS):
            # A name that no algorithm declares is left for each one to accept or refuse.
            if member in owners or not owners:
                shared[name] = value
        elif prefix not in (each.name for each in members):
            names = ", ".join(each.name for each in members)
            raise InputError(f"{name} belongs to {prefix}, which is not among the algorithms {names}.")
    return shared | select_values(values, member.name)
