from dataclasses import fields, is_dataclass

import pytest

from tune.spec.datasets import DatasetSpec
from tune.spec.environments import EnvInfo, EnvSpec
from tune.study.model.run_record import RunRecord
from tune.study.model.study_spec import StudySpec
from tune.study.model.task import TrainingTask
from tune.study.storage import schema


@pytest.mark.parametrize(
    ("table", "record_type"),
    [
        (schema.STUDY_SPEC, StudySpec),
        (schema.TASK, TrainingTask),
        (schema.RUN, RunRecord),
        (schema.ENV_SPEC, EnvSpec),
        (schema.ENV_INFO, EnvInfo),
        (schema.DATASET, DatasetSpec),
    ],
)
def test_schema_covers_every_attribute(table, record_type):
    names = (
        [field.name for field in fields(record_type)]
        if is_dataclass(record_type)
        else record_type.model_fields
    )
    assert set(table.attributes.values()) == set(names)


def test_renamed_attribute_keeps_its_stored_key():
    table = schema.Schema({"kids": "children"}, nested={"kids": schema.Schema({"n": "count"})})
    value, record = {"children": [{"count": 1}]}, {"kids": [{"n": 1}]}
    assert (table.encode(value), table.decode(record)) == (record, value)


def test_format_1_confirm_request_is_migrated():
    assert schema.decode_confirm_request(["3 more for trial 12 at None steps", 5]) == ([3, 12, None], 5)
