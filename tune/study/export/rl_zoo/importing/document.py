"""Selection of an environment's entry in a Zoo hyperparameter file."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tune.errors import InputError
from tune.spec.added_fields import complete_stored_config
from tune.spec.environments import EnvInfo, EnvSpec
from tune.spec.parsing.files import to_json_value
from tune.spec.registry import ALGORITHMS
from tune.study.export.rl_zoo.algorithms import TRANSLATORS
from tune.study.export.rl_zoo.atari import is_atari
from tune.study.export.rl_zoo.document import CONFIG_COMMENT
from tune.study.export.rl_zoo.entry import build_zoo_entry
from tune.study.export.rl_zoo.environments import get_zoo_id
from tune.study.export.rl_zoo.importing.entry import UntranslatableEntry, import_zoo_entry
from tune.study.export.rl_zoo.importing.sb3_defaults import SB3_DEFAULTS
from tune.study.export.rl_zoo.translation import Settings

_ZOO_FILE_NAMES = (*TRANSLATORS, "ars", "crossq", "ppo_lstm", "qrdqn")
_HER_CORES = ("ddpg", "td3", "sac")
_OPTIONAL_SETTINGS = (
    *("policy", "policy_kwargs", "normalize", "env_wrapper", "env_kwargs", "frame_stack"),
    *("use_sde", "noise_type", "model_class"),
)


def is_zoo_document(document: Mapping[str, Any]) -> bool:
    """Returns whether `document` maps environment ids to their settings."""
    entries = [entry for entry in document.values() if isinstance(entry, dict)]
    return len(entries) == len(document) or any(entry.keys() & {"policy", "n_timesteps"} for entry in entries)


@dataclass(frozen=True)
class ZooFile:
    """A parsed hyperparameter file, which holds the entries of one algorithm."""

    path: Path
    entries: dict[str, Any]
    text: str

    def find_entry_name(self, env: EnvSpec, info: EnvInfo) -> str:
        """Like the Zoo's lookup, but another version of the environment takes precedence over `default`."""
        env_id = get_zoo_id(env)
        versions = (name for name in self.entries if _remove_version(name) == _remove_version(env_id))
        for name in (env_id, *(["atari"] if is_atari(env, info) else []), *sorted(versions)[::-1], "default"):
            if isinstance(self.entries.get(name), dict):
                return name
        raise InputError(f"There is no entry for {env_id}, and none named default.")

    def import_entry(
        self, name: str, algorithm: str, env: EnvSpec, info: EnvInfo, overrides: Mapping[str, Any]
    ) -> tuple[Settings, list[str]]:
        """Returns tune's values for the entry `name` with `overrides`, and the differences that remain."""
        if algorithm not in TRANSLATORS:
            raise InputError(f"RL Zoo has no {algorithm}. It has {', '.join(TRANSLATORS)}.")
        entry = self.entries[name] | dict(overrides)
        if values := self._restore_exported_config(algorithm, entry, env, info):
            return values, []
        return import_zoo_entry(algorithm, self._choose_core(algorithm, entry), entry, env, info)

    def select_overrides(self, name: str, algorithm: str, values: Mapping[str, Any]) -> Settings:
        """Returns the items of `values` that are settings of the Zoo, and not tune's hyperparameters."""
        known = {*self.entries[name], *SB3_DEFAULTS.get(algorithm, ()), *_OPTIONAL_SETTINGS}
        return {
            k: v for k, v in values.items() if k in known - ALGORITHMS[algorithm].config.model_fields.keys()
        }

    def _choose_core(self, algorithm: str, entry: Settings) -> str:
        """Returns the Zoo's algorithm, which only the file's name or the entry's settings reveal."""
        named = self.path.stem if self.path.stem in _ZOO_FILE_NAMES else algorithm
        if algorithm != "her":
            if named != algorithm:
                raise InputError(f"The file's name says that it is for {named}, not {algorithm}.")
            return algorithm
        inferred = "sac" if "ent_coef" in entry else "td3" if "policy_delay" in entry else "ddpg"
        core = entry.get("model_class", inferred if named == "her" else named)
        if core not in _HER_CORES:
            reason = f"model_class={core!r}: tune's `her` has the cores {', '.join(_HER_CORES)}"
            raise UntranslatableEntry({"model_class": reason})
        return core

    def _restore_exported_config(
        self, algorithm: str, entry: Settings, env: EnvSpec, info: EnvInfo
    ) -> Settings | None:
        """Returns the configuration in an export's comment, unless `entry` has been edited since."""
        pattern = f"^# {re.escape(CONFIG_COMMENT)}({{.*}})"
        match = re.search(pattern, self.text, re.MULTILINE)
        config_type = ALGORITHMS[algorithm].config
        with suppress(ValueError):
            if match:
                stored = complete_stored_config(config_type, json.loads(match[1]))
                values = config_type.parse(stored).model_dump(mode="json")
                expected = build_zoo_entry(algorithm, values, env, info, entry.get("n_timesteps"))[0]
                return values if to_json_value(expected) == entry else None
        return None


def _remove_version(env_id: str) -> str:
    return re.sub(r"-v\d+$", "", env_id)
