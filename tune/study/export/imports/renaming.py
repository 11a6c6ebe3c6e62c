"""Replaces other libraries' hyperparameter names in the options of built-in algorithms."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from tune.errors import InputError
from tune.spec.algorithm import Algorithm
from tune.spec.option_types import SourcedMapping
from tune.spec.options import Options
from tune.spec.parsing.files import prefix_errors
from tune.spec.parsing.tagged_values import is_tagged
from tune.spec.registry import ALGORITHMS
from tune.spec.search_space.fields import ENV_PREFIX
from tune.study.export.rl_zoo.aliases import Alias, build_aliases, find_hint
from tune.study.model.algorithm_choice import ALGORITHM


def translate_names(options: Options, algorithms: Sequence[Algorithm], notes: list[str]) -> Options:
    """Returns `options` with tune's names in `set`, `defaults`, `space` and `enqueue`."""
    mappings = options.set, options.defaults or {}, options.space.values if options.space else {}
    given_names = {_get_base_name(name) for each in mappings for name in each}
    renamer = _Renamer(algorithms, given_names, notes)
    update: dict[str, Any] = {}
    for option in ("set", "defaults"):
        if values := getattr(options, option):
            update[option] = renamer.translate_entries(values)
    if options.space:
        update["space"] = renamer.translate_file(options.space, has_dimensions=True)
    for entry in options.enqueue:  # Among several algorithms, an entry names its own.
        owners = [each for each in algorithms if each.name == entry.values.get(ALGORITHM)] or algorithms
        translated = _Renamer(owners, given_names, notes).translate_file(entry)
        update["enqueue"] = (*update.get("enqueue", ()), translated)
    return options.model_copy(update=update)


def _get_base_name(name: str) -> str:
    """Removes a Hydra group, as in `model.learning_rate`, and a command-line flag's hyphens."""
    return name.rpartition(".")[2].replace("-", "_")


class _Renamer:
    def __init__(
        self, algorithms: Sequence[Algorithm], given_names: Collection[str], notes: list[str]
    ) -> None:
        self._algorithms, self._notes = algorithms, notes
        self._aliases = {algorithm.name: build_aliases(algorithm, given_names) for algorithm in algorithms}

    def translate_file(self, file: SourcedMapping, has_dimensions: bool = False) -> SourcedMapping:
        with prefix_errors(file.source or ("space" if has_dimensions else "enqueue")):
            if not has_dimensions and "config" in file.values:  # An export.
                return file
            values = self.translate_entries(file.values, has_dimensions, has_groups=file.sweep is not None)
        return file.model_copy(update={"values": values})

    def translate_entries(
        self, entries: Mapping[str, Any], has_dimensions: bool = False, has_groups: bool = False
    ) -> dict[str, Any]:
        translated: dict[str, Any] = {}
        origins: dict[str, str] = {}
        for name, entry in entries.items():
            is_dimension = has_dimensions and isinstance(entry, dict) and not is_tagged(entry)
            if is_dimension and isinstance(entry.get("when"), dict):
                entry = entry | {"when": self._translate_condition(entry["when"], has_groups)}
            results: dict[str, Any] = {}
            for prefix, alias in self._find_aliases(name, has_groups):
                converted = (
                    alias.convert_dimension(name, entry) if is_dimension else alias.convert_value(entry)
                )
                results |= {prefix + target: value for target, value in converted.items()}
                if is_dimension:
                    scale = f", times {alias.scale}" if alias.scale != 1 else ""
                    self._notes.append(f"Translated {name} to {prefix}{alias.targets[0]}{scale}.")
            if results and not is_dimension:
                pairs = ", ".join(f"{target}={value}" for target, value in results.items())
                self._notes.append(f"Translated {name}={entry} to {pairs}.")
            for target, value in (results or {name: entry}).items():
                if origins.setdefault(target, name) != name:
                    raise InputError(f"{origins[target]} and {name} both set {target}. Keep one of them.")
                translated[target] = value
        return translated

    def _translate_condition(self, when: Mapping[str, Any], has_groups: bool) -> dict[str, Any]:
        translated = {}
        for parent, expected in when.items():
            aliases = [alias for _, alias in self._find_aliases(parent, has_groups)]
            if len({alias.targets for alias in aliases}) > 1 or any(
                a.convert or a.scale != 1 for a in aliases
            ):
                raise InputError(f"A condition on {parent} cannot be translated. Use tune's name for it.")
            translated[aliases[0].targets[0] if aliases else parent] = expected
        return translated

    def _find_aliases(self, name: str, has_groups: bool) -> Iterator[tuple[str, Alias]]:
        """Yields the alias that `name` is for each algorithm, with the prefix of that algorithm's names."""
        group, _, _ = name.rpartition(".")
        base_name, has_members = _get_base_name(name), len(self._algorithms) > 1
        is_member_prefix = has_members and group in ALGORITHMS
        if name.startswith(ENV_PREFIX) or (group and not (has_groups or is_member_prefix)):
            return
        algorithms = [each for each in self._algorithms if not is_member_prefix or each.name == group]
        if any(base_name in algorithm.config.model_fields for algorithm in algorithms):
            prefix = f"{group}." if is_member_prefix else ""
            if prefix + base_name != name:
                yield prefix, Alias((base_name,))
            return
        owners = [algorithm for algorithm in algorithms if base_name in self._aliases[algorithm.name]]
        targets = {each.name: self._aliases[each.name][base_name].targets[0] for each in owners}
        if len(set(targets.values())) > 1 and base_name != "learning_rate":  # As for `n_steps`.
            names = " or ".join(f"{owner}.{target}" for owner, target in targets.items())
            raise InputError(f"{name} has a different meaning for each of these algorithms. Use {names}.")
        for algorithm in owners:
            yield f"{algorithm.name}." if has_members else "", self._aliases[algorithm.name][base_name]
        for algorithm in () if owners else algorithms:
            if hint := find_hint(base_name, algorithm):
                raise InputError(hint)
