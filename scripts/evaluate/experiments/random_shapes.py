"""How well "auto" does on seeded random shapes: against cuBLAS, and against the kernels that it passed over."""

import random
import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from kernel_runner.plot import LEVEL_COLOURS
from kernel_runner.results import Status
from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, never_slower, numbers, published, where
from scripts.evaluate.experiments.errors import CEILINGS
from scripts.evaluate.racing import BRIEF, correctness
from scripts.evaluate.tensors import (
    EFFORTS,
    Call,
    builds_for,
    choice_for,
    distance,
    enqueuing,
    normal,
    ours,
    raced,
    stock,
    with_schemes,
)
from subcuber.choice.chooser import candidates
from subcuber.choice.variants import usual_cap
from subcuber.runtime.compiling.build import Build
from subcuber.runtime.driver.device import Device
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.timing import Effort
from subcuber.spec import BF16, F32, F64, Family, Kernel, Problem, Request
from subcuber.spec.symbolic import round_up

SEED = 7
SHAPES = {BF16: 40, F32: 20, F64: 20}  # the wider types also race rivals
SMALLEST, LARGEST, ALIGNMENT = 1000, 16000, 8
RIVALS = 3
NEAR = 1.03
SAMPLE = slice(None, None, 48)  # of the rows
# By dtype and whether the sides are rounded up to the alignment: the manual's geometric mean of the speed-ups.
FIGURES = {(BF16, True): 1.0, (BF16, False): 3.58, (F32, False): 3.12, (F64, False): 1.69}


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for dtype, is_aligned in FIGURES:
        draws = random.Random(SEED)
        for _ in range(SHAPES[dtype] if scale is Scale.FULL else 1):
            m, n, k = (round_up(draws.randint(SMALLEST, LARGEST), ALIGNMENT if is_aligned else 1) for _ in "mnk")
            problem = Problem.row_major(dtype, m, n, k)
            builds = builds_for(problem, device, **with_schemes(dtype))
            rivals = _rivals_of(builds, problem, device) if dtype is not BF16 else []
            # Aligned 16-bit gains are a few percent, which short turns cannot resolve.
            effort = EFFORTS[scale] if is_aligned or scale is Scale.TINY else BRIEF
            run = partial(_measure, problem, rivals, device, effort)
            yield Trial(str(problem), run, [*builds, *(Build(each, problem.layouts) for each in rivals)], dtype=dtype)


def _rivals_of(chosen: Sequence[Build], problem: Problem, device: Device) -> list[Kernel]:
    """The next best that a call with default options admits, one for each encoding, level and family."""
    rivals: dict[object, Kernel] = {}
    for kernel, _, _, workspace_bytes, _ in candidates(problem, device.profile, Request(), with_losers=True):
        if kernel and kernel.schedule.family is not Family.CUBLAS_LEAF and workspace_bytes <= usual_cap(problem):
            kind = kernel.schedule.encoding, kernel.level, kernel.schedule.family
            rivals.setdefault(kind, kernel)
    return [kernel for kernel in rivals.values() if all(kernel.name != each.kernel.name for each in chosen)][:RIVALS]


def _measure(problem: Problem, rivals: Sequence[Kernel], device: Device, effort: Effort) -> list[dict[str, Any]]:
    """Where "auto" calls cuBLAS and has no rival, there is nothing to race."""
    dtype, m, n, k = problem[:4]
    options = with_schemes(dtype)
    sizes, choice = {"dtype": dtype.name, "m": m, "n": n, "k": k}, choice_for(problem, device, **options)
    if not rivals and not builds_for(problem, device, **options):
        return [sizes | {"label": "auto", "status": Status.OK, "median_ms": None, "speedup": None} | choice]
    a, b, c = normal(dtype, m, k), normal(dtype, k, n), normal(dtype, m, n)
    calls = {"cuBLAS": stock(a, b, c), "auto": ours(a, b, c, **options)}
    calls |= {kernel.name: _launching(Launcher(kernel, problem, device), a, b, c) for kernel in rivals}
    rows, exact = raced(calls, device, effort), a[SAMPLE].double() @ b.double()
    for label, call in calls.items():
        c.fill_(torch.nan)
        call()
        error = distance(c[SAMPLE], exact)
        status = Status.OK if error <= CEILINGS[dtype.name][1] else Status.WRONG
        rows[label] |= {"rel_error": error, "status": status}
    rows["auto"] |= choice
    return [sizes | row for row in rows.values()]


def _launching(launcher: Launcher, a: Tensor, b: Tensor, c: Tensor) -> Call:
    return enqueuing(launcher, a, b, c, a.new_empty(launcher.workspace_bytes, dtype=torch.uint8))


def _races(rows: Sequence[Record], dtype: object, is_aligned: bool) -> list[list[Record]]:
    """Each race starts with the row of "auto"."""
    return [
        [auto, *(row for row in where(rows, step=auto["step"]) if row is not auto)]
        for auto in where(rows, dtype=dtype, label="auto")
        if all(int(auto[side]) % ALIGNMENT == 0 for side in "mnk") == is_aligned
    ]


def _speedup(race: Sequence[Record]) -> float:
    """The speed-up over cuBLAS, which "auto" itself calls in a race that was not timed."""
    own = race[0]["median_ms"]
    return numbers(race, "median_ms", label="cuBLAS")[0] / float(own) if own else 1


def _shortest_side(race: Sequence[Record]) -> int:
    return min(int(race[0][side]) for side in "mnk")


def _name(dtype: object, is_aligned: bool) -> str:
    return f"{dtype}, {'aligned' if is_aligned else 'unaligned'}"


def draw(rows: Sequence[Record], figure: Figure) -> None:
    groups = {_name(*group): races for group in FIGURES if (races := _races(rows, *group))}
    figure.set_size_inches(10, 4.2)
    figure.suptitle(f'"auto" on random shapes, with sides from {SMALLEST} to {LARGEST}')
    for axes, (name, races) in zip(figure.subplots(1, len(groups), squeeze=False).flat, groups.items(), strict=True):
        untimed = [_shortest_side(race) for race in races if not race[0]["median_ms"]]
        axes.plot(untimed, [1] * len(untimed), "kx", label="cuBLAS runs")
        for level, colour in enumerate(LEVEL_COLOURS[:3]):
            own = [race for race in races if race[0]["level"] == str(level) and race[0]["median_ms"]]
            axes.plot([*map(_shortest_side, own)], [*map(_speedup, own)], "o", color=colour, label=f"level {level}")
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set(title=name, xlabel="the shortest side", xticks=range(0, LARGEST, 5000))
    figure.axes[0].set_ylabel("speed-up over cuBLAS")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    yield from correctness(rows)
    for (dtype, is_aligned), figure in FIGURES.items():
        name, races = _name(dtype, is_aligned), _races(rows, dtype, is_aligned)
        speedups, has_all = [*map(_speedup, races)], len(races) == SHAPES[dtype]
        is_timed = rows[0]["scale"] != Scale.TINY
        yield never_slower(f"{name}: the slowest shape", min(speedups, default=None) if is_timed else None)
        yield published(f"{name}: the geometric mean", statistics.geometric_mean(speedups) if has_all else None, figure)
        if dtype is not BF16:
            near = (float(race[0]["median_ms"]) <= NEAR * min(numbers(race, "median_ms")) for race in races)
            share = statistics.fmean(near) if has_all else None
            yield Claim(f"{name}: the share of shapes within 3% of the best implementation", share, at_least=0.9)


EXPERIMENT = Experiment("random_shapes", steps, draw, claims)
