"""The speed and error of `tf32=True`, beside PyTorch's product with TF32 allowed."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, distinct, largest, numbers, published
from scripts.evaluate.style import OVER_PYTORCH, speedup_bars
from scripts.evaluate.tensors import (
    EFFORTS,
    STOCK,
    allowing_tf32,
    builds_for,
    distance,
    normal,
    ours,
    raced,
    stock,
    with_schemes,
)
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.spec import F32, Problem

# The manual's speed-ups, for each of OPTIONS.
FIGURES = {4096: (1.13, 1.13), 8192: (1.49, 1.43), 16384: (1.79, 1.64)}
SIZES = {Scale.TINY: (1024,), Scale.QUICK: (8192,), Scale.FULL: tuple(FIGURES)}
OPTIONS: dict[str, dict[str, Any]] = {"auto": {"tf32": True, **with_schemes(F32, True)}, "level 0": {"tf32": True}}
SAMPLED_ROWS = 256


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for size in SIZES[scale]:
        problem = Problem.row_major(F32, size, size, size)
        builds = [build for options in OPTIONS.values() for build in builds_for(problem, device, **options)]
        yield Trial(str(size), partial(_measure, problem, device, EFFORTS[scale]), builds, dtype=F32)


def _measure(problem: Problem, device: Device, effort: Effort) -> list[dict[str, Any]]:
    a, b, c = normal(F32, 3, problem.m, problem.m)
    sample = slice(None, None, problem.m // SAMPLED_ROWS)
    exact = a[sample].double() @ b.double()
    calls = {STOCK: stock(a, b, c)} | {label: ours(a, b, c, **options) for label, options in OPTIONS.items()}
    with allowing_tf32(True):
        rows = raced(calls, device, effort)
        for label, call in calls.items():
            call()
            rate = problem.flops / rows[label]["median_ms"] / 1e6
            rows[label] |= {"m": problem.m, "gflops": rate, "rel_error": distance(c[sample], exact)}
    return list(rows.values())


def draw(rows: Sequence[Record], figure: Figure) -> None:
    title = 'tf32=True on square products: level 0 is the default, and "auto" has accuracy="row"'
    speedup_bars(figure, title, rows, [STOCK], f"{OVER_PYTORCH} with TF32 allowed")


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    for size, figures in FIGURES.items():
        for label, figure in zip(OPTIONS, figures, strict=True):
            yield published(f"speed-up of {label} at {size}", largest(rows, "speedup", label=label, m=size), figure)
    ratios = (
        numbers(rows, "rel_error", m=size, label="level 0")[0] / numbers(rows, "rel_error", m=size, label=STOCK)[0]
        for size in distinct(rows, "m")
    )
    yield Claim("level 0's error, over cuBLAS's", max(ratios), at_most=1.1)


EXPERIMENT = Experiment("tf32", steps, draw, claims)
