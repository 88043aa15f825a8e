"""Default calls on operands as programs have them: the speed, the error, and the share of C that is classical."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure

import subcuber
from scripts.evaluate.data import repaired_share, sampled_errors
from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, largest, numbers
from scripts.evaluate.structured import STRUCTURED
from scripts.evaluate.style import OVER_PYTORCH, speedup_bars
from scripts.evaluate.tensors import OURS, STOCK, builds_for, normal, ours, raced, stock, torch_type
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.spec import F32, F64, Problem

SIZES = {Scale.TINY: 1024, Scale.FULL: 8192}
EFFORT = Effort(heat_ms=0, settle_ms=60, timed_ms=150, rounds=1)
LEAST_SPEEDUP = 0.85  # what a default call promises on any data


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for dtype in (F32, F64) if (size := SIZES.get(scale, 0)) else ():
        problem = Problem.row_major(dtype, size, size, size)
        yield Trial(str(dtype), partial(_measure, problem, device), builds_for(problem, device), dtype=dtype)


def _measure(problem: Problem, device: Device) -> list[dict[str, Any]]:
    normals, rows = normal(F64, 2, problem.m, problem.m), []
    for label, make in STRUCTURED.items():
        a, b = (each.to(torch_type(problem.dtype)).contiguous() for each in make(*normals))
        errors = sampled_errors(a, b, subcuber.matmul(a, b), c := a @ b, problem.dtype.roundoff)
        timing = raced({STOCK: stock(a, b, c), OURS: ours(a, b, c)}, device, EFFORT)[OURS]
        facts = {"label": label, "dtype": problem.dtype.name, "marked_share": repaired_share(problem, device, a, b)}
        rows.append(timing | facts | errors)
    return rows


def draw(rows: Sequence[Record], figure: Figure) -> None:
    speedup_bars(figure, "Operands as programs have them", rows, [], OVER_PYTORCH)


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    yield Claim("the least speed-up", min(numbers(rows, "speedup"), default=None), at_least=LEAST_SPEEDUP)
    yield Claim("an element's error over its bound", largest(rows, "share_of_element_bound"), at_most=1)


EXPERIMENT = Experiment("structure", steps, draw, claims)
