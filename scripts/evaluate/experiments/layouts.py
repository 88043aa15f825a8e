"""What other layouts and odd sizes cost, beside the same call on row-major operands."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, largest, numbers, published, where
from scripts.evaluate.experiments.errors import CEILINGS
from scripts.evaluate.tensors import EFFORTS, builds_for, choice_for, distance, normal, ours, raced
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.spec import F32, F64, DType, Problem

SIZES = {Scale.TINY: 1024, Scale.QUICK: 8192, Scale.FULL: 8192}
USUAL = "row-major"
TRANSPOSED = {"A transposed": "tn", "B transposed": "nt", "both transposed": "tt"}
OFFSETS = {"each side less 1": -1, "each side plus 1": 1}
# The manual's shares of the row-major call's TFLOP/s.
FIGURES = {
    F32: dict.fromkeys(TRANSPOSED, 1.0) | {"each side less 1": 0.99, "each side plus 1": 0.91},
    F64: dict.fromkeys(TRANSPOSED, 1.0) | {"A transposed": 0.99, "each side less 1": 0.95, "each side plus 1": 0.86},
}
SAMPLE = slice(None, None, 61)  # of the rows


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for dtype in FIGURES if scale is Scale.FULL else (F32,):
        cases = {label: _case(dtype, SIZES[scale], label) for label in (USUAL, *FIGURES[dtype])}
        builds = [build for case in cases.values() for build in builds_for(case, device)]
        yield Trial(f"{dtype}, {SIZES[scale]}", partial(_measure, cases, device, EFFORTS[scale]), builds, dtype=dtype)


def _case(dtype: DType, size: int, label: str) -> Problem:
    side = size + OFFSETS.get(label, 0)
    return Problem.dense(dtype, side, side, side, transposes=TRANSPOSED.get(label, "nn"))


def _measure(cases: Mapping[str, Problem], device: Device, effort: Effort) -> list[dict[str, Any]]:
    """Every case is a view of the same three buffers."""
    dtype, longest = cases[USUAL].dtype, max(case.m for case in cases.values())
    buffers, calls, errors = [normal(dtype, longest**2) for _ in "abc"], {}, {}
    for label, case in cases.items():
        views = zip(buffers, (case.a, case.b, case.c), strict=True)
        a, b, c = (buffer.as_strided((case.m,) * 2, (strides.row, strides.col)) for buffer, strides in views)
        calls[label] = ours(a, b, c)
        calls[label]()
        errors[label] = distance(c[SAMPLE], a[SAMPLE].double() @ b.double())
    rows = raced(calls, device, effort)
    for label, case in cases.items():
        share = rows[label].pop("speedup") * case.flops / cases[USUAL].flops
        rows[label] |= choice_for(case, device) | {"dtype": dtype.name, "share": share, "rel_error": errors[label]}
    return list(rows.values())


def draw(rows: Sequence[Record], figure: Figure) -> None:
    others = [row for row in rows if row["label"] != USUAL]
    figure.set_size_inches(9, 1.5 + 0.3 * len(others))
    figure.suptitle('What layouts cost "auto"')
    axes = figure.add_subplot()
    changes = [100 * (share - 1) for share in numbers(others, "share")]
    axes.bar_label(axes.barh([f"{row['step']}, {row['label']}" for row in others], changes), fmt="%.1f", padding=3)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlim(min(-6, *changes) - 2, max(1, *changes) + 2)
    axes.set_xlabel("change in TFLOP/s from row-major operands, in %")
    axes.invert_yaxis()


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    for dtype, figures in FIGURES.items():
        _, ceiling = CEILINGS[dtype.name]
        yield Claim(f"{dtype}: the largest error", largest(rows, "rel_error", dtype=dtype), at_most=ceiling)
        own = where(rows, step=f"{dtype}, {SIZES[Scale.FULL]}")
        for label, figure in figures.items():
            yield published(f"{dtype}, {label}, over row-major", largest(own, "share", label=label), figure)


EXPERIMENT = Experiment("layouts", steps, draw, claims)
