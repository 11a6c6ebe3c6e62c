import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tune
from tests.utils.formats import FORMAT_1_DIRECTORY, invoke_cli

pytest.importorskip("onnxruntime")
conversion = pytest.importorskip("tune.training.onnx_export.conversion")

from tests.utils.onnx_policies import CASES, GOALS, make_random_policy, measure_difference, open_session  # noqa: E402

TOLERANCE = 1e-5


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("case", CASES)
def test_onnxruntime_matches_the_policy(case):
    policy = make_random_policy(*CASES[case])
    tune.export_onnx(policy, "policy.onnx")
    assert measure_difference(policy, "policy.onnx", CASES[case][1]) < TOLERANCE
    names = {each.name for each in open_session("policy.onnx").get_inputs()}
    assert names == {
        "masked_discrete": {"observation", "action_mask"},
        "recurrent_dict_with_mixed_actions": {"observation/state", "camera", "level", "action_mask", "state"},
        "subgoals": {*GOALS, "state"},
    }.get(case, {"observation"})


def test_primitives_of_custom_networks():
    def function(x):
        image, index = x.reshape(-1, 4, 4), x.argmin(-1)
        scanned = jax.lax.scan(lambda total, row: (total + row, total * row), x[:, 0], x.T[:3], reverse=True)
        return [
            jax.lax.reduce_window(image, -jnp.inf, jax.lax.max, (1, 3, 3), (1, 2, 2), "SAME"),
            jax.lax.reduce_window(image, 0.0, jax.lax.add, (1, 2, 2), (1, 1, 1), "VALID"),
            jax.nn.softmax(jnp.einsum("bik,bjk->bij", image, image)),
            jnp.take(jnp.arange(24.0).reshape(8, 3), index, axis=0, fill_value=-1.0),
            jnp.take_along_axis(image, image.argmax(1, keepdims=True), axis=1),
            jax.nn.softplus(x) + jax.nn.elu(x) + jax.nn.gelu(x, approximate=False) + jnp.round(x) % 3,
            jnp.tile(x[:, ::-3].cumsum(-1), (1, 2)),
            jnp.stack([scanned[0], *scanned[1]], axis=1),
            jax.lax.cond(jnp.ones(2).sum() > 1, jnp.sin, jnp.cos, x),
            jnp.where((x > 0).any(-1, keepdims=True), x > 1, x < -1),
            (x * 200).astype(jnp.uint8) // 7,
        ]

    x = np.random.default_rng(2).normal(size=(5, 16)).astype(np.float32)
    expected = jax.jit(function)(x)
    model = conversion.convert_function(function, {"x": (16,)}, [f"y{i}" for i in range(len(expected))])
    for actual, rows in zip(
        open_session(model.SerializeToString()).run(None, {"x": x}), expected, strict=True
    ):
        np.testing.assert_allclose(np.float32(actual), np.float32(rows), atol=TOLERANCE)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (jnp.sort, "primitive 'sort'"),
        (lambda x: jax.lax.while_loop(lambda y: y.sum() < 9, jnp.exp, x), "primitive 'while'"),
        (lambda x: jnp.float32(jnp.bfloat16(x)), "dtype=bfloat16"),
    ],
)
def test_unsupported_primitive_is_refused_by_name(function, cause):
    with pytest.raises(tune.InputError, match=cause):
        conversion.convert_function(lambda x: [function(x)], {"x": (3,)}, ["y"])


def test_export_command(tmp_path):
    shutil.copytree(FORMAT_1_DIRECTORY / "project", tmp_path, dirs_exist_ok=True)
    path = invoke_cli("export finished -o study.onnx").split()[-1]
    policy = tune.load_policy(path)
    assert measure_difference(policy, "study.onnx", policy.observation_space) < TOLERANCE
    assert "--overwrite" in invoke_cli(f"export {path} -o study.onnx", 2)
    invoke_cli(f"export {path} --format onnx -o policy")
    assert Path("policy").read_bytes() == Path("study.onnx").read_bytes()
    assert "needs a file" in invoke_cli("export finished --format onnx", 2)
    assert "only to ONNX" in invoke_cli(f"export {path}", 2)
    assert "has no policy" in invoke_cli("export function -o other.onnx", 2)
    with pytest.raises(tune.InputError, match="names another format"):
        tune.export_onnx(policy, path)
