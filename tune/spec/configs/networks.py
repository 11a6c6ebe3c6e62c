"""Hyperparameters of network architectures and optimizers, which the families' configurations mix in."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field

from tune.spec.added_fields import AddedWith
from tune.spec.config import MAX_DEPTH, MAX_WIDTH, BaseConfig, ClipNorm, NonNegative, SizeOrZero, Width
from tune.spec.extractors import EXTRACTOR
from tune.spec.security.trust import load_trusted_extractor

Activation = Literal["tanh", "relu", "elu", "silu", "gelu"]
_WidthOverride = Annotated[SizeOrZero, Field(le=MAX_WIDTH), AddedWith(legacy_value=0)]
_DepthOverride = Annotated[SizeOrZero, Field(le=MAX_DEPTH), AddedWith(legacy_value=0)]


def resize_layers(layers: tuple[int, ...], width: int, depth: int) -> tuple[int, ...]:
    """Returns `layers` with `width` units each, truncated or extended to `depth` layers. 0 keeps a size."""
    resized = (layers + layers[-1:] * depth)[: depth or len(layers)]
    return tuple(width or size for size in resized)


class NetworkConfig(BaseConfig):
    """The architecture of a configuration that declares `hidden` and `activation`."""

    HAS_LAYER_NORM_PARAMETERS: ClassVar[bool] = True
    """Whether layer normalization learns a scale and an offset."""

    if TYPE_CHECKING:
        hidden: tuple[int, ...] = ()
        activation: Activation = "relu"

    width: _WidthOverride = 0
    """Network width: units in every hidden layer; 0 keeps the sizes in `hidden`."""
    depth: _DepthOverride = 0
    """Network depth: `hidden` is truncated, or its last size repeated, to this many layers; 0 keeps it."""
    layer_norm: Annotated[bool, AddedWith(legacy_value=False)] = False
    """Layer normalization before the activation of each hidden and convolutional layer."""
    feature_extractor: Annotated[str, AddedWith(legacy_value="")] = ""
    """Your own Haiku module, as `file.py:Name`, that encodes observations in place of the built-in CNN."""

    @property
    def layer_sizes(self) -> tuple[int, ...]:
        return resize_layers(self.hidden, self.width, self.depth)

    def get_static_values(self) -> dict[str, Any]:
        extractor = self.feature_extractor and load_trusted_extractor(self.feature_extractor)
        return super().get_static_values() | {EXTRACTOR: extractor}


class CriticNetworkConfig(NetworkConfig):
    """Adds a critic whose size may differ from the actor's."""

    critic_hidden: Annotated[tuple[Width, ...], Field(max_length=MAX_DEPTH), AddedWith(legacy_value=[])] = ()
    """Hidden layer sizes of the critic; empty for the actor's."""
    critic_width: _WidthOverride = 0
    """Like `width`, for the critic only."""
    critic_depth: _DepthOverride = 0
    """Like `depth`, for the critic only."""

    @property
    def critic_layer_sizes(self) -> tuple[int, ...]:
        return resize_layers(self.critic_hidden or self.layer_sizes, self.critic_width, self.critic_depth)


class ScheduleConfig(BaseConfig):
    """The learning-rate schedule of a configuration that declares `final_lr_scale`."""

    if TYPE_CHECKING:
        final_lr_scale: float = 0.0

    lr_schedule: Annotated[Literal["constant", "linear", "cosine"], AddedWith(legacy_value="linear")] = (
        "linear"
    )
    """Learning-rate schedule: constant, or a linear or cosine decay to `final_lr_scale`."""


class GradientStepConfig(ScheduleConfig):
    """Adds weight decay to first-order gradient steps."""

    weight_decay: Annotated[NonNegative, AddedWith(legacy_value=0.0)] = 0.0
    """Decoupled weight decay (AdamW): each gradient step shrinks weights by this times the learning rate."""


class ClippingConfig(BaseConfig):
    """Gradient clipping that is disabled by default."""

    max_grad_norm: Annotated[ClipNorm, AddedWith(legacy_value=0.0)] = 0.0
    """Gradient clipping: maximum global norm of the gradient; 0 disables it."""
