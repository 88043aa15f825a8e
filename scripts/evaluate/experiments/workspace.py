"""Speed against `max_workspace`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from scripts.evaluate.experiment import (
    Claim,
    Experiment,
    Record,
    Scale,
    Trial,
    distinct,
    largest,
    never_slower,
    numbers,
    published,
    where,
)
from scripts.evaluate.style import DTYPE_COLOURS, OVER_PYTORCH
from scripts.evaluate.tensors import EFFORTS, STOCK, builds_for, choice_for, normal, ours, raced, stock
from subcuber.choice.variants import usual_cap
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.spec import F32, F64, Problem

GIB = 2**30
SIZES = {Scale.TINY: 2048, Scale.QUICK: 16384, Scale.FULL: 16384}
CAPS = {Scale.TINY: (GIB // 16,), Scale.QUICK: (4 * GIB,), Scale.FULL: (GIB // 4, GIB, 4 * GIB, None)}
FIGURES = {F32: (2.23, 3.15, 3.76), F64: (1.04, 1.40, 1.77)}  # the manual's speed-ups, by cap


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for dtype in (F32, F64) if scale is Scale.FULL else (F64,):
        problem = Problem.row_major(dtype, SIZES[scale], SIZES[scale], SIZES[scale])
        builds = [build for cap in CAPS[scale] for build in builds_for(problem, device, max_workspace=cap)]
        run = partial(_measure, problem, CAPS[scale], device, EFFORTS[scale])
        yield Trial(f"{dtype}, {problem.m}", run, builds, dtype=dtype)


def _label(cap: int | None) -> str:
    return f"{cap / GIB:g} GiB" if cap else "default"


def _measure(problem: Problem, caps: Sequence[int | None], device: Device, effort: Effort) -> list[dict[str, Any]]:
    a, b, c = normal(problem.dtype, 3, problem.m, problem.m)
    labelled = {_label(cap): cap for cap in caps}
    calls = {STOCK: stock(a, b, c)} | {label: ours(a, b, c, max_workspace=cap) for label, cap in labelled.items()}
    rows = raced(calls, device, effort)
    for label, cap in labelled.items():
        rows[label] |= choice_for(problem, device, max_workspace=cap) | {"max_workspace": cap or usual_cap(problem)}
    return [{"dtype": problem.dtype.name, "m": problem.m} | row for row in rows.values()]


def draw(rows: Sequence[Record], figure: Figure) -> None:
    figure.set_size_inches(8, 4.2)
    figure.suptitle(f"Speed against the workspace, at {rows[0]['m']}³")
    axes = figure.add_subplot()
    for dtype in distinct(rows, "dtype"):
        own = [row for row in where(rows, dtype=dtype) if row["label"] != STOCK]
        caps = [cap / GIB for cap in numbers(own, "max_workspace")]
        axes.plot(caps, numbers(own, "speedup"), "o-", color=DTYPE_COLOURS[dtype], label=dtype)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(xlabel="max_workspace in GiB; the last point is the default", ylabel=OVER_PYTORCH, ylim=(0, None))
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend()


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    for dtype, figures in FIGURES.items():
        for cap, figure in zip(CAPS[Scale.FULL], figures, strict=False):
            speedup = largest(rows, "speedup", dtype=dtype, m=16384, max_workspace=cap)
            yield published(f"speed-up of {dtype} at 16384, in {_label(cap)}", speedup, figure)
    yield never_slower("the slowest cap", min(numbers(rows, "speedup", m=16384), default=None))


EXPERIMENT = Experiment("workspace", steps, draw, claims)
