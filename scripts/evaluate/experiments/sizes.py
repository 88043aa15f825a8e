"""The headline: the speed-up of a call against size, for each dtype."""

from collections.abc import Iterator, Sequence
from itertools import compress

from matplotlib.figure import Figure

from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, never_slower, numbers, published, where
from scripts.evaluate.racing import BRIEF, correctness, race_step
from scripts.evaluate.style import DTYPE_COLOURS, SPEEDUP, mark_sizes
from scripts.evaluate.tensors import builds_for, choice_for, with_schemes
from scripts.evaluate.through_matmul import through_matmul
from subcuber.kernels.catalog import list_kernels
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import SUSTAINED
from subcuber.spec import BF16, F16, F32, F64, Problem

SIZES = {Scale.TINY: (2048,), Scale.QUICK: (16384,), Scale.FULL: (1024, 2048, 4096, 8192, 16384)}
# The manual's speed-ups, by size. At the other sizes, it says that cuBLAS runs.
FIGURES = {
    F32: {2048: 1.95, 4096: 2.76, 8192: 3.49, 16384: 4.03},
    F64: {4096: 1.43, 8192: 1.74, 16384: 1.99},
    F16: {12288: 1.05, 16384: 1.07},
    BF16: {12288: 1.04, 16384: 1.06},
}


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for dtype in FIGURES if scale is not Scale.QUICK else (F32, F64, BF16):
        sizes = sorted({*SIZES[scale], *(FIGURES[dtype] if scale is Scale.FULL else ())})
        for size in sizes if list_kernels(device.gpu, dtype) else ():
            problem, options = Problem.row_major(dtype, size, size, size), with_schemes(dtype)
            if builds_for(problem, device, **options):
                implementations = {"auto": through_matmul(problem, device)}
                yield race_step(problem, implementations, device, BRIEF if scale is Scale.TINY else SUSTAINED)
            else:  # cuBLAS would race itself
                row = {"label": "auto", "dtype": dtype.name, "m": size, "speedup": None}
                row |= choice_for(problem, device, **options)
                yield Trial(str(problem), [row].copy, dtype=dtype)


def _speedup(row: Record) -> float | None:
    """Returns 1 where the call is cuBLAS's and was not raced, and None where it was skipped or wrong."""
    return float(row["speedup"]) if row["speedup"] else 1 if row["kernel"].startswith("cublas") else None


def draw(rows: Sequence[Record], figure: Figure) -> None:
    figure.set_size_inches(8, 3.8)
    figure.suptitle('subcuber.matmul with default options, and with accuracy="row" in f16 and bf16')
    axes, calls = figure.add_subplot(), [row for row in where(rows, label="auto") if _speedup(row)]
    axes.axhline(1, color="black", linewidth=0.8)
    for dtype, colour in DTYPE_COLOURS.items():
        if own := where(calls, dtype=dtype):
            is_bf16 = dtype == "bf16"  # its line lies on f16's
            sizes, speedups = numbers(own, "m"), [_speedup(row) or 0 for row in own]
            timed = [bool(row["speedup"]) for row in own]
            axes.plot(sizes, speedups, "x--" if is_bf16 else "o-", color=colour, label=dtype, markevery=timed)
            for point in compress(zip(sizes, speedups, strict=True), timed):
                offset = (0, -17 if is_bf16 else 6)
                axes.annotate(f"{point[1]:.2f}", point, offset, textcoords="offset points", ha="center", color=colour)
    axes.margins(y=0.12)
    axes.set_ylabel(SPEEDUP)
    axes.grid(axis="y", alpha=0.3)
    mark_sizes(axes, calls)
    axes.legend(title="unmarked: cuBLAS runs", ncols=2)


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    yield from correctness(rows)
    for dtype, figures in FIGURES.items():
        speedups = {int(row["m"]): _speedup(row) for row in where(rows, label="auto", dtype=dtype)}
        for size, figure in figures.items():
            yield published(f'speed-up of "auto", {dtype} at {size}', speedups.get(size), figure)
        others = [each for size, each in speedups.items() if each and size not in figures]
        yield never_slower(f"{dtype} at the other sizes", min(others, default=None))


EXPERIMENT = Experiment("sizes", steps, draw, claims)
