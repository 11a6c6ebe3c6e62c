"""The RL Zoo export. benchmarks/interop.py runs these cases in the Zoo itself."""

import shlex
from dataclasses import asdict
from types import SimpleNamespace

import pytest
import yaml

from tune.errors import InputError
from tune.spec.environments import EnvInfo, EnvSpec
from tune.spec.options import Options
from tune.spec.parsing.tagged_values import CONSTRUCTOR_DEFAULT
from tune.spec.registry import ALGORITHMS
from tune.study.export.rl_zoo import render_zoo_file
from tune.study.export.rl_zoo.names import ZOO_NAMES
from tune.study.model.task import TrainingTask

FLATTEN = "gymnasium.wrappers.FlattenObservation"
TO_FLOAT = {"gymnasium.wrappers.DtypeObservation": {"dtype": "float32"}}
RESCALE = {"gymnasium.wrappers.RescaleAction": {"min_action": -1.0, "max_action": 1.0}}
ATARI = {"observations": "image", "fields": "observation (84, 84, 4)", "actions": "Discrete"}
GOALS = {"observations": "dict", "fields": "achieved_goal (2,), desired_goal (2,), observation (3,)"}


def export_trial(
    algorithm, params=None, env=None, eval_kwargs=None, fields="observation (3,)", sides=None, **info_fields
):
    """The header and the entry for an environment whose probe found `fields` and `info_fields`."""
    info = asdict(EnvInfo("Box", True, "control", False, False, action_size=6)) | info_fields
    info["shapes"] = f"{fields} with {info['actions']} actions (6,)"
    envs = (EnvSpec(**{"id": "Some-v1"} | (env or {})),)
    task = TrainingTask(algorithm=algorithm, envs=envs, eval_env_kwargs=eval_kwargs or {}, steps=1000)
    task = task.model_copy(update=sides or {})
    spec = SimpleNamespace(name="study", task=task, env_infos=[SimpleNamespace(**info)], build_config=dict)
    spec.options, spec.resolve_params = Options(), lambda params: (spec, params)
    run = SimpleNamespace(trial=0, params=params or {}, steps=None)
    text = render_zoo_file(SimpleNamespace(spec=spec), run)
    (entry,) = yaml.safe_load(text).values()
    return "\n".join(line for line in text.splitlines()[:-1] if line.startswith("#")), entry


def parse_eval_arguments(header):
    """Evaluates the values of --eval-env-kwargs, as the Zoo does."""
    words = shlex.split(header.splitlines()[1])
    pairs = (word.split(":", 1) for word in words[words.index("--eval-env-kwargs") + 1 :])
    return {name: eval(value, {"__builtins__": {"float": float}}) for name, value in pairs}


@pytest.mark.parametrize("algorithm", ZOO_NAMES)
def test_name_table_is_invertible(algorithm):
    names, defaults = ZOO_NAMES[algorithm], ALGORITHMS[algorithm].config().model_dump()
    _, entry = export_trial(algorithm)
    assert len(set(names.values())) == len(names)
    assert {name: entry[zoo_name] for name, zoo_name in names.items()} == {
        name: defaults[name] for name in names
    }


@pytest.mark.parametrize(
    ("algorithm", "params", "expected", "note"),
    [
        ("ddpg", {"updates_per_step": 0.25}, {"gradient_steps": 8, "train_freq": 8}, "critic_lr="),
        ("td3", {"noise": "ou"}, {"noise_type": "ornstein-uhlenbeck", "policy_delay": 2}, "ou_theta="),
        ("sac", {"target_entropy": -0.5}, {"target_entropy": -3, "ent_coef": "auto_0.1"}, "temperature_lr="),
        ("dqn", {"target_update": "periodic"}, {"target_update_interval": 400, "tau": 1}, "double=True"),
        ("ppo", {"lr": 1e-5}, {"learning_rate": "lin_1e-05"}, "Every setting has a counterpart"),
        ("ppo", {"max_grad_norm": 0}, {"max_grad_norm": float("inf")}, "Every setting has a counterpart"),
        ("a2c", {"value_coef": 3.0, "gru_size": 8}, {"vf_coef": 1.5, "use_rms_prop": False}, "gru_size=8"),
        ("trpo", {"delta": 0.05, "final_lr_scale": 1.0}, {"target_kl": 0.05}, "entropy_coef="),
    ],
)
def test_hyperparameter_is_translated_or_noted(algorithm, params, expected, note):
    header, entry = export_trial(algorithm, params)
    assert entry.items() >= expected.items() and note in header


@pytest.mark.parametrize("env_id", ["ALE/Pong-v5", "PongNoFrameskip-v4", "Pong-v4"])
def test_atari_preprocessing(env_id):
    env = {"id": env_id, "kwargs": {"frameskip": 3, "max_episode_steps": 10}}
    header, entry = export_trial("ppo", {"hidden": [32], "shared_torso": True}, env, **ATARI)
    assert entry["env_kwargs"] == parse_eval_arguments(header) == {"frameskip": 1, "max_episode_steps": 30}
    assert {"stable_baselines3.common.atari_wrappers.MaxAndSkipEnv": {"skip": 3}} in entry["env_wrapper"]
    assert "AtariWrapper" not in str(entry) and "shared_torso" not in header
    for argument in ("net_arch=[]", "features_dim=32", "share_features_extractor=True"):
        assert argument in entry["policy_kwargs"]


def test_atari_ram_has_no_image_wrappers():
    env = {"id": "ALE/Pong-v5", "kwargs": {"obs_type": "ram"}}
    header, entry = export_trial("ppo", env=env, fields="observation (128,)", actions="Discrete")
    assert (entry["policy"], entry["env_wrapper"]) == ("MlpPolicy", [TO_FLOAT])
    assert parse_eval_arguments(header) == {"obs_type": "ram"}


@pytest.mark.parametrize(
    ("algorithm", "bounded", "expected"), [("ppo", True, True), ("ppo", False, False), ("sac", True, False)]
)
def test_on_policy_actions_are_rescaled(algorithm, bounded, expected):
    _, entry = export_trial(algorithm, bounded_actions=bounded)
    assert (RESCALE in entry["env_wrapper"]) == expected


@pytest.mark.parametrize(
    ("size", "info_fields", "policy"),
    [
        (35, {}, "MlpPolicy"),
        (36, {}, "CnnPolicy"),
        (36, {"byte_images": False}, "MlpPolicy"),
        (36, {"box_ranks": {"observation": 4}}, "MlpPolicy"),
    ],
)
def test_unsupported_image_is_flattened(size, info_fields, policy):
    header, entry = export_trial(
        "dqn", observations="image", fields=f"observation ({size}, 50, 3)", **info_fields
    )
    assert entry["policy"] == policy and "the CNN" in header
    assert (FLATTEN in entry.get("env_wrapper", [])) == (policy == "MlpPolicy")


@pytest.mark.parametrize("observations", ["dict", "other"])
def test_composite_observation_is_flattened_and_normalized(observations):
    _, entry = export_trial("td3", observations=observations, fields="0 (2,), 1/mode (3,)")
    assert entry["env_wrapper"] == [FLATTEN, TO_FLOAT]
    assert entry["normalize"]["norm_obs"] and entry["n_steps"] == 3


def test_dict_with_image_normalizes_box_fields_only():
    fields, ranks = "camera (40, 40, 3), mode (3,), position (2,)", {"camera": 3, "position": 1}
    header, entry = export_trial("sac", observations="dict", fields=fields, box_ranks=ranks)
    assert entry["normalize"]["norm_obs_keys"] == ["position"] and "not applied to mode;" in header
    header, entry = export_trial("sac", observations="dict", fields=fields, box_ranks=None)
    assert "normalize" not in entry and "not applied to mode, position;" in header


@pytest.mark.parametrize("core", ["ddpg", "td3", "sac"])
def test_her_relabels_and_normalizes(core):
    header, entry = export_trial("her", {"core": core, "goals": "final", "relabels": 2}, **GOALS)
    assert "goal_selection_strategy='final', n_sampled_goal=2" in entry["replay_buffer_kwargs"]
    assert ("ent_coef" in entry, "target_noise_clip" in entry) == (core == "sac", core == "td3")
    assert entry["normalize"]["clip_obs"] == 5 and len(entry["normalize"]["norm_obs_keys"]) == 3
    assert "action_penalty=" in header and f"--algo {core}" in header
    assert not any(name in header for name in ("rarity", "noise_std", "target_entropy", "q_filter"))


@pytest.mark.parametrize(
    ("kwargs", "probed_limit", "expected"),
    [({"max_episode_steps": 20}, None, 80), ({}, 50, 200), ({}, None, 10)],
)
def test_her_learning_starts_after_one_episode(kwargs, probed_limit, expected):
    params = {"learning_starts": 10, "n_envs": 4}
    header, entry = export_trial("her", params, {"kwargs": kwargs}, max_episode_steps=probed_limit, **GOALS)
    assert entry["learning_starts"] == expected and "learning_starts=10" in header


def test_her_with_discrete_actions_is_rejected():
    with pytest.raises(InputError, match="needs Box actions"):
        export_trial("her", actions="Discrete", **GOALS)


def test_evaluation_arguments_round_trip_as_literals():
    label = 'it\'s: "1 + 1"\nsecond line é'
    eval_kwargs = {"g": CONSTRUCTOR_DEFAULT, "label": label, "limits": [1.5, float("inf")]}
    header, entry = export_trial("ppo", env={"kwargs": {"g": 5, "mass": 2}}, eval_kwargs=eval_kwargs)
    assert entry["env_kwargs"] == {"g": 5, "mass": 2}
    assert parse_eval_arguments(header) == {"mass": 2, "label": label, "limits": [1.5, float("inf")]}


def test_export_has_no_credential_or_absolute_path():
    env = {
        "id": "/home/user/envs.py:Maze",
        "kwargs": {"api_key": "placeholder", "maps": ["/data/maze.txt"], "size": 3},
        "wrappers": ("/home/user/envs.py:Noisy(scale=2)", "package:Remote(api_key='placeholder')"),
    }
    header, entry = export_trial("ppo", env=env)
    assert entry["env_kwargs"] == {"size": 3}
    assert "api_key: withheld" in header and "the wrapper Noisy" in header
    assert "/home" not in f"{header}{entry}" and "placeholder" not in f"{header}{entry}"


def test_importable_wrappers_are_exported_in_order():
    env = {"wrappers": ("FrameStackObservation(stack_size=2)", "package.wrappers:Noisy")}
    _, entry = export_trial("ppo", env=env)
    stack = {"gymnasium.wrappers.FrameStackObservation": {"stack_size": 2}}
    assert entry["env_wrapper"] == [stack, "package.wrappers.Noisy", TO_FLOAT, RESCALE]


def test_network_options():
    params = {"width": 8, "depth": 3, "critic_depth": 1, "activation": "silu", "layer_norm": True}
    header, entry = export_trial("tqc", params | {"lr_schedule": "cosine", "feature_extractor": "/a/b.py:C"})
    assert (
        "net_arch={'pi': [8, 8, 8], 'qf': [8]}, activation_fn=nn.SiLU, n_critics=2" in entry["policy_kwargs"]
    )
    assert all(name in header for name in ("layer_norm=True", "lr_schedule=cosine", "feature_extractor:"))
    assert "/a/b.py" not in header
    assert export_trial("dqn", {"lr_schedule": "constant", "lr": 0.5})[1]["learning_rate"] == 0.5


def test_one_sided_wrappers_and_masks():
    env = {
        "wrappers": ["ClipReward(max_reward=1)"],
        "kwargs": {"ClipReward.max_reward": 2},
        "has_action_mask": True,
    }
    header, entry = export_trial("dqn", env=env, sides={"train_wrapper_count": 1, "eval_wrappers": ["a.B"]})
    assert entry["env_wrapper"][0] == {"gymnasium.wrappers.ClipReward": {"max_reward": 2}}
    assert all(text in header for text in ("training wrapper ClipReward", "evaluation wrapper B", "masks"))
    assert "env_kwargs" not in entry and "the argument" not in header
