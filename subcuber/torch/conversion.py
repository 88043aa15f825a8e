"""Turns a model's own linear layers into ours."""

import logging
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from types import MethodType
from typing import Any, Literal, TypeVar

from torch import nn

from subcuber.calls.options import SchemeLike
from subcuber.errors import OperandError
from subcuber.torch.linear import Linear, layer_options
from subcuber.torch.precompile import expect

Model = TypeVar("Model", bound=nn.Module)
Kinds = dict[type[nn.Module], type[nn.Module]]  # our class for each stock one
Filter = Callable[[str, nn.Module], bool]

logger = logging.getLogger("subcuber.torch")


def convert(
    model: Model,
    *,
    min_features: int = 0,
    level: int | Literal["auto"] = "auto",
    max_level: int | None = None,
    scheme: SchemeLike | None = None,
    scaling: bool = False,
    accuracy: Literal["element", "row", "norm"] | None = None,
    encoding: Literal["native", "halves", "residues"] | None = None,
    filter: Filter | None = None,
) -> Model:
    """Turns each `nn.Linear` into a `Linear`, in place, and likewise each `Conv1D` of transformers.

    Each of their products is then ours if a kernel is expected to win it, and otherwise PyTorch's own.
    Layers with under `min_features` inputs or outputs stay as they are.
    `filter(name, layer)` is asked about each of the others, and keeps a layer as it is by returning False.
    The layers stay the same objects, so parameters, ties, hooks and `state_dict` keys are kept. Subclasses
    are left alone, as they may compute something else. Returns `model`.
    """
    if not isinstance(model, nn.Module):
        raise OperandError(f"convert takes a torch.nn.Module, not a {type(model).__name__}")
    if not isinstance(min_features, int):
        raise OperandError(f"min_features must be a whole number, not {min_features!r}")
    if not (filter is None or callable(filter)):
        raise OperandError(f"filter must be a function of a layer's name and the layer, not {filter!r}")
    options = layer_options(
        scheme, level=level, max_level=max_level, scaling=scaling, accuracy=accuracy, encoding=encoding
    )

    # Every layer is judged before any is changed, so a filter that raises leaves the model as it was.
    kinds = _kinds()
    layers: dict[str, Any] = {
        name: module for name, module in model.named_modules() if isinstance(module, tuple(kinds))
    }
    obstacles = {name: _obstacle(name, layer, kinds, min_features, filter) for name, layer in layers.items()}
    for name, layer in layers.items():
        if obstacle := obstacles[name]:
            logger.debug("left %s: %s", name or "the model", obstacle)
            continue
        ours, kept = kinds[type(layer)], _kept_forwards(layer)
        layer.__class__ = ours
        vars(layer).update({key: MethodType(ours.forward, layer) for key in kept}, _options=options)
        inputs, outputs = _features(layer)
        expect(inputs, outputs, ours is not Linear, any(each.requires_grad for each in layer.parameters()))
        logger.info("converted %s (%d -> %d)", name or "the model", inputs, outputs)

    counts = Counter(obstacles.values())
    logger.info("converted %d of %d linear layers", counts[None], len(layers))
    if not counts[None]:
        reasons = ", ".join(f"{count} {obstacle}" for obstacle, count in counts.items())
        warnings.warn(f"convert changed no layer: {reasons or 'the model has no nn.Linear'}", stacklevel=2)
    return model


def _kinds() -> Kinds:
    """A model can have a `Conv1D` only once its package has been imported."""
    kinds: Kinds = {nn.Linear: Linear}
    if "transformers.pytorch_utils" in sys.modules:
        from subcuber.torch.conv1d import Conv1D

        kinds[Conv1D.__bases__[0]] = Conv1D
    return kinds


def _features(layer: Any) -> tuple[int, ...]:
    """Its inputs and outputs."""
    return (layer.in_features, layer.out_features) if isinstance(layer, nn.Linear) else tuple(layer.weight.shape)


def _obstacle(name: str, layer: nn.Module, kinds: Kinds, min_features: int, filter: Filter | None) -> str | None:
    """Why a layer stays as it is, or None if it can be converted."""
    if isinstance(layer, tuple(kinds.values())):
        return "converted already"
    if type(layer) not in kinds:
        return f"of the subclass {type(layer).__name__}"
    if min(_features(layer)) < min_features:
        return f"narrower than min_features={min_features}"
    if "forward" in vars(layer) and not _kept_forwards(layer):
        return "with a replaced forward"
    return None if filter is None or filter(name, layer) else "refused by the filter"


def _kept_forwards(layer: nn.Module) -> list[str]:
    """The attributes in which a wrapper, such as accelerate's offloading, keeps the `forward` that it calls."""
    stock = MethodType(type(layer).forward, layer)
    return [key for key, value in vars(layer).items() if isinstance(value, MethodType) and value == stock]
