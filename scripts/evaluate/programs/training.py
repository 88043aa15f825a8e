"""Training steps of one transformer layer, before and after `subcuber.torch.convert`, with their losses."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from scripts.evaluate.experiment import (
    Claim,
    Experiment,
    Record,
    Scale,
    Trial,
    distinct,
    largest,
    numbers,
    published,
    where,
)
from scripts.evaluate.programs.host_clock import raced_on_host
from scripts.evaluate.programs.transformer import Layer, linear_builds
from scripts.evaluate.style import OVER_PYTORCH, speedup_bars
from scripts.evaluate.tensors import EFFORTS, OURS, STOCK, gpu, normal, torch_type, with_schemes
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.spec import BF16, F32, DType
from subcuber.torch import convert

# The dtype, the tokens, and the model's and the MLP's widths.
SMALL, LARGE = (F32, 8192, 4096, 14336), (BF16, 16384, 8192, 28672)
CASES = {Scale.TINY: [(F32, 64, 1024, 1024)], Scale.QUICK: [SMALL], Scale.FULL: [SMALL, LARGE]}
FIGURES = {SMALL: 2.62, LARGE: 1.05}  # the manual's speed-ups
SEQUENCES, STEPS, LEARNING_RATE = 8, 5, 1e-4


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for case in CASES[scale]:
        yield Trial(_name(*case), partial(_measure, *case, EFFORTS[scale]), linear_builds(*case, device), dtype=case[0])


def _name(dtype: DType, tokens: int, width: int, hidden: int) -> str:
    return f"{dtype}, {tokens} tokens, width {width}"


def _measure(dtype: DType, tokens: int, width: int, hidden: int, effort: Effort) -> list[dict[str, Any]]:
    with gpu():
        stock = Layer(width, hidden).to(torch_type(dtype))
    models = {STOCK: stock, OURS: convert(copy.deepcopy(stock), min_features=width, **with_schemes(dtype))}
    x, target = normal(dtype, 2, SEQUENCES, tokens // SEQUENCES, width)
    calls = {
        label: partial(_train, model, torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True), x, target)
        for label, model in models.items()
    }
    losses = {label: [call().item() for _ in range(STEPS)] for label, call in calls.items()}
    rows = raced_on_host(calls, effort)
    return [rows[label] | {"first_loss": own[0], "last_loss": own[-1]} for label, own in losses.items()]


def _train(model: nn.Module, optimizer: torch.optim.Optimizer, x: Tensor, target: Tensor) -> Tensor:
    loss = nn.functional.mse_loss(model(x).float(), target.float())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def draw(rows: Sequence[Record], figure: Figure) -> None:
    labelled = [
        {**own, "label": f"loss {float(own['last_loss']):.5f}, PyTorch's {float(stock['last_loss']):.5f}"}
        for stock, own in zip(where(rows, label=STOCK), where(rows, label=OURS), strict=True)
    ]
    speedup_bars(figure, "A training step of a transformer layer", labelled, [], OVER_PYTORCH)


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    for step in distinct(rows, "step"):
        stock, own = numbers(rows, "last_loss", step=step)
        yield Claim(f"{step}: the change in the loss after {STEPS} steps", abs(own / stock - 1), at_most=1e-4)
    for case, figure in FIGURES.items():
        yield published(f"speed-up in {_name(*case)}", largest(rows, "speedup", step=_name(*case), label=OURS), figure)


EXPERIMENT = Experiment("training", steps, draw, claims)
