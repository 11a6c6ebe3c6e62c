from pathlib import Path

import pytest

from tune.api import ExecutionKeywords, RunKeywords
from tune.errors import InputError
from tune.spec.added_fields import complete_stored_config
from tune.spec.config import BaseConfig
from tune.spec.options import RUN_STATE_OPTIONS, Options, Resume
from tune.spec.parsing.files import read_mapping
from tune.spec.registry import ALGORITHMS
from tune.spec.study_file import apply_study_file
from tune.study.execution.single_run import prepare_single_run
from tune.study.export.config import apply_export_file
from tune.study.planning.builder import make_study_spec
from tune.study.planning.problem import Problem

SHIPPED = sorted((Path(__file__).parents[2] / "studies").glob("*.yaml"))


def list_command_options(command):
    return {name for name, flag in Options.list_flags() if command in flag.commands.split()}


def test_every_option_has_help_and_one_resume_rule():
    assert sorted(name for rule in Resume for name in Options.list_names(rule)) == sorted(
        Options.model_fields
    )
    assert all(field.description for field in Options.model_fields.values())


def test_keywords_match_flags():
    script_keywords = {"command", "command_directory"}  # On a command line, these are `--` and the shell's.
    assert RunKeywords.__annotations__.keys() - script_keywords - {"callbacks"} == list_command_options("run")
    assert {*ExecutionKeywords.__annotations__, "steps"} - {"callbacks"} == list_command_options("confirm")
    without_flag = {"algorithm", "dataset_digest", *script_keywords, *RUN_STATE_OPTIONS}
    assert Options.model_fields.keys() - list_command_options("run") == without_flag


def test_flag_spellings_as_keys():
    pairs = {"a": 1}
    options = Options.parse(
        {"algo": "ppo", "wrapper": "a.B", "default": pairs, "env_kwarg": pairs, "eval-env-kwarg": pairs}
    )
    assert (options.algorithm, options.wrappers) == ("ppo", ("a.B",))
    assert options.defaults == options.env_kwargs == options.eval_env_kwargs == pairs
    with pytest.raises(InputError, match="Unknown option 'episodes'"):
        Options.parse({"episodes": 3})


def test_study_file_merge_and_relative_paths(tmp_path):
    (tmp_path / "space.yaml").write_text("tau: {low: 0.1, high: 0.2}")
    (tmp_path / "study.yaml").write_text(
        "algorithm: ddpg\nenv: maze.py:Maze\nspace: space.yaml\nsteps: 1e5\ntrials: '7'\ntrial-timeout: 2m\n"
        "set: {gamma: '0.9', n_step: 2}"
    )
    overrides = Options.parse({"algorithm": str(tmp_path / "study.yaml"), "trials": 9, "set": {"n_step": 4}})
    options = apply_study_file(overrides)
    assert (options.algorithm, options.steps, options.trials, options.trial_timeout) == (
        "ddpg",
        100_000,
        9,
        120,
    )
    assert options.env == (f"{tmp_path.resolve()}/maze.py:Maze",)
    assert options.set == {"gamma": 0.9, "n_step": 4} and list(options.space.values) == ["tau"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algorithm: ddpg\ntrails: 3", "Unknown option 'trails'. Did you mean 'trials'"),
        ("algorithm: ddpg\ntrials: 0", "trials=0 is not possible"),
        ("algorithm: ddpg\ntimeout: soon", "timeout='soon' is not possible: Input should be a duration"),
        ("algorithm: ddpg\nconfirm-seeds: 1\nconfirm_seeds: 2", "given twice"),
        ("algorithm: ddpg\nspace: missing.yaml", "missing.yaml: No such file"),
        ("env: Pendulum", "`algorithm` is missing"),
        ("algorithm: ddpg\nconfig: {}", "tune train"),
    ],
)
def test_invalid_study_file(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"study\.yaml: .*{message}"):
        apply_study_file(Options(algorithm=str(tmp_path / "study.yaml")))


@pytest.mark.parametrize(
    "path", [path for path in SHIPPED if not path.stem.startswith("preset-")], ids=lambda p: p.stem
)
def test_shipped_study_files(path):
    options = apply_study_file(Options(algorithm=str(path)))
    spec = make_study_spec(path.stem, options, Problem.from_options(options))
    assert options.study == path.stem and spec.space.searched


@pytest.mark.parametrize(
    "path", [path for path in SHIPPED if path.stem.startswith("preset-")], ids=lambda p: p.stem
)
def test_presets_match_scored_config(path):
    options, _ = apply_export_file(Options(algorithm=str(path)))
    (run, _), preset = prepare_single_run(options, Problem.from_options(options)), read_mapping(path)
    expected = complete_stored_config(ALGORITHMS[preset["algorithm"]].config, preset["config"])
    assert (run.params, run.steps) == (expected, preset["source"]["fresh_seeds"]["steps"])


def test_required_hyperparameter():
    class CustomConfig(BaseConfig):
        caution: float

    with pytest.raises(InputError, match="`caution` is missing"):
        CustomConfig.parse({})
