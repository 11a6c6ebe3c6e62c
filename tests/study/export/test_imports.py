"""`defaults_from`, and other libraries' hyperparameter names."""

import json
import math
import random
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from tests.utils.studies import search
from tune.cli import cli
from tune.errors import InputError
from tune.spec.environments import EnvInfo, EnvSpec
from tune.spec.options import Options
from tune.spec.parsing.files import parse_mapping, read_mapping, to_yaml
from tune.spec.registry import ALGORITHMS
from tune.spec.search_space.fields import ConfigFields, UntypedFields
from tune.spec.search_space.space import read_layer, resolve_space
from tune.spec.study_file import apply_study_file
from tune.study.export.config import apply_export_file
from tune.study.export.imports import apply_imports
from tune.study.export.rl_zoo import render_zoo_file
from tune.study.export.rl_zoo.algorithms import TRANSLATORS
from tune.study.export.rl_zoo.entry import build_zoo_entry
from tune.study.export.rl_zoo.importing.document import ZooFile
from tune.study.export.rl_zoo.importing.entry import import_zoo_entry
from tune.study.export.rl_zoo.names import INACTIVE_NAMES
from tune.study.model.task import TrainingTask

ENV = EnvSpec(id="Some-v1")
SHAPES = "observation (3,) with Box actions (6,)"
INFO = EnvInfo("Box", True, "control", False, False, action_size=6, shapes=SHAPES, max_episode_steps=20)
ZOO_FILE = """
default: {policy: MlpPolicy, n_timesteps: 10}
CartPole-v1: &shared
  policy: 'MlpPolicy'
  n_timesteps: !!float 3e4
  n_steps: 48
  learning_rate: lin_4e-4
  vf_coef: .25
  clip_range: lin_0.3
  normalize: "{'norm_obs': False}"
  policy_kwargs: "dict(log_std_init=-1,
                       activation_fn=nn.ReLU, net_arch=dict(pi=[16], vf=[24]))"
Pendulum-v1:
  <<: *shared
  gamma: 0.9
"""


@pytest.fixture(autouse=True)
def enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("zoo.yml").write_text(ZOO_FILE)


def translate(algorithm, **values):
    return apply_imports(Options.parse({"algorithm": algorithm, **values}))


def import_entry(algorithm, env="Pendulum", options=None, **entry):
    Path("entry.yml").write_text(to_yaml({"default": {"policy": "MlpPolicy", **entry}}))
    return translate(algorithm, env=env, defaults_from="entry.yml", **options or {}).defaults


def test_zoo_entry_as_baseline(caplog):
    result = CliRunner().invoke(cli, "space ppo --env Pendulum --defaults-from zoo.yml --json")
    expected = {"rollout_steps": 48, "batch_size": 48, "lr": 4e-4, "final_lr_scale": 0, "gamma": 0.9}
    expected |= {"value_coef": 0.5, "hidden": [16], "critic_hidden": [24], "activation": "relu"}
    expected |= {"normalize_observations": False, "normalize_rewards": True}
    expected |= {"n_envs": 1, "epochs": 10, "entropy_coef": 0}  # SB3's defaults.
    expected |= {"clip_eps": 0.3, "final_clip_scale": 0}
    defaults = json.loads(result.stdout)["defaults"]
    assert {name: defaults[name] for name in expected} == expected
    assert defaults["initial_log_std"] == pytest.approx(-1 - math.log(2))  # Its torque is in [-2, 2].
    assert "entry Pendulum-v1 of zoo.yml" in caplog.text and "n_timesteps" in caplog.text


def test_single_run_trains_the_baseline():
    values = {"algorithm": "ppo", "env": "CartPole", "defaults_from": "zoo.yml", "set": {"n_steps": 96}}
    options, _ = apply_export_file(Options.parse(values))
    assert (options.set["rollout_steps"], options.set["lr"]) == (96, 4e-4)


def test_study_file_path_is_relative():
    Path("studies").mkdir()
    Path("studies/a.yaml").write_text("{algorithm: ppo, env: Acrobot, defaults_from: ../zoo.yml}")
    options = apply_imports(apply_study_file(Options(algorithm="studies/a.yaml")))
    assert options.defaults["rollout_steps"] == 2048 and apply_imports(options) == options


def test_unit_conversions():
    dqn = import_entry("dqn", "CartPole", train_freq=50, gradient_steps=25, target_update_interval=10)
    assert (dqn["updates_per_step"], dqn["target_period"], dqn["double"]) == (0.5, 25, False)
    sac = import_entry("sac", ent_coef="auto_0.3", train_freq=[1, "episode"], gradient_steps=-1)
    assert (sac["initial_temperature"], sac["rollout_steps"], sac["updates_per_step"]) == (0.3, 200, 1)
    assert sac["actor_lr"] == sac["critic_lr"] == sac["temperature_lr"] == 3e-4
    assert import_entry("td3")["noise_std"] == 0


@pytest.mark.parametrize(
    ("algorithm", "entry"),
    [
        ("ppo", {"use_sde": True}),
        ("ppo", {"frame_stack": 2}),
        ("ppo", {"env_wrapper": ["wrappers.History"]}),
        ("ppo", {"env_kwargs": {"g": 3}}),
        ("ppo", {"policy_kwargs": "dict(activation_fn=nn.Softplus)"}),
        ("ppo", {"policy_kwargs": "dict(net_arch=open('evaluated', 'w'))"}),
        ("ppo", {"buffer_size": 10}),
        ("ppo", {"n_steps": "many"}),
        ("sac", {"ent_coef": 0.1}),
        ("sac", {"normalize": True}),
        ("td3", {"replay_buffer_class": "HerReplayBuffer"}),
    ],
)
def test_setting_refused_by_name_until_replaced(algorithm, entry):
    (name,) = entry
    with pytest.raises(InputError, match=name):
        import_entry(algorithm, **entry)
    assert not Path("evaluated").exists()
    if name != "n_steps":
        assert import_entry(algorithm, options={"defaults": {name: None}}, **entry) == import_entry(algorithm)


def test_wrapper_of_the_study_accepted():
    options = {"wrappers": "FrameStackObservation(stack_size=2)"}
    assert import_entry("ppo", options=options, frame_stack=2) == import_entry("ppo")


def test_file_of_another_algorithm_refused():
    Path("zoo.yml").rename("a2c.yml")
    with pytest.raises(InputError, match="for a2c, not ppo"):
        translate("ppo", env="CartPole", defaults_from="a2c.yml")


def test_export_as_baseline_of_a_resumed_study():
    Path("best.yaml").write_text(to_yaml(export := search(trials=3).export()))
    options = {"storage": "tune.db", "defaults_from": "best.yaml"}
    search(trials=1, **options)
    assert search(trials=2, **options).history.get_baseline().params == export["config"]
    Path("best.yaml").write_text("x: 0.125")
    with pytest.raises(InputError, match="other settings"):
        search(trials=3, **options)


def sample_config(algorithm, rng):
    entry = ALGORITHMS[algorithm]
    fields = ConfigFields(entry.config, UntypedFields({}))
    space = resolve_space([read_layer(read_mapping(entry.space), fields)], entry.config().model_dump())
    values = space.from_unit_cube(rng.random() for _ in space.searched)
    choices = {
        "activation": ["tanh", "relu", "silu"],
        "critic_hidden": [[], [8, 4]],
        "final_lr_scale": [0, 0.3, 1],
        "noise": ["gaussian", "ou"],
        "target_update": ["polyak", "periodic"],
        "core": ["ddpg", "td3", "sac"],
        "optimizer": ["adam", "rmsprop"],
        "final_clip_scale": [0, 0.3, 1],
        "target_kl": [0, 0.02],
    }
    values |= {name: rng.choice(each) for name, each in choices.items() if name in entry.config.model_fields}
    return entry.config.parse(values).model_dump(mode="json")


def render_export(algorithm, config):
    task = TrainingTask(algorithm=algorithm, envs=(ENV,), steps=1000)
    spec = SimpleNamespace(name="study", task=task, env_infos=[INFO], build_config=dict, options=Options())
    spec.resolve_params = lambda params: (spec, params)
    return render_zoo_file(SimpleNamespace(spec=spec), SimpleNamespace(trial=0, params=config, steps=None))


def import_export(algorithm, text):
    return ZooFile(Path("tuned.yml"), parse_mapping(text), text).import_entry(
        ENV.id, algorithm, ENV, INFO, {}
    )[0]


@pytest.mark.parametrize("algorithm", TRANSLATORS)
def test_round_trip_returns_every_value(algorithm):
    rng = random.Random(0)
    for config in (sample_config(algorithm, rng) for _ in range(3)):
        assert import_export(algorithm, render_export(algorithm, config)) == config


@pytest.mark.parametrize("algorithm", TRANSLATORS)
def test_settings_alone_change_only_reported_values(algorithm):
    rng = random.Random(1)
    for config in (sample_config(algorithm, rng) for _ in range(5)):
        entry, notes = build_zoo_entry(algorithm, config, ENV, INFO, 1000)
        imported, _ = import_zoo_entry(algorithm, config.get("core", algorithm), entry, ENV, INFO)
        changed = {name for name, value in imported.items() if value != pytest.approx(config[name])}
        reported = {re.match(r"\w+", note)[0] for note in notes}
        # SB3 counts these in coarser units.
        rounded = {"value_steps", "target_period", *(["tau"] if algorithm == "dqn" else [])}
        unused = {*INACTIVE_NAMES, *(["ou_theta"] if config.get("noise") == "gaussian" else [])}
        if algorithm == "her":
            unused |= (
                config.keys() - ALGORITHMS[config["core"]].config.model_fields.keys() - {"goals", "relabels"}
            )
        assert changed - reported - rounded - unused == set()


def test_edited_export_is_read_from_its_settings():
    config = ALGORITHMS["ddpg"].config(gamma=0.5, critic_lr=0.125).model_dump(mode="json")
    text = render_export("ddpg", config).replace("gamma: 0.5", "gamma: 0.75")
    imported = import_export("ddpg", text)
    assert (imported["gamma"], imported["critic_lr"]) == (0.75, config["actor_lr"])


@pytest.mark.parametrize(
    ("algorithm", "given", "expected"),
    [
        ("ppo", {"learning_rate": 0.1, "n_steps": 64}, {"lr": 0.1, "rollout_steps": 64}),
        ("dqn", {"n_steps": 2, "end_e": 0.1}, {"n_step": 2, "final_epsilon": 0.1}),
        ("td3", {"learning_rate": 0.1}, {"actor_lr": 0.1, "critic_lr": 0.1}),
        ("a2c", {"learning_rate": "lin_0.1"}, {"lr": 0.1, "final_lr_scale": 0, "lr_schedule": "linear"}),
        ("ppo", {"vf_coef": 0.5, "n_epochs": 3}, {"value_coef": 1, "epochs": 3}),
        ("ppo", {"vf_coef": 0.5, "update-epochs": 3}, {"value_coef": 0.5, "epochs": 3}),
        ("trpo", {"target_kl": 0.1, "env.n_steps": 3}, {"delta": 0.1, "env.n_steps": 3}),
        ("ppo,dqn", {"clip_range": 0.1, "dqn.n_steps": 2}, {"ppo.clip_eps": 0.1, "dqn.n_step": 2}),
        ("mine.py:train", {"learning_rate": 0.1}, {"learning_rate": 0.1}),
    ],
)
def test_names_translated(algorithm, given, expected, caplog):
    options = translate(algorithm, set=given, defaults=given, enqueue=given)
    assert options.set == options.defaults == options.enqueue[0].values == expected
    assert ("Translated" in caplog.text) == (given != expected)


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("sac", {"set": {"gradient_steps": 2}}, "Use updates_per_step"),
        ("ppo", {"set": {"vf_coef": 0.5}}, "ambiguous"),
        ("ppo", {"set": {"use_sde": True}}, "no counterpart of use_sde"),
        ("ppo", {"set": {"total_timesteps": 5}}, "--steps"),
        ("ppo", {"set": {"lr": 0.1, "learning_rate": 0.2}}, "both set lr"),
        ("sac", {"space": {"learning_rate": {"low": 0.1, "high": 0.2}}}, "searches separately"),
    ],
)
def test_names_refused_with_hint(algorithm, options, message):
    with pytest.raises(InputError, match=message):
        translate(algorithm, **options)


def test_names_in_sweep_and_condition():
    parameters = {"model.vf_coef": {"min": 0.25, "max": 0.5}, "n_epochs": {"values": [1, 2]}}
    entries = translate("ppo", space={"parameters": parameters}).space.values
    assert (entries["value_coef"]["high"], entries["epochs"]) == (1, {"choices": [1, 2]})
    space = {"gamma": {"choices": [0.9], "when": {"n_epochs": 2}}}
    assert translate("ppo", space=space).space.values["gamma"]["when"] == {"epochs": 2}


def test_sweep_goal_applies_to_own_function_only():
    sweep = {"metric": {"goal": "minimize"}, "parameters": {"x": {"values": [0.25, 0.75]}}}
    assert search(space=sweep, sampler="grid").best_params == {"x": 0.25}
    assert translate("ppo", space=sweep).direction == "maximize"


def test_baseline_file_is_for_the_first_of_several_algorithms():
    Path("ppo.yml").write_text(ZOO_FILE)
    Path("best.yaml").write_text("algorithm: ppo\nconfig: {rollout_steps: 48, gamma: 0.9}")
    for file in ("ppo.yml", "best.yaml"):
        options = {"env": "CartPole", "defaults_from": file, "defaults": {"gamma": 0.5}}
        defaults = apply_imports(Options.parse(options | {"algorithm": "ppo,dqn"})).defaults
        assert (defaults["ppo.rollout_steps"], defaults["gamma"]) == (48, 0.5) and "ppo.gamma" not in defaults
        with pytest.raises(InputError, match=r"ppo, not (of )?dqn"):
            apply_imports(Options.parse(options | {"algorithm": "dqn,ppo"}))


def test_names_for_several_algorithms():
    entry = {"algorithm": "dqn", "learning_rate": 0.002, "n_steps": 3}
    options = {"algorithm": "ppo,dqn", "enqueue": [entry], "set": {"ppo.n_steps": 64}}
    translated = apply_imports(Options.parse(options))
    assert translated.enqueue[0].values == {"algorithm": "dqn", "lr": 0.002, "n_step": 3}
    assert translated.set == {"ppo.rollout_steps": 64}
    with pytest.raises(InputError, match=r"Use ppo\.rollout_steps or dqn\.n_step"):
        apply_imports(Options.parse(options | {"set": {"n_steps": 64}}))
