"""Utilities shared by the learning benchmarks."""

SEEDS = (1001, 1002, 1003)
"""Held out: no default was selected on these seeds."""


def start_training(name, env_name, steps, seed, episodes, cleanup, values=(), dataset=None):
    """Returns the loop and step count of a run. `values` override the defaults, and `steps` may be None."""
    from tune.envs.names import resolve_env
    from tune.envs.probe import inspect_env
    from tune.spec.registry import find_algorithm
    from tune.training.core.run_spec import RunSpec
    from tune.training.loops.base import start_loop

    algorithm, env = find_algorithm(name), resolve_env(env_name)
    info = inspect_env(env)
    config, steps = algorithm.build_config(info, dict(values)), steps or algorithm.get_default_steps(info)
    return start_loop(
        RunSpec(algorithm.recipe, config, env, env, steps, seed, episodes, dataset=dataset), cleanup
    ), steps


def format_verdict(goals_met):
    return "yes" if sum(goals_met) >= 2 else "NO"


def format_values(values, format_spec):
    return "; ".join(format(value, format_spec) for value in values)


def is_selected(name, filters):
    return not filters or bool(set(filters) & set(name.split()))
