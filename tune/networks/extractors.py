"""A user's Haiku module as the observation encoder."""

import traceback
from typing import Any

import haiku as hk
import jax
import jax.numpy as jnp
from jax import Array

from tune.envs.spaces import Observation, Spaces, remove_action_mask
from tune.errors import InputError
from tune.spec.extractors import LoadedExtractor
from tune.spec.security.trust import load_trusted_extractor

_PROBE_ROW_COUNTS = (1, 3)
_INTERFACE = (
    "a Haiku module that maps a batch of observations to [batch, features], "
    "with no required constructor arguments and no random layers such as dropout"
)


def _load_module_type(reference: str) -> type:
    target = load_trusted_extractor(reference).target
    if not (isinstance(target, type) and issubclass(target, hk.Module)):
        raise InputError(f"{reference} is not a subclass of haiku.Module. Name {_INTERFACE}.")
    return target


def apply_extractor(reference: str, observation: Observation) -> Array:
    """Applies a new instance of the module that `reference` names. Call it inside a Haiku transform.

    The module receives one array, or a dict if `observation` has several fields. Images are scaled to [0, 1].
    """
    fields = {name: x / 255.0 if x.dtype == jnp.uint8 else jnp.asarray(x) for name, x in observation.items()}
    return _load_module_type(reference)()(fields if len(fields) > 1 else next(iter(fields.values())))


def check_extractor(extractor: LoadedExtractor, spaces: Spaces) -> None:
    """Raises `InputError` unless `extractor` can encode the observations of `spaces`. Compiles nothing."""
    module_type = _load_module_type(extractor)
    network = hk.transform_with_state(lambda observation: apply_extractor(extractor, observation))

    def run_forward(observation: Observation) -> Any:
        params, state = network.init(jax.random.key(0), observation)
        return network.apply(params, state, None, observation)

    for row_count in _PROBE_ROW_COUNTS:
        observation = remove_action_mask(spaces.make_zero_observation(row_count))
        shapes = ", ".join(f"{name} {array.shape}" for name, array in observation.items())
        try:
            features, state = jax.eval_shape(run_forward, observation)
        except Exception as error:
            message = f"{type(error).__name__}: {error}{_locate_error(error, module_type)}"
            raise InputError(f"The module fails on {shapes}: {message}\nIt must be {_INTERFACE}.") from error
        if state:
            raise InputError(
                f"The module has state in {', '.join(state)}. Use hk.LayerNorm, not hk.BatchNorm."
            )
        shape: tuple[int, ...] = getattr(features, "shape", ())
        if len(shape) != 2 or shape[0] != row_count or not shape[1] or features.dtype != jnp.float32:
            actual = f"{features.dtype}{list(shape)}" if shape else type(features).__name__
            expected = f"float32[{row_count}, features]"
            raise InputError(f"For {shapes}, the module must return {expected}, but returned {actual}.")


def _locate_error(error: Exception, module_type: type) -> str:
    """Returns the last position of `error`'s traceback in the file that defines `module_type`, if any."""
    frames = traceback.walk_tb(error.__traceback__)
    positions = [
        (f.f_code.co_filename, n) for f, n in frames if f.f_globals["__name__"] == module_type.__module__
    ]
    return " ({}, line {})".format(*positions[-1]) if positions else ""
