"""The exported file: a header with the Zoo's command and all differences, then each environment's entry."""

import json
import shlex
from collections.abc import Iterator

from tune.errors import InputError
from tune.spec.added_fields import complete_stored_config
from tune.spec.environments import EnvSpec, get_wrapper_prefix
from tune.spec.parsing.files import to_yaml
from tune.spec.registry import ALGORITHMS
from tune.spec.search_space.fields import split_env_arguments
from tune.study.export.rl_zoo.algorithms import TRANSLATORS
from tune.study.export.rl_zoo.entry import build_zoo_entry
from tune.study.export.rl_zoo.environments import format_literal, get_zoo_arguments, get_zoo_id
from tune.study.export.rl_zoo.translation import Settings
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord
from tune.study.model.task import TrainingTask

CONFIG_COMMENT = "For tune's --defaults-from: "
"""Starts the last comment, which holds the complete configuration, including what SB3 cannot express."""


def render_zoo_file(history: History, run: RunRecord) -> str:
    """Returns the Zoo hyperparameter file for `run`. Raises `InputError` for an unsupported algorithm."""
    spec, params = history.spec.resolve_params(run.params)
    task, steps = spec.task, run.steps or spec.task.steps
    if task.is_user_function or task.from_python or task.algorithm not in TRANSLATORS:
        # An algorithm's reference may start with an absolute path.
        name = task.algorithm.rpartition(":")[2]
        raise InputError(f"RL Zoo has no {name}. It has {', '.join(TRANSLATORS)}.")
    values, arguments = split_env_arguments(spec.build_config(params))
    config_type = ALGORITHMS[task.algorithm].config
    values = config_type.parse(complete_stored_config(config_type, values)).model_dump(mode="json")
    entries, commands, notes = {}, [], []
    for base_env, info in zip(task.envs, spec.env_infos, strict=True):
        env = base_env.with_arguments(arguments)
        env_id = get_zoo_id(env)
        entries[env_id], entry_notes = build_zoo_entry(task.algorithm, values, env, info, steps)
        eval_arguments, eval_notes = get_zoo_arguments(env.with_arguments(task.eval_env_kwargs), info)
        notes += entry_notes + eval_notes
        if eval_arguments:
            notes.append("evaluation arguments: the Zoo reads them from the command above only")
        zoo_algorithm = values.get("core", task.algorithm)
        commands.append(_format_command(zoo_algorithm, env_id, eval_arguments, task.eval_episodes))
        notes += _list_environment_differences(task, env)
    if spec.options.eval_policy == "stochastic":
        notes.append("eval_policy=stochastic: the Zoo samples actions on Atari and MiniGrid only")
    if spec.options.score != "final" or spec.options.require:
        notes.append("score and require: the Zoo selects its best model by the mean return")
    if task.dataset:
        notes.append(f"the demonstrations in {task.dataset.short_name}")
    comments = [
        f"Trial {run.trial} of the study {spec.name}. Its scores are tune's: verify them in the Zoo.",
        *commands,
        "What does not carry over to Stable-Baselines3 (SB3):"
        if notes
        else "Every setting has a counterpart.",
        *(f"  {note}" for note in dict.fromkeys(notes)),
        "Implementation details differ, such as weight initialization and running statistics.",
    ]
    if task.algorithm == "ppo" and values["normalize_advantages"]:
        comments.append(
            "Stable-Baselines3's PPO standardizes advantages per minibatch, and tune's per rollout."
        )
    # The extractor's path may be private, and means nothing without the user's file.
    config = {name: value for name, value in values.items() if name != "feature_extractor"}
    footer = _format_comment(CONFIG_COMMENT + json.dumps(config))
    return "".join(map(_format_comment, comments)) + to_yaml(entries) + footer


def _list_environment_differences(task: TrainingTask, env: EnvSpec) -> Iterator[str]:
    """The Zoo has one list of wrappers, for both training and evaluation."""
    if env.has_action_mask:
        yield "action masks: the Zoo ignores them, so invalid actions can occur"
    shared_count = len(env.wrappers) - task.train_wrapper_count
    eval_env = env.with_arguments(task.eval_env_kwargs)
    for index, wrapper in enumerate((*env.wrappers, *task.eval_wrappers)):
        name = get_wrapper_prefix(wrapper).removesuffix(".")
        if index >= len(env.wrappers):
            yield f"the evaluation wrapper {name}: the Zoo does not apply it"
        elif index >= shared_count:
            yield f"the training wrapper {name}: the Zoo also applies it in evaluation"
        elif any(
            env.kwargs.get(k) != eval_env.kwargs.get(k)
            for k in env.kwargs | eval_env.kwargs
            if k.startswith(f"{name}.")
        ):
            yield f"the wrapper {name}: the Zoo evaluates with its training arguments"


def _format_command(algorithm: str, env_id: str, eval_arguments: Settings, eval_episodes: int | None) -> str:
    command = ["python", "-m", "rl_zoo3.train", "--algo", algorithm, "--env", env_id]
    command += ["--conf-file", "THIS_FILE.yml"]
    if eval_episodes:
        command += ["--eval-episodes", str(eval_episodes)]
    if eval_arguments:
        # The Zoo evaluates the text after each colon, so every value is written as a literal.
        pairs = (f"{name}:{format_literal(value)}" for name, value in eval_arguments.items())
        command += ["--eval-env-kwargs", *pairs]
    return shlex.join(command)


def _format_comment(text: str) -> str:
    """Replaces line breaks, which would end the comment, and control characters, which YAML rejects."""
    return f"# {''.join(character if character.isprintable() else ' ' for character in text)}\n"
