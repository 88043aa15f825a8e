"""Residue and floating-point kernels side by side, and what each level of the scheme gains over level 0."""

from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from kernel_runner.implementations import generated, library_implementations
from kernel_runner.plot import LEVEL_COLOURS
from scripts.evaluate.by_level import floating_kernel, residue_kernels
from scripts.evaluate.experiment import (
    Claim,
    Experiment,
    Record,
    Scale,
    Trial,
    distinct,
    largest,
    numbers,
    published,
    where,
)
from scripts.evaluate.racing import BRIEF, correctness, race_step
from scripts.evaluate.style import SPEEDUP, limit, mark_sizes
from subcuber.kernels.catalog import list_kernels
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import SUSTAINED
from subcuber.spec import BF16, F16, F32, F64, Problem

SIZES = {Scale.TINY: (1024,), Scale.QUICK: (8192,), Scale.FULL: (2048, 4096, 8192, 16384)}
LEVELS = (0, 1, 2)
KINDS = {"residues": "o-", "floating point": "s--"}
EMULATION = "cuBLAS's emulation"
# The manual's speed-ups at 16384, by level.
FIGURES = {
    (F32, "residues"): (3.58, 3.91, 3.98),
    (F32, "floating point"): (1.06, 1.19, 1.34),
    (F64, "residues"): (1.85, 1.96, 1.99),
    (F64, "floating point"): (1.05, 1.18, 1.32),
}


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for dtype in (F32, F64, F16, BF16) if scale is Scale.FULL else (F64,):
        for size in SIZES[scale] if list_kernels(device.gpu, dtype) else ():
            problem = Problem.row_major(dtype, size, size, size)
            emulated = [each for each in library_implementations(device.gpu, dtype) if "emulated" in each.name]
            implementations = {EMULATION: emulated[0]} if emulated else {}
            for level in LEVELS:
                implementations[_label("floating point", level)] = generated(floating_kernel(problem, device, level))
                for kernel in residue_kernels(problem, device, level):
                    implementations[_label("residues", level)] = generated(kernel)
            yield race_step(problem, implementations, device, SUSTAINED if size == SIZES[Scale.FULL][-1] else BRIEF)


def _label(kind: str, level: int) -> str:
    return f"{kind}, level {level}"


def _gain(race: Sequence[Record], kind: str, level: int) -> float | None:
    """The speed-up over level 0 of the same kind."""
    plain, own = (largest(race, "median_ms", label=_label(kind, each)) for each in (0, level))
    return plain / own if plain and own else None


def draw(rows: Sequence[Record], figure: Figure) -> None:
    timed = [row for row in rows if row["speedup"]]
    dtypes = distinct(timed, "dtype")
    figure.set_size_inches(9, 1.4 + 2.4 * len(dtypes))
    figure.suptitle("Each encoding and level; floating point has no guard here")
    for dtype, (speeds, gains) in zip(dtypes, figure.subplots(len(dtypes), 2, squeeze=False), strict=True):
        own = where(timed, dtype=dtype)
        for kind, line in KINDS.items():
            for level in LEVELS:
                points, style = where(own, label=_label(kind, level)), {"color": LEVEL_COLOURS[level], "markersize": 4}
                sizes = numbers(points, "m")
                speeds.plot(sizes, numbers(points, "speedup"), line, label=_label(kind, level), **style)
                gains.plot(sizes, [_gain(where(own, m=row["m"]), kind, level) for row in points], line, **style)
        emulated = where(own, label=EMULATION)
        speeds.plot(numbers(emulated, "m"), numbers(emulated, "speedup"), "kx:", label=EMULATION)
        speeds.axhline(1, color="black", linewidth=0.8)
        for level in LEVELS[1:]:
            gains.axhline(limit(level), color=LEVEL_COLOURS[level], linestyle=":")
        speeds.set_title(f"{dtype}: {SPEEDUP}", fontsize="medium")
        gains.set_title(f"{dtype}: gain over level 0, and its limit", fontsize="medium")
        for axes in (speeds, gains):
            mark_sizes(axes, own)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    yield from correctness(rows)
    for dtype in (F32, F64):
        gain = _gain(where(rows, dtype=dtype, m=16384), "residues", 2)
        yield Claim(f"{dtype} at 16384: residues at level 2, over level 0", gain, at_least=1)
    for (dtype, kind), figures in FIGURES.items():
        for level, figure in enumerate(figures):
            speedup = largest(rows, "speedup", dtype=dtype, m=16384, label=_label(kind, level))
            yield published(f"speed-up of {dtype} at 16384, {_label(kind, level)}", speedup, figure)


EXPERIMENT = Experiment("levels", steps, draw, claims)
