import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tune.errors import InputError
from tune.spec.configs.off_policy import DDPGConfig
from tune.spec.parsing.files import parse_yaml
from tune.spec.search_space.dimensions import Range
from tune.spec.search_space.fields import ConfigFields, UntypedFields
from tune.spec.search_space.space import read_layer, resolve_space

DDPG_FIELDS = ConfigFields(DDPGConfig, UntypedFields({}))
NOISE_SPACE = "ou_theta: {low: 0.1, high: 0.5, when: {noise: ou}}\nnoise: {choices: [gaussian, ou]}"


def build_space(*texts, fields=DDPG_FIELDS, defaults=None):
    return resolve_space([read_layer(parse_yaml(text), fields) for text in texts], defaults or {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tua: 0.1", "Unknown hyperparameter 'tua'. Did you mean 'tau'?"),
        ("tau: {lo: 0.1, high: 1}", "tau: Unknown key 'lo'. Did you mean 'low'?"),
        ("tau: {low: 0.1}", "tau: `high` is missing"),
        ("tau: {low: 0.5, high: 0.1}", "tau: The bounds are reversed"),
        ("gamma: {low: 0, high: 1, log: true}", "gamma: A log range must stay above zero"),
        ("tau: {low: 0.1, high: 2}", "tau=2.0 is not possible"),
        ("tau: {low: .nan, high: 1}", "tau: low=nan is not possible"),
        ("tau: {low: 0.1, high: 0.5, step: 0.3}", "(0.4) is not a multiple of step=0.3"),
        ("tau: {choices: [0.1], log: true}", "cannot be combined with `choices`"),
        ("tau: {choices: []}", "at least 1 item"),
        ("tau: {choices: [0.1, '0.1']}", "0.1 is repeated"),
        ("n_step: {low: 1, high: 2.5}", "n_step: high must be an integer in an integer range, got 2.5"),
        ("noise: {choices: [pink]}", "noise='pink' is not possible"),
        ("hidden: {low: 1, high: 2}", "hidden=1 is not possible"),
        ("tau: {low: 0.1, high: 1, when: {noise: uo}}", "tau: noise='uo' is not possible"),
        ("n_step: {choices: [1, 2]}\ntau: {choices: [1], when: {n_step: 3}}", "tau: `when` is never true"),
        ("gamma: {low: 0, high: 1}\ntau: {choices: [1], when: {gamma: 1}}", "gamma is a continuous range"),
        ("n_step: {choices: [1], when: {tau: 1}}\ntau: {choices: [1], when: {n_step: 1}}", "form a cycle"),
    ],
)
def test_invalid_entry_message(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build_space(text)


def test_range_type_from_field():
    point = build_space("n_step: {low: 1, high: 5}\ngamma: {low: 0, high: 1}").from_unit_cube([0.5, 0.25])
    assert point == {"n_step": 3, "gamma": 0.25} and type(point["n_step"]) is int


def test_range_type_from_default_or_bounds():
    text = "a: &a {low: 0, high: 1}\nb: *a\nc: {low: 0, high: 1.0}\nd: {low: 0, high: 1, type: float}"
    point = build_space(text, fields=UntypedFields({"b": 0.5})).from_unit_cube([0.25] * 4)
    assert point == {"a": 0, "b": 0.25, "c": 0.25, "d": 0.25}


def test_conditional_range():
    assert build_space(NOISE_SPACE).from_unit_cube([0, 0]) == {"noise": "gaussian"}
    assert build_space(NOISE_SPACE).from_unit_cube([1, 0]) == {"noise": "ou", "ou_theta": 0.1}
    assert len(build_space(NOISE_SPACE).build_grid()) == 1 + 5


@pytest.mark.parametrize(
    ("override", "searched"),
    [("noise: ou", ["ou_theta"]), ("noise: gaussian", []), ("noise: {choices: [gaussian]}", ["noise"])],
)
def test_later_layer_resolves_condition(override, searched):
    assert list(build_space(NOISE_SPACE, override).from_unit_cube([0.5] * len(searched))) == searched


def test_list_valued_condition():
    template = "hidden: {choices: [[8], [8, 8], [9]]}\ntau: {choices: [1], when: {hidden: %s}}"
    assert ["tau" in point for point in build_space(template % "[8, 8]").build_grid()] == [False, True, False]
    assert ["tau" in point for point in build_space(template % "[[8], [9]]").build_grid()] == [
        True,
        False,
        True,
    ]


def test_grid_size_limit():
    with pytest.raises(InputError, match="over 100,000 points"):
        build_space("buffer_size: {low: 1, high: 1000000000, step: 1}").build_grid()


@settings(derandomize=True, max_examples=100)
@given(
    st.integers(1, 50),
    st.integers(0, 50),
    st.sampled_from([1e-5, 0.1, 1]),
    st.sampled_from(["plain", "log", "step", "int", "log int"]),
    st.floats(0, 1),
)
def test_samples_and_grid_within_range(low, width, unit, kind, fraction):
    unit = 1 if "int" in kind else unit
    bounds = Range(
        low=low * unit,
        high=(low + width) * unit,
        log="log" in kind,
        step=unit if kind == "step" else None,
        type="int" if "int" in kind else "float",
    )
    assert all(
        value in bounds and 0 <= bounds.to_unit(value) <= 1
        for value in (bounds.from_unit(fraction), *bounds.build_grid())
    )
