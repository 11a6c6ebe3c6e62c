"""An entry's `policy` and `policy_kwargs`, as tune's network hyperparameters."""

import math
from contextlib import closing
from typing import Any

from tune.errors import InputError
from tune.spec.search_space.sweeps.entries import check_number
from tune.study.export.rl_zoo.importing.literals import parse_keyword_arguments
from tune.study.export.rl_zoo.importing.sb3_defaults import CNN_FEATURE_COUNT, MLP_SIZES
from tune.study.export.rl_zoo.importing.state import EntryImport
from tune.study.export.rl_zoo.names import ACTIVATIONS

_POLICIES = ("MlpPolicy", "CnnPolicy", "MultiInputPolicy")


def import_policy(state: EntryImport, is_action_rescaled: bool) -> None:
    """Translates `state.policy_kwargs`, and refuses the arguments that remain."""
    arguments, policy = state.policy_kwargs, state.settings.pop("policy", "MlpPolicy")
    is_cnn, has_images = policy == "CnnPolicy", state.info.kind == "pixels"
    if policy not in _POLICIES:
        state.refuse_setting("policy", policy, f"tune has counterparts of {', '.join(_POLICIES)}")
    elif is_cnn and not has_images:
        state.refuse_setting("policy", policy, f"{state.env.id} has no image observation")
    elif has_images and not is_cnn:
        state.differences.append(f"policy={policy}: tune encodes images with its own CNN")
    _import_activation(state)
    _import_layer_sizes(state, is_cnn)
    if state.core == "tqc":
        state.values["n_critics"] = arguments.pop("n_critics", 2)
    elif arguments.get("n_critics") == (1 if state.core == "ddpg" else 2):
        del arguments["n_critics"]
    if state.is_on_policy:
        log_std = check_number(arguments.pop("log_std_init", 0.0), "log_std_init")
        is_in_env_units = state.info.actions == "Box" and not is_action_rescaled
        state.values["initial_log_std"] = log_std - (_get_log_action_scale(state) if is_in_env_units else 0)
    if arguments.pop("ortho_init", True) is False:
        state.differences.append("ortho_init=False: tune has its own weight initialization")
    optimizer_arguments = parse_keyword_arguments("optimizer_kwargs", arguments.pop("optimizer_kwargs", {}))
    if optimizer_arguments.keys() - {"eps"}:
        arguments["optimizer_kwargs"] = optimizer_arguments
    if arguments:
        state.refuse_setting("policy_kwargs", arguments, "tune has no counterpart of these arguments")


def _import_activation(state: EntryImport) -> None:
    name = state.policy_kwargs.get("activation_fn", "nn.Tanh" if state.is_on_policy else "nn.ReLU")
    for activation, class_name in ACTIVATIONS.items():
        if f".{name}".endswith(f".{class_name}"):
            state.policy_kwargs.pop("activation_fn", None)
            state.values |= {"activation": activation, "critic_activation": activation}


def _import_layer_sizes(state: EntryImport, is_cnn: bool) -> None:
    arguments, values, is_actor_critic = state.policy_kwargs, state.values, state.core in MLP_SIZES
    cnn_default = [256, 256] if is_actor_critic else []
    sizes = arguments.pop("net_arch", cnn_default if is_cnn else MLP_SIZES.get(state.core, [64, 64]))
    actor_sizes, critic_sizes = _split_layer_sizes(sizes, "vf" if state.is_on_policy else "qf")
    is_shared = arguments.pop("share_features_extractor", state.is_on_policy) and is_cnn
    if is_cnn and is_actor_critic:
        state.differences.append("policy=CnnPolicy: tune's CNN has no final ReLU layer of its own")
    elif is_cnn:
        # The linear layer that ends SB3's CNN is tune's first hidden layer.
        extractor = parse_keyword_arguments(key := "features_extractor_kwargs", arguments.pop(key, {}))
        width = extractor.pop("features_dim", CNN_FEATURE_COUNT)
        arguments |= {key: extractor} if extractor else {}
        if not (actor_sizes or critic_sizes):
            values["activation"] = "relu"
        actor_sizes, critic_sizes = [width, *actor_sizes], [width, *critic_sizes]
    values["shared_torso"] = bool(
        is_shared and actor_sizes == critic_sizes and "shared_torso" in state.fields
    )
    if is_shared and not (values["shared_torso"] and len(actor_sizes) == 1):
        state.differences.append("share_features_extractor=True: tune shares all hidden layers or none")
    values |= {"hidden": actor_sizes, "critic_hidden": [] if critic_sizes == actor_sizes else critic_sizes}
    if not (actor_sizes and critic_sizes) or (
        values["critic_hidden"] and "critic_hidden" not in state.fields
    ):
        arguments["net_arch"] = sizes


def _split_layer_sizes(sizes: Any, critic_key: str) -> tuple[list[Any], list[Any]]:
    match sizes:
        case [dict() as separate] | (dict() as separate) if separate.keys() <= {"pi", critic_key}:
            if all(isinstance(each, list) for each in separate.values()):
                return separate.get("pi", []), separate.get(critic_key, [])
        case list() if all(type(size) is int for size in sizes):
            return sizes, sizes
    raise InputError(
        f"net_arch must be a list of sizes or dict(pi=[...], {critic_key}=[...]), got {sizes!r}."
    )


def _get_log_action_scale(state: EntryImport) -> float:
    """Returns the log of half the action range: SB3's Gaussian is in these units, and tune's in [-1, 1]."""
    if not state.info.bounded_actions:
        state.differences.append("log_std_init: tune scales the bounded action dimensions to [-1, 1]")
        return 0.0
    if state.info.compiled and ":" in state.env.id:
        state.differences.append("log_std_init: read as if the actions were in [-1, 1]")
        return 0.0
    from gymnasium.spaces.utils import flatten_space

    from tune.envs.factory import make_env

    with closing(make_env(state.env.model_copy(update={"isolated": state.info.shares_state}))) as env:
        space: Any = flatten_space(env.action_space)
    log_scales = [math.log(width / 2) for width in (space.high - space.low).tolist() if width > 0] or [0.0]
    if max(log_scales) - min(log_scales) > 1e-6:
        state.differences.append("log_std_init: the action ranges differ, so tune uses their geometric mean")
    return sum(log_scales) / len(log_scales)
