"""The policy, wrappers and normalization that give Stable-Baselines3 tune's observations and actions."""

import re

from tune.study.export.rl_zoo.atari import has_atari_preprocessing, is_atari
from tune.study.export.rl_zoo.translation import Settings, Translation

MIN_CNN_IMAGE_SIZE = 36
"""Stable-Baselines3's NatureCNN fails on an image with a shorter side."""
HER_OBSERVATION_CLIP = 5.0
GOAL_KEYS = ("observation", "achieved_goal", "desired_goal")
_FIELD_SHAPE = re.compile(r"(.+?) \((\d+(?:, \d+)*),?\)(?:, |$)")

type Shapes = dict[str, tuple[int, ...]]


def translate_actions(state: Translation) -> None:
    """SB3's off-policy algorithms rescale actions to [-1, 1] themselves; the on-policy ones do not."""
    if not state.is_on_policy or state.info.actions != "Box":
        return
    if state.info.bounded_actions:
        bounds = {"min_action": -1.0, "max_action": 1.0}
        state.wrappers.append({"gymnasium.wrappers.RescaleAction": bounds})
    else:
        state.notes.append("initial_log_std: SB3 rescales no action dimension to [-1, 1]")


def translate_observations(state: Translation) -> None:
    """Selects the policy class, observation wrappers and normalization settings."""
    settings = state.settings
    shapes = _parse_shapes(state.info.shapes)
    images: Shapes = {name: shape for name, shape in shapes.items() if len(shape) == 3}
    normalize = {"norm_obs": state.pop_value("normalize_observations")}
    limitation = _find_cnn_limitation(state, images) if images else None
    if state.algorithm == "her" or (images and not limitation and state.info.observations == "dict"):
        settings["policy"] = "MultiInputPolicy"
        _translate_dict(state, shapes, images, normalize)
        if limitation:
            state.notes.append(f"the CNN: SB3's {limitation}; convert the images with a wrapper")
    elif images and not limitation:
        settings["policy"] = "CnnPolicy"
        normalize["norm_obs"] = False
        _translate_cnn(state)
    else:
        settings["policy"] = "MlpPolicy"
        if limitation:
            state.notes.append(f"the CNN: SB3's {limitation}, so an MLP gets standardized pixels")
            normalize["norm_obs"] = True
        if state.info.observations != "vector":
            # As in tune, this concatenates the fields and one-hot encodes the discrete ones.
            state.wrappers.append("gymnasium.wrappers.FlattenObservation")
        if normalize["norm_obs"]:
            # SB3's rollout buffer casts normalized observations to the space's dtype, which may be integer.
            state.wrappers.append({"gymnasium.wrappers.DtypeObservation": {"dtype": "float32"}})
    normalize["norm_reward"] = state.remaining.pop("normalize_rewards", False)
    if normalize["norm_obs"] or normalize["norm_reward"]:
        settings["normalize"] = normalize


def _parse_shapes(description: str) -> Shapes:
    """Returns the shape of each field in `EnvInfo.shapes`. An image's is (height, width, channels)."""
    fields = _FIELD_SHAPE.findall(description.rpartition(" with ")[0])
    return {name: tuple(map(int, shape.split(", "))) for name, shape in fields}


def _find_cnn_limitation(state: Translation, images: Shapes) -> str | None:
    """Returns why Stable-Baselines3's CNN cannot process `images`, or None if it can."""
    info, ranks = state.info, state.info.box_ranks
    if (size := min(min(shape[:2]) for shape in images.values())) < MIN_CNN_IMAGE_SIZE:
        return f"needs {MIN_CNN_IMAGE_SIZE} pixels a side, not {size}"
    if info.observations == "other" or any("/" in name for name in _parse_shapes(info.shapes)):
        return "accepts no image in a Tuple or a nested Dict"
    if info.byte_images is False:
        return "needs uint8 pixels with bounds 0 and 255"
    if ranks is None:
        if not is_atari(state.env, info):
            state.notes.append("images: SB3 needs uint8 with three axes and bounds 0 and 255")
    elif any(ranks[name] != 3 and (ranks[name], info.observations) != (2, "image") for name in images):
        return "needs images with three axes"
    return None


def _translate_cnn(state: Translation) -> None:
    """NatureCNN is tune's convolutions plus a ReLU layer, which can serve as the first hidden layer."""
    env, info, policy_kwargs = state.env, state.info, state.policy_kwargs
    is_gray_atari = is_atari(env, info) and env.kwargs.get("obs_type") == "grayscale" and not env.wrappers
    if is_gray_atari or 2 in (info.box_ranks or {}).values():
        # A stack of one frame adds the channel axis.
        state.wrappers.append({"gymnasium.wrappers.FrameStackObservation": {"stack_size": 1}})
    if not has_atari_preprocessing(env, info):
        state.notes.append("the CNN: SB3's crops the pixels beyond the last stride, where tune pads")
    if not state.is_on_policy and state.algorithm != "dqn":
        state.notes.append("the CNN: SB3's has an extra ReLU layer of 512 units")
        return
    if isinstance(sizes := policy_kwargs["net_arch"], dict):
        state.notes.append(f"critic_hidden={sizes['vf']}: with a CNN, SB3's critic has the actor's sizes")
        sizes = sizes["pi"]
    width, *other_widths = sizes
    policy_kwargs |= {"net_arch": other_widths, "features_extractor_kwargs": f"dict(features_dim={width})"}
    if (activation := state.values.get("activation", "relu")) != "relu":
        state.notes.append(f"activation={activation}: SB3's first hidden layer uses relu")
    if state.is_on_policy:
        is_shared = state.remaining.pop("shared_torso", False)
        policy_kwargs["share_features_extractor"] = is_shared
        if is_shared and other_widths:
            state.notes.append("shared_torso=True: SB3 shares only the first hidden layer")


def _translate_dict(state: Translation, shapes: Shapes, images: Shapes, normalize: Settings) -> None:
    """Translates a Dict observation that cannot be flattened because it holds images or goals."""
    if not state.is_on_policy and (n_step := state.settings.pop("n_steps")) != 1:
        state.notes.append(f"n_step={n_step}: SB3 always uses 1 with a Dict observation")
    if images:
        state.notes.append("the CNN: SB3's has an extra ReLU layer of 256 units, and does not pad")
    if images and state.is_on_policy:
        state.policy_kwargs["share_features_extractor"] = state.values.get("shared_torso", False)
    if any("/" in name for name in shapes):
        state.notes.append("the observation: SB3 accepts no nested Dict; flatten it with a wrapper")
    if not normalize["norm_obs"]:
        return
    vector_keys = [name for name in shapes if name not in images]
    # VecNormalize raises an error for any field that is not a Box.
    box_keys = state.info.box_ranks
    if box_keys is None:
        box_keys = dict.fromkeys(GOAL_KEYS if state.algorithm == "her" else (), 1)
    if other_keys := [name for name in vector_keys if name not in box_keys]:
        state.notes.append(
            f"normalize_observations=True: not applied to {', '.join(other_keys)}; "
            "SB3's norm_obs_keys accepts Box fields only"
        )
    if keys := [name for name in vector_keys if name in box_keys]:
        normalize["norm_obs_keys"] = keys
    normalize["norm_obs"] = bool(keys)
    if state.algorithm == "her":
        normalize["clip_obs"] = HER_OBSERVATION_CLIP
