"""The stored form of a study's records, and the migrations from earlier formats.

Each `Schema` maps stored keys to attribute names. To rename an attribute, change its value in the table. A
stored key never changes without a new `FORMAT` and a migration. Options and search dimensions are stored
under the names that users write, which are part of the public interface.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tune.errors import InputError
from tune.study.model.run_record import RunRecord
from tune.study.model.study_spec import FORMAT, StudySpec

type Record = dict[str, Any]


@dataclass(frozen=True)
class Schema:
    attributes: Mapping[str, str]
    """The attribute name for each stored key."""
    nested: Mapping[str, Schema] = field(default_factory=dict)
    """By stored key: the schema of a value that is a record, or a list of records."""

    def encode(self, value: Any) -> Any:
        """Raises `KeyError` for an attribute that the table lacks, so that none is lost silently."""
        if not isinstance(value, dict):
            return value and [self.encode(item) for item in value]
        keys = {attribute: key for key, attribute in self.attributes.items()}
        record = {keys[attribute]: item for attribute, item in value.items()}
        return record | {key: schema.encode(record[key]) for key, schema in self.nested.items()}

    def decode(self, record: Any) -> Any:
        if not isinstance(record, dict):
            return record and [self.decode(item) for item in record]
        record = record | {key: schema.decode(record[key]) for key, schema in self.nested.items()}
        return {self.attributes[key]: item for key, item in record.items()}


def _map_same_names(keys: str) -> dict[str, str]:
    return {key: key for key in keys.split()}


ENV_SPEC = Schema(_map_same_names("id kwargs wrappers isolated scale_images has_action_mask"))
ENV_INFO = Schema(
    _map_same_names(
        "actions bounded_actions kind compiled reports_success observations action_size shapes goal_fault "
        "has_tasks measure observation_bytes shares_state max_episode_steps box_ranks byte_images "
        "has_action_mask info_keys seconds_per_step"
    )
)
DATASET = Schema(_map_same_names("name digest steps episodes mean_return"))
TASK = Schema(
    _map_same_names(
        "train_wrapper_count eval_wrappers "
        "algorithm from_python envs return_keys eval_env_kwargs eval_episodes steps step_unit dataset code"
    )
    | {"own": "is_user_function", "extractors": "extractors", "script": "script"},
    nested={"envs": ENV_SPEC, "dataset": DATASET},
)
STUDY_SPEC = Schema(
    _map_same_names(
        "format name options task space defaults queue trials versions search_version planned_workers "
        "planned_seconds needs_pilot code_version database_file working_directory"
    )
    | {"probed": "env_infos"},
    nested={"task": TASK, "probed": ENV_INFO, "space": Schema(_map_same_names("searched fixed"))},
)
RUN = Schema(
    _map_same_names(
        "purpose trial index params seed steps origin carried_from code_version status owner device "
        "lost_workers reason traceback curve details score area policies seconds cpu_seconds first_seconds "
        "first_cpu_seconds restart_steps repeated_steps resumed_steps non_finite_steps eval_seed eval_budget"
    )
)


def encode_study_spec(spec: StudySpec) -> Record:
    return STUDY_SPEC.encode(spec.model_dump(mode="json"))


def decode_study_spec(record: Record) -> StudySpec:
    if record["format"] > FORMAT:
        raise InputError(
            f"The study '{record['name']}' was written by a newer version of tune. Upgrade to open it."
        )
    return StudySpec.model_validate(
        STUDY_SPEC.decode(_migrate_format_1(record) if record["format"] == 1 else record)
    )


def _migrate_format_1(record: Record) -> Record:
    envs = record["task"]["envs"]
    task = record["task"] | {
        "envs": [env | {"scale_images": False} for env in envs],
        "return_keys": [f"return/{env['id']}" for env in envs],
        "code": None,
    }
    options = {"confirm_seeds": 5} | record["options"]
    return record | {"format": FORMAT, "task": task, "options": options, "search_version": 1}


def encode_run(run: RunRecord) -> Record:
    return RUN.encode(run.model_dump(mode="json", exclude_defaults=True))


def decode_run(record: Record) -> RunRecord:
    return RunRecord.model_validate(RUN.decode(record))


def decode_confirm_request(record: Any) -> tuple[list[int | None], int]:
    """The latest `tune confirm` as (`[added seeds, trial, steps]`, total seeds). Format 1 stored text."""
    request, total = record
    if isinstance(request, str):
        request = [None if word == "None" else int(word) for word in re.findall(r"\d+|None", request)]
    return list(request), total
