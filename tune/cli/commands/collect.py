import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from tune.cli import options
from tune.cli.commands.play import translate_env_errors
from tune.cli.output import print_json, reserve_stdout
from tune.spec.output_paths import translate_write_errors


@click.command(short_help="Record a dataset from a saved policy.", cls=options.Command)
@click.argument("policy", type=click.Path(path_type=Path))
@click.option("--episodes", metavar="N", help="[default: 100]")
@click.option("--random-episodes", metavar="FRACTION", help="The fraction of fully random episodes.")
@click.option("--random-actions", metavar="FRACTION", help="The random action rate in other episodes.")
@click.option("--noise", metavar="STD", help="Gaussian noise on continuous actions, which span -1 to 1.")
@click.option("--overwrite", is_flag=True, help="Replace an existing dataset.")
@options.as_json
def collect(policy: Path, overwrite: bool, as_json: bool, **values: Any) -> None:
    """Record a Minari dataset by running a saved policy, for --dataset of `tune run` and `tune train`."""
    from tune.cli.policy_loading import open_policy
    from tune.display import text
    from tune.envs.datasets.reader import get_dataset_directory
    from tune.envs.probe import inspect_env
    from tune.spec.datasets import resolve_dataset_name
    from tune.spec.parsing.validation import validate_model
    from tune.training.inference.collection import CollectionOptions, collect_dataset
    from tune.training.inference.evaluation import inherit_masking
    from tune.training.inference.policy import LoadedPolicy

    explicit = {k: v for k in CollectionOptions.model_fields if (v := values.pop(k)) is not None}
    mixture, parsed = validate_model(CollectionOptions, explicit), options.parse_options(values)
    name = resolve_dataset_name(str(parsed.dataset))
    with reserve_stdout(as_json):
        checkpoint, env = open_policy(policy, parsed)
        loaded, directory = LoadedPolicy(checkpoint, parsed.algorithm), get_dataset_directory(name)
        env = inherit_masking(checkpoint.header, env, inspect_env(env))
        bar: Any = click.progressbar(length=mixture.episodes, file=sys.stderr, hidden=not sys.stderr.isatty())
        with translate_env_errors(), translate_write_errors(directory), bar:
            summary = collect_dataset(loaded, env, name, mixture, overwrite, lambda: bar.update(1))
    episodes = text.pluralize_count(summary.episodes, "episode")
    totals = f"{summary.steps:,} steps, mean return {text.format_score(summary.mean_return)}"
    text.print_line(
        text.make_console(stderr=as_json), f"Wrote {episodes} of {env.id} to {directory}: {totals}"
    )
    if as_json:
        print_json({**asdict(summary), "folder": directory, "env": env.id})
