"""Where a floating-point scheme's time goes: each kind of launch, against what the products alone would need."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from kernel_runner.telemetry import Telemetry
from scripts.evaluate.by_level import floating_kernel
from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, numbers, where
from scripts.evaluate.style import limit
from subcuber.plan.buffers import C
from subcuber.plan.ir import Launch
from subcuber.runtime.compiling.build import Build
from subcuber.runtime.driver.device import Device
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.timing import split_times
from subcuber.spec import BF16, F32, F64, Kernel, Problem

SIZES = {Scale.TINY: (1024,), Scale.QUICK: (8192,), Scale.FULL: (8192,)}
KINDS = ("presums", "products", "postsums")


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for dtype in (F32,) if scale is Scale.QUICK else (BF16, F32, F64):
        for size in SIZES[scale]:
            problem = Problem.row_major(dtype, size, size, size)
            kernels = [floating_kernel(problem, device, level) for level in (0, 1, 2)]
            builds = [Build(kernel, problem.layouts) for kernel in kernels]
            yield Trial(str(problem), partial(_measure, problem, kernels, device), builds, dtype=dtype)


def _measure(problem: Problem, kernels: Sequence[Kernel], device: Device) -> list[dict[str, Any]]:
    """The first kernel is level 0's."""
    from kernel_runner.bench import Bench  # loading cuBLAS is slow

    launchers = [Launcher(kernel, problem, device) for kernel in kernels]
    with closing(Bench(problem, device)) as bench, Telemetry(device) as telemetry:
        bench.allocate_workspace(max(launcher.workspace_bytes for launcher in launchers))
        bench.draw_normal()
        for launcher in launchers:
            launcher(bench.pointers)  # binds the addresses that its launches then use
        times = split_times(device, [launcher.calls for launcher in launchers])
    clock, power = telemetry.medians()
    rows = []
    for launcher, own in zip(launchers, times, strict=True):
        plan = launcher.plan
        kinds = [_kind(launch) for launch in plan.launches]
        rows.append(
            {"kernel": launcher.name, "level": plan.kernel.level, "dtype": problem.dtype.name, "m": problem.m}
            | {f"{kind}_ms": sum(ms for each, ms in zip(kinds, own, strict=True) if each == kind) for kind in KINDS}
            | {"plain_ms": sum(times[0]), "limit_ms": sum(times[0]) / limit(plan.kernel.level)}
            | {"sm_clock_mhz": clock, "power_w": power}
        )
    return rows


def _kind(launch: Launch) -> str:
    if launch.programs:
        return "products"
    return "postsums" if launch.jobs[0].target.buffer == C else "presums"


def draw(rows: Sequence[Record], figure: Figure) -> None:
    rows = [row for row in rows if row["level"] != "0"]
    figure.set_size_inches(9, 1.8 + 0.33 * len(rows))
    figure.suptitle("Where the time goes")
    axes = figure.add_subplot()
    ends = [0.0] * len(rows)
    labels = [f"{row['m']}: {row['kernel'].split('_', 1)[1].split('_cooperative')[0]}" for row in rows]
    names = {"products": "products, with the sums that run beside them", "presums": "presums", "postsums": "postsums"}
    for kind, name in names.items():
        shares = [100 * float(row[f"{kind}_ms"]) / float(row["plain_ms"]) for row in rows]
        axes.barh(labels, shares, left=ends, label=name)
        ends = [end + share for end, share in zip(ends, shares, strict=True)]
    limits = [100 / limit(int(row["level"])) for row in rows]
    axes.plot(limits, labels, "k|", markersize=18, markeredgewidth=2, label="the arithmetic limit")
    axes.axvline(100, color="black", linewidth=0.8)
    axes.set_xlim(0, max(100, *ends) + 3)
    axes.set_xlabel("time, in % of level 0's")
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=4)


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    own = where(rows, dtype="f32", m=8192, level=2)
    total = sum(ms for kind in KINDS for ms in numbers(own, f"{kind}_ms"))
    share = float(own[0]["limit_ms"]) / total if own else None
    yield Claim("share of its arithmetic limit that f32 level 2 reaches at 8192", share, at_least=0.9)


EXPERIMENT = Experiment("breakdown", steps, draw, claims)
