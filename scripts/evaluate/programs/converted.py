"""An MLP with biases in eager mode, before and after `subcuber.torch.convert`."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, largest, published
from scripts.evaluate.programs.host_clock import raced_on_host
from scripts.evaluate.programs.transformer import linear_builds
from scripts.evaluate.style import OVER_PYTORCH, speedup_bars
from scripts.evaluate.tensors import EFFORTS, OURS, STOCK, allowing_tf32, gpu, normal, torch_type, with_schemes
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.spec import BF16, F32, DType
from subcuber.torch import convert


class Case(NamedTuple):
    dtype: DType
    tokens: int
    width: int  # the hidden layer is three times as wide
    backward: bool
    tf32: bool = False

    def __str__(self) -> str:
        passes = "forward" + " and backward" * self.backward
        return f"{'TF32' if self.tf32 else self.dtype}, {self.tokens} tokens, width {self.width}, {passes}"


# The manual's speed-ups.
FIGURES = {
    Case(F32, 8192, 4096, backward=True): 3.28,
    Case(F32, 8192, 4096, backward=False, tf32=True): 1.26,
    Case(BF16, 4, 4096, backward=False): 1.00,
    Case(BF16, 4096, 4096, backward=True): 1.00,
    Case(BF16, 12288, 8192, backward=False): 1.04,
    Case(BF16, 12288, 8192, backward=True): 1.05,
}
CASES = {Scale.TINY: [Case(F32, 64, 64, backward=True)], Scale.QUICK: list(FIGURES)[:1], Scale.FULL: list(FIGURES)}


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for case in CASES[scale]:
        builds = linear_builds(case.dtype, case.tokens, case.width, 3 * case.width, device, case.tf32)
        yield Trial(str(case), partial(_measure, case, EFFORTS[scale]), builds, dtype=case.dtype)


def _measure(case: Case, effort: Effort) -> list[dict[str, Any]]:
    layer = partial(nn.Linear, device=gpu(), dtype=torch_type(case.dtype))
    stock = nn.Sequential(layer(case.width, 3 * case.width), nn.GELU(), layer(3 * case.width, case.width))
    options = with_schemes(case.dtype, case.tf32)
    models = {STOCK: stock, OURS: convert(copy.deepcopy(stock), min_features=case.width, **options)}
    x = normal(case.dtype, case.tokens, case.width).requires_grad_(case.backward)
    upstream = torch.randn_like(x) if case.backward else None
    with allowing_tf32(case.tf32):
        rows = raced_on_host({label: partial(_step, model, x, upstream) for label, model in models.items()}, effort)
    return list(rows.values())


def _step(model: nn.Module, x: Tensor, upstream: Tensor | None) -> None:
    with torch.set_grad_enabled(upstream is not None):
        result = model(x)
    if upstream is not None:
        torch.autograd.grad(result, (x, *model.parameters()), upstream)


def draw(rows: Sequence[Record], figure: Figure) -> None:
    speedup_bars(figure, "A converted MLP", rows, [STOCK], OVER_PYTORCH)


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    for case, figure in FIGURES.items():
        speedup = largest(rows, "speedup", step=case, label=OURS)
        yield published(f"speed-up in {case}", speedup, figure)


EXPERIMENT = Experiment("converted", steps, draw, claims)
