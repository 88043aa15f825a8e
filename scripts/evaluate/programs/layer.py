"""The forward pass of one layer of a 70B-class transformer, before and after `subcuber.torch.convert`."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, largest, published
from scripts.evaluate.programs.transformer import Layer, linear_builds
from scripts.evaluate.style import OVER_PYTORCH, speedup_bars
from scripts.evaluate.tensors import EFFORTS, OURS, STOCK, gpu, normal, raced, with_schemes
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.spec import BF16
from subcuber.torch import convert

# The tokens, and the model's and the MLP's widths.
CASES = {Scale.TINY: [(64, 1024, 1024)], Scale.QUICK: [], Scale.FULL: [(16384, 8192, 28672)]}
SEQUENCES = 8


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for case in CASES[scale]:
        run = partial(_measure, *case, device, EFFORTS[scale])
        yield Trial(f"bf16, {case[0]} tokens", run, linear_builds(BF16, *case, device), dtype=BF16)


def _measure(tokens: int, width: int, hidden: int, device: Device, effort: Effort) -> list[dict[str, Any]]:
    with gpu():
        stock = Layer(width, hidden).bfloat16().requires_grad_(False)
    models = {STOCK: stock, OURS: convert(copy.deepcopy(stock), min_features=width, **with_schemes(BF16))}
    x = normal(BF16, SEQUENCES, tokens // SEQUENCES, width)
    rows = raced({label: partial(model, x) for label, model in models.items()}, device, effort)
    reference = copy.deepcopy(stock).float()(x[:1].float())
    for label, model in models.items():  # the error of what the layer adds to its input, in the first sequence
        error = (model(x)[:1] - reference).norm() / (reference - x[:1]).norm()
        rows[label] |= {"tokens": tokens, "rel_error": error.item()}
    return list(rows.values())


def draw(rows: Sequence[Record], figure: Figure) -> None:
    speedup_bars(figure, "The forward pass of a transformer layer", rows, [STOCK], OVER_PYTORCH)


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    speedup = largest(rows, "speedup", label=OURS, tokens=16384)
    yield published("speed-up of the layer at 16384 tokens", speedup, 1.06)
    yield Claim("its relative error against f32", largest(rows, "rel_error", label=OURS), at_most=0.03)


EXPERIMENT = Experiment("layer", steps, draw, claims)
