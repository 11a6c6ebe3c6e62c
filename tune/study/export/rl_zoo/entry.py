"""One environment's entry in a Zoo hyperparameter file."""

import math

from tune.spec.environments import EnvInfo, EnvSpec
from tune.study.export.rl_zoo.algorithms import TRANSLATORS
from tune.study.export.rl_zoo.atari import add_atari_wrappers, has_atari_preprocessing
from tune.study.export.rl_zoo.environments import translate_environment
from tune.study.export.rl_zoo.names import INACTIVE_NAMES, ZOO_NAMES, get_fixed_values
from tune.study.export.rl_zoo.spaces import translate_actions, translate_observations
from tune.study.export.rl_zoo.translation import Settings, Translation


def build_zoo_entry(
    algorithm: str, values: Settings, env: EnvSpec, info: EnvInfo, steps: int | None
) -> tuple[Settings, list[str]]:
    """Returns the Zoo's settings for the validated configuration `values`, and a note for each difference."""
    state = Translation(algorithm, values, env, info)
    settings = state.settings
    settings |= {"policy": None, "n_timesteps": steps}
    zoo_algorithm = values.get("core", algorithm)
    for name, zoo_name in ZOO_NAMES[zoo_algorithm].items():
        settings[zoo_name] = state.pop_value(name)
    if settings.get("max_grad_norm") == 0:  # SB3 would clip every gradient to zero.
        settings["max_grad_norm"] = math.inf
    TRANSLATORS[algorithm](state)
    # These calls append wrappers, innermost first.
    if has_atari_preprocessing(env, info):
        add_atari_wrappers(state)
    translate_environment(state)
    translate_observations(state)
    translate_actions(state)
    if state.wrappers:
        settings["env_wrapper"] = state.wrappers
    arguments = ", ".join(f"{name}={value}" for name, value in state.policy_kwargs.items())
    settings["policy_kwargs"] = f"dict({arguments})"
    state.discard_values(*INACTIVE_NAMES)
    if state.remaining.pop("feature_extractor", ""):  # Its value may hold a private path.
        state.notes.append("feature_extractor: port it to PyTorch, and pass it as features_extractor_class")
    fixed_values = get_fixed_values(zoo_algorithm)
    for name, value in state.remaining.items():
        if name not in fixed_values:
            state.notes.append(f"{name}={value}: SB3 has no such setting")
        elif value != fixed_values[name]:
            state.notes.append(f"{name}={value}: SB3 always uses {fixed_values[name]}")
    return settings, state.notes
