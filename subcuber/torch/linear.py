"""The layer. Pickled models name this module, the class and its `_options`."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.jit import is_scripting
from torch.nn import functional

from subcuber.calls.options import SchemeLike, make_request
from subcuber.torch.functional import is_small, linear
from subcuber.torch.options import OpOptions, op_options

# `torch.fx` then records one call, which decides when it runs.
torch.fx.wrap("linear")

RELEASED_OPTIONS = 5  # release 0.1.0 kept the level, max_level, scheme, kernel and scaling as they were passed


class Linear(nn.Linear):
    """`nn.Linear` with the options of `subcuber.matmul`. Where no kernel is faster, it is `nn.Linear` itself.

    The input's leading dimensions are the rows of one product. docs/accuracy.md says what bounds a row's error.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        level: int | Literal["auto"] = "auto",
        max_level: int | None = None,
        scheme: SchemeLike | None = None,
        scaling: bool = False,
        accuracy: Literal["element", "row", "norm"] | None = None,
        encoding: Literal["native", "halves", "residues"] | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self._options = layer_options(
            scheme, level=level, max_level=max_level, scaling=scaling, accuracy=accuracy, encoding=encoding
        )

    def forward(self, input: Tensor) -> Tensor:
        if not is_scripting():  # noqa: SIM102 (TorchScript skips only a branch of this form)
            if is_small(input, self.out_features, self._options):
                # Finding these directly saves the time of that test. Pruning and parametrizations move them elsewhere.
                own: Any = self._parameters
                if "weight" in own and "bias" in own:
                    return functional.linear(input, own["weight"], own["bias"])
        return linear(input, self.weight, self.bias, self._options)

    def extra_repr(self) -> str:
        options = OpOptions(*self._options)
        more = "".join(f", {name}={value!r}" for name in ("accuracy", "encoding") if (value := getattr(options, name)))
        return f"{super().extra_repr()}, level={'auto' if options.level is None else options.level!r}{more}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if len(self._options) == RELEASED_OPTIONS:
            level, max_level, scheme, kernel, scaling = self._options
            request = make_request(level=level, max_level=max_level, kernel=kernel, scaling=scaling)
            self._options = tuple(op_options(request, scheme)._replace(as_layer=True))


def layer_options(scheme: Any, **given: Any) -> tuple[Any, ...]:
    """The fields of OpOptions, in a plain tuple so that a pickle names no class of ours for them."""
    options = op_options(make_request(**given), scheme)._replace(as_layer=True)
    options.request()  # a wrong scheme shows when the model is built, and not in its first step
    return tuple(options)
