"""Other tuners' sweep files as search spaces."""

import math
import re

import pytest

from tune.errors import InputError
from tune.spec.options import Options
from tune.spec.search_space.fields import UntypedFields
from tune.spec.search_space.space import read_layer, resolve_space

WANDB = "method: bayes\nparameters:\n  x: {}\n"
HYDRA = "hydra:\n  sweeper:\n    params:\n      x: {}\n"
OLD_HYDRA = "hydra:\n  sweeper:\n    search_space:\n      x: {}\n"
CONFIG_SPACE = "hyperparameters:\n  x: {}\n"


@pytest.fixture
def read_space(tmp_path):
    def read(text):
        (path := tmp_path / "sweep.yaml").write_text(text)
        return resolve_space([read_layer(Options.parse({"space": path}).space.values, UntypedFields({}))], {})

    return read


@pytest.mark.parametrize(
    ("template", "entry", "expected"),
    [
        (WANDB, "{distribution: log_uniform_values, min: 1e-5, max: 0.1}", "1e-05 to 0.1, log"),
        (WANDB, f"{{distribution: log_uniform, min: {math.log(0.01)}, max: 0}}", "0.01 to 1, log"),
        (WANDB, f"{{distribution: inv_log_uniform, min: 0, max: {math.log(4)}}}", "0.25 to 1, log"),
        (WANDB, "{distribution: inv_log_uniform_values, min: 2, max: 8}", "2 to 8, log"),
        (WANDB, "{min: 1, max: 5}", "1 to 5, whole"),
        (WANDB, "{min: 1, max: 5.0}", "1 to 5"),
        (WANDB, "{distribution: uniform, min: 0, max: 1}", "0 to 1"),
        (WANDB, "{distribution: q_uniform, min: 10, max: 70, q: 16}", "16 to 64, step 16, whole"),
        (WANDB, "{distribution: q_uniform, min: 0.1, max: 0.7, q: 0.1}", "0.1 to 0.7, step 0.1"),
        (WANDB, "{distribution: q_log_uniform_values, min: 8, max: 99}", "8 to 99, log, whole"),
        (WANDB, "{values: [a, 2], probabilities: [0.5, 0.5]}", "a | 2"),
        (HYDRA, "tag(log, interval(1e-5, .1))", "1e-05 to 0.1, log"),
        (HYDRA, "interval(end=1, start=0)", "0 to 1"),
        (HYDRA, "int(tag(log, interval(8, 99)))", "8 to 99, log, whole"),
        (HYDRA, "range(1, 5)", "1 to 5, whole"),
        (HYDRA, "shuffle(range(1, 5))", "1 to 4, whole"),
        (HYDRA, "tag(log, range(1, 10, step=4))", "1 to 9, step 4, whole"),
        (HYDRA, "range(0, 1, 0.25)", "0 to 1, step 0.25"),
        (HYDRA, "16,32", "16 | 32"),
        (HYDRA, "choice([8, 8], 'a,b', null, True, relu)", "[8, 8] | a,b | None | True | relu"),
        (OLD_HYDRA, "{type: int, low: 2, high: 9, step: 2}", "2 to 8, step 2, whole"),
        (CONFIG_SPACE, "{type: uniform_float, lower: 1e-5, upper: 0.1, log: true}", "1e-05 to 0.1, log"),
        (CONFIG_SPACE, "{type: uniform_float, lower: 0, upper: 1, default: '${x}'}", "0 to 1"),
        (CONFIG_SPACE, "{type: uniform_int, lower: 10, upper: 1e3}", "10 to 1000, whole"),
        (CONFIG_SPACE, "{type: ordinal, sequence: [1, 4]}", "1 | 4"),
    ],
)
def test_distribution_meaning(read_space, template, entry, expected):
    assert str(read_space(template.format(entry)).searched["x"]) == expected


@pytest.mark.parametrize(
    ("template", "entry", "message"),
    [
        (WANDB, "{distribution: normal}", "x: tune has no distribution normal"),
        (WANDB, "{distribution: q_log_uniform_values, min: 8, max: 64, q: 8}", "q=8 has no counterpart"),
        (WANDB, "{distribution: log_uniform, min: 1, max: 1000}", "natural logarithms"),
        (WANDB, "{values: [1, 2], probabilities: [0.9, 0.1]}", "equally probable"),
        (WANDB, "{min: 1, maximum: 2}", "Did you mean 'max'"),
        (WANDB, "{min: low, max: 2}", "min must be a finite number"),
        (WANDB, "3", "x must be a mapping"),
        (HYDRA, "glob(*)", "glob() is not supported"),
        (HYDRA, "interval(0,5, 1,5)", "interval() takes start, end"),
        (HYDRA, "0,01", "01 is ambiguous"),
        (HYDRA, "choice(1, 2", "not valid in Hydra's override grammar"),
        (HYDRA, "choice(${a}, 2)", "interpolation"),
        (CONFIG_SPACE, "{type: beta_float}", "no type beta_float"),
        (CONFIG_SPACE, "{type: constant, value: 1}\nforbiddens: [{type: EQUALS}]", "forbiddens"),
        (CONFIG_SPACE, "{type: constant, value: 1}\nconditions: [{type: LT}]", "no condition LT"),
    ],
)
def test_unrepresentable_entry_refused(read_space, template, entry, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_space(template.format(entry))


def test_nested_and_constant_parameters(read_space):
    space = read_space(WANDB.format("{parameters: {a: {value: 3}, b: {values: [1, 2]}}}"))
    assert (space.fixed, list(space.searched)) == ({"x.a": 3}, ["x.b"])


def test_config_space_conditions(read_space):
    space = read_space(
        "hyperparameters:\n"
        "- {name: kind, type: categorical, choices: [a, b, c]}\n"
        "- {name: x, type: uniform_float, lower: 0, upper: 1}\n"
        "conditions:\n"
        "- type: AND\n"
        "  conditions:\n"
        "  - {child: x, parent: kind, type: NEQ, value: a}\n"
        "  - {child: x, parent: kind, type: IN, values: [a, c]}\n"
    )
    assert [len(space.get_active_values({"kind": kind})) for kind in "abc"] == [1, 1, 2]


def test_own_hyperparameter_named_like_a_section(read_space):
    assert list(read_space("parameters: {low: 1, high: 9}").searched) == ["parameters"]
