"""The error of a call against cuBLAS's, on ordinary and hostile data, and the share of C that the guard repairs."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure

import subcuber
from scripts.evaluate.data import DATA, repaired_share, sampled_errors
from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, distinct, largest, numbers, where
from scripts.evaluate.tensors import builds_for, choice_for, normal
from subcuber.runtime.driver.device import Device
from subcuber.spec import BF16, F16, F32, F64, Problem
from subcuber.spec.dtypes import FLOATS

EVERY_KIND = {Scale.TINY: 1024, Scale.QUICK: 8192, Scale.FULL: 8192}
OTHER_SIZES = (2048, 4096, 16384)  # for ordinary data in f32 and f64
ORDINARY = list(DATA)[:3]


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for dtype in FLOATS:
        options = {"level": 1} if dtype.size == 2 else {}  # so that a kernel of ours runs
        others = OTHER_SIZES if scale is Scale.FULL and not options else ()
        for size in sorted((EVERY_KIND[scale], *others)):
            problem = Problem.row_major(dtype, size, size, size)
            run = partial(_measure, problem, ORDINARY if size in others else list(DATA), options, device)
            yield Trial(f"{dtype}, {size}", run, builds_for(problem, device, **options), dtype=dtype)


def _measure(problem: Problem, kinds: Sequence[str], options: dict[str, Any], device: Device) -> list[dict[str, Any]]:
    normals, rows = normal(problem.dtype, 2, problem.m, problem.m), []
    for kind in kinds:
        a, b = DATA[kind](*normals)
        result, stock = subcuber.matmul(a, b, **options), a @ b
        facts = {"dtype": problem.dtype.name, "m": problem.m, "data": kind} | choice_for(problem, device, **options)
        facts["marked_share"] = repaired_share(problem, device, a, b, **options)
        facts["misplaced_nans"] = (result.isnan() != stock.isnan()).sum().item()
        rows.append(facts | sampled_errors(a, b, result, stock, problem.dtype.roundoff))
    return rows


def _over_cublas(rows: Sequence[Record]) -> list[float]:
    return [float(row["rel_error"]) / float(row["cublas_error"]) for row in rows]


def draw(rows: Sequence[Record], figure: Figure) -> None:
    rows = where(rows, m=EVERY_KIND[Scale(rows[0]["scale"])]) or rows
    dtypes = distinct(rows, "dtype")
    figure.set_size_inches(10, 4.8)
    figure.suptitle(f"Error at {rows[0]['m']}³, with the share of C that the guard has computed classically")
    for axes, dtype in zip(figure.subplots(1, len(dtypes), sharey=True, squeeze=False).flat, dtypes, strict=True):
        own = where(rows, dtype=dtype)
        axes.barh([row["data"] for row in own], [ratio - 1 for ratio in _over_cublas(own)], left=1)
        for place, row in enumerate(own):
            if share := float(row["marked_share"] or 0):
                axes.text(1.3, place, f"{round(100 * share, 2):g}%", va="center", fontsize=9)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=dtype, xscale="log", xlim=(0.01, 100), xticks=(0.1, 1, 10), xlabel="times cuBLAS's error")
        axes.xaxis.set_major_formatter("{x:g}")
    figure.axes[0].invert_yaxis()


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    yield Claim("NaNs where cuBLAS has none, or none where it has one", largest(rows, "misplaced_nans"), at_most=0)
    for dtype in (F32, F64):
        own = where(rows, dtype=dtype)
        ordinary = _over_cublas([row for row in own if row["data"] in ORDINARY])
        yield Claim(f"{dtype}: error over cuBLAS's, on ordinary data", max(ordinary, default=None), at_most=1)
        share = largest(own, "share_of_element_bound")
        yield Claim(f"{dtype}: an element's error over its bound, on any data", share, at_most=1)
    for dtype in (F16, BF16):
        own = where(rows, dtype=dtype)
        usual = _over_cublas(where(own, data="normal"))
        yield Claim(f"{dtype}: error over cuBLAS's, on normal data", max(usual, default=None), at_most=5)
        even, uneven = (numbers(own, "worst_row_error", data=data) for data in ("normal", "all lines uneven"))
        ratio = uneven[0] / even[0] if even else None
        yield Claim(f"{dtype}: the worst row's error on uneven data, over that on normal data", ratio, at_most=2)


EXPERIMENT = Experiment("promises", steps, draw, claims)
