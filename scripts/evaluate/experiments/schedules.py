"""The floating-point families side by side, with their workspace; the 16-bit forms; and 1, 7 and 49 streams."""

import re
from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from kernel_runner.implementations import generated
from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, largest, published
from scripts.evaluate.racing import BASELINES, correctness, race_step
from scripts.evaluate.style import SPEEDUP, speedup_bars
from subcuber.encodings.native import NATIVE
from subcuber.kernels.catalog import list_kernels
from subcuber.runtime.driver.device import Device
from subcuber.scheme import load_scheme
from subcuber.spec import F16, F32, DType, Family, Kernel, Problem

SIZES = {Scale.TINY: 1024, Scale.QUICK: 8192, Scale.FULL: 8192}
STREAMS = (1, 7, 49)
# The manual's speed-ups in f32, at levels 1 and 2.
FIGURES = {
    "interleaved presum": (1.17, 1.30),
    "kernel presum": (1.16, 1.27),
    "stream": (1.15, 1.28),
    "cublas leaf": (1.09, 1.22),
    "fused presum": (0.91, 0.75),
    "tile": (0.78, 0.55),
}


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    size = SIZES[scale]
    for dtype, levels in ((F32, [0, 1, 2] if scale is Scale.FULL else [1]), (F16, [0, 1])):
        if dtype is F32 or scale is Scale.FULL:
            implementations = {label: generated(kernel) for label, kernel in _families(device, dtype, levels).items()}
            yield race_step(Problem.row_major(dtype, size, size, size), implementations, device)
    kernel = next(each for each in _families(device, F32, [2]).values() if each.schedule.family is Family.STREAM)
    implementations = {f"stream level 2, on {count}": generated(kernel.on_streams(count)) for count in STREAMS}
    yield race_step(Problem.row_major(F32, size // 2, size // 2, size // 2), implementations, device, note=", streams")


def _families(device: Device, dtype: DType, levels: Sequence[int]) -> dict[str, Kernel]:
    """Winograd's scheme in floating point and with no guard, at the first tile of each schedule."""
    kernels: dict[str, Kernel] = {}
    for kernel in list_kernels(device.gpu, dtype, levels, [load_scheme("winograd")]):
        if kernel.encoding is NATIVE:
            label = re.sub(r"^\w+?_\w+?_(sw_)?|_\d+x\d+$", "", kernel.name)
            kernels.setdefault(label.replace("_", " "), kernel)
    return kernels


def draw(rows: Sequence[Record], figure: Figure) -> None:
    labelled = [
        {**row, "step": f"{row['dtype']}, {row['m']}", "label": f"{row['label']} ({int(size) / 1e6:,.0f} MB)"}
        for row in rows
        if row["label"] not in BASELINES and (size := row["workspace_bytes"])
    ]
    speedup_bars(figure, "Schedules of Winograd's scheme, with their workspace", labelled, [], SPEEDUP)


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    yield from correctness(rows)
    yield Claim("bytes of workspace for f32 tile", largest(rows, "workspace_bytes", label="tile"), at_most=0)
    for family, figures in FIGURES.items():
        for label, figure in zip((family, f"{family} level 2"), figures, strict=True):
            speedup = largest(rows, "speedup", dtype=F32, label=label, m=SIZES[Scale.FULL])
            yield published(f"speed-up of f32 {label} at 8192", speedup, figure)


EXPERIMENT = Experiment("schedules", steps, draw, claims)
