"""A blocked Cholesky factorization in f64, whose updates are PyTorch's products or ours, and PyTorch's own routine."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

import subcuber
from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, largest, numbers, published
from scripts.evaluate.programs.host_clock import raced_on_host
from scripts.evaluate.style import speedup_bars
from scripts.evaluate.tensors import EFFORTS, OURS, STOCK, builds_for, distance, normal
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.spec import F64, Problem

SIZES = {Scale.TINY: 512, Scale.QUICK: 32768, Scale.FULL: 32768}
PANELS, CHECKED_ROWS = 8, 64
LIBRARY = "torch.linalg.cholesky"

Update = Callable[[Tensor, Tensor, Tensor], object]  # subtracts the product of the first two from the third
UPDATES: dict[str, Update] = {
    STOCK: lambda a, b, c: c.addmm_(a, b, alpha=-1),
    OURS: partial(subcuber.matmul, alpha=-1, beta=1),
}


def factorize(matrix: Tensor, update: Update) -> Tensor:
    """Left-looking: each panel of columns takes one update, from all the panels before it."""
    factor, width = torch.zeros_like(matrix), len(matrix) // PANELS
    for start in range(0, len(matrix), width):
        end = start + width
        panel = matrix[start:, start:end].contiguous()
        if start:
            update(factor[start:, :start], factor[start:end, :start].T, panel)
        factor[start:end, start:end] = corner = torch.linalg.cholesky(panel[:width])
        factor[end:, start:end] = torch.linalg.solve_triangular(corner.T, panel[width:], upper=True, left=False)
    return factor


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    size, width = SIZES[scale], SIZES[scale] // PANELS
    updates = (Problem.dense(F64, size - start, width, start, transposes="nt") for start in range(width, size, width))
    builds = [build for problem in updates for build in builds_for(problem, device, gram=problem.m == width)]
    yield Trial(f"f64, {size}", partial(_measure, size, EFFORTS[scale]), builds, dtype=F64)


def _measure(size: int, effort: Effort) -> list[dict[str, Any]]:
    matrix = normal(F64, size, size)
    matrix = matrix + matrix.T
    matrix.diagonal().add_(4 * size**0.5)  # the eigenvalues were within about 2.9 sqrt(size) of 0
    calls = {label: partial(factorize, matrix, update) for label, update in UPDATES.items()}
    calls[LIBRARY] = partial(torch.linalg.cholesky, matrix)
    rows = raced_on_host(calls, effort)
    for label, call in calls.items():
        factor = call()
        rows[label] |= {"m": size, "residual": distance(factor[-CHECKED_ROWS:] @ factor.T, matrix[-CHECKED_ROWS:])}
    return list(rows.values())


def draw(rows: Sequence[Record], figure: Figure) -> None:
    stock = numbers(rows, "residual", label=STOCK)[0]
    labelled = [{**row, "label": f"{row['label']}, residual {float(row['residual']):.1e}"} for row in rows[1:]]
    axis_label = f"speed-up over the blocked one on PyTorch's products, residual {stock:.1e}"
    speedup_bars(figure, "A Cholesky factorization", labelled, [], axis_label)


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    stock, own, _ = numbers(rows, "residual")
    yield Claim("the residual, over that with PyTorch's products", own / stock, at_most=2)
    yield published("its speed-up", largest(rows, "speedup", label=OURS, m=SIZES[Scale.FULL]), 1.39)


EXPERIMENT = Experiment("cholesky", steps, draw, claims)
