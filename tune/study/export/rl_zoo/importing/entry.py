"""Translation of one entry of a Zoo file to tune's hyperparameters."""

from tune.errors import InputError
from tune.spec.environments import EnvInfo, EnvSpec
from tune.spec.parsing.files import parse_quoted_numbers
from tune.spec.registry import ALGORITHMS
from tune.spec.search_space.sweeps.entries import round_significant
from tune.study.export.rl_zoo.entry import build_zoo_entry
from tune.study.export.rl_zoo.importing.algorithms import IMPORTERS, import_hindsight, import_learning_rate
from tune.study.export.rl_zoo.importing.environments import import_environment
from tune.study.export.rl_zoo.importing.policies import import_policy
from tune.study.export.rl_zoo.importing.sb3_defaults import SB3_DEFAULTS
from tune.study.export.rl_zoo.importing.state import EntryImport
from tune.study.export.rl_zoo.names import INACTIVE_NAMES, ZOO_NAMES, get_fixed_values
from tune.study.export.rl_zoo.translation import Settings

_UNUSED_SETTINGS = (
    *("n_timesteps", "seed", "verbose", "device", "tensorboard_log", "stats_window_size", "monitor_kwargs"),
    *("optimize_memory_usage", "max_episode_length", "model_class"),
    *("sde_sample_freq", "use_sde_at_warmup"),  # These apply with `use_sde` only.
)


class UntranslatableEntry(InputError):
    """An entry has settings that tune cannot represent."""

    def __init__(self, refusals: dict[str, str]) -> None:
        self.setting_names = list(refusals)
        super().__init__(
            "These settings cannot be translated:"
            + "".join(f"\n  {reason}" for reason in refusals.values())
            + "\nTo import the rest, replace each with --default NAME=VALUE. null selects SB3's default."
        )


def import_zoo_entry(
    algorithm: str, core: str, entry: Settings, env: EnvSpec, info: EnvInfo
) -> tuple[Settings, list[str]]:
    """Returns tune's values for `entry`, and a note for each difference that remains.

    Args:
        algorithm: tune's algorithm.
        core: The Zoo's algorithm, which differs from `algorithm` for `her` only.
        entry: The settings for one environment. An omitted or null setting has SB3's default.
        env: The study's environment.
        info: The probed properties of `env`.

    Raises:
        InputError: A value is invalid, or a setting has no counterpart (`UntranslatableEntry`).
    """
    settings = {
        str(name): value if name in ("env_kwargs", "env_wrapper") else parse_quoted_numbers(value)
        for name, value in entry.items()
        if value is not None and name not in _UNUSED_SETTINGS
    }
    state = EntryImport(algorithm, core, SB3_DEFAULTS[core] | settings, env, info)
    state.values = get_fixed_values(core) | {"core": core}
    state.values |= {name: state.settings.pop(zoo_name) for name, zoo_name in ZOO_NAMES[core].items()}
    import_learning_rate(state)
    IMPORTERS[core](state)
    if algorithm == "her":
        import_hindsight(state)
    elif str(buffer_class := state.settings.get("replay_buffer_class")).endswith("HerReplayBuffer"):
        state.settings.pop("replay_buffer_kwargs", None)
        del state.settings["replay_buffer_class"]
        state.refuse_setting("replay_buffer_class", buffer_class, "use tune's algorithm `her`")
    config_type = ALGORITHMS[algorithm].config
    exported = build_zoo_entry(algorithm, config_type().model_dump(mode="json"), env, info, None)[0]
    import_policy(state, is_action_rescaled=import_environment(state, exported))
    if state.settings.pop("use_sde", False):
        state.refuse_setting("use_sde", True, "tune has no state-dependent exploration (gSDE)")
    for name, value in state.settings.items():
        state.refuse_setting(name, value, f"tune's {algorithm} has no counterpart")
    if state.refusals:
        raise UntranslatableEntry(state.refusals)
    values = {
        name: round_significant(value) if isinstance(value, float) else value
        for name, value in state.values.items()
        if name in config_type.model_fields
    }
    config = config_type.parse(values).model_dump(mode="json")
    # DQN uses one of `tau` and `target_period`.
    if unset := state.fields.keys() - {*values, *INACTIVE_NAMES, "tau", "target_period"}:
        state.differences.append(
            f"{', '.join(sorted(unset))}: SB3 has no such setting, so tune's default applies"
        )
    return {name: config[name] for name in config if name in values}, state.differences
