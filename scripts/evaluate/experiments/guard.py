"""What the guard costs: on each kind of data, and in the 16-bit types against a call with no guard."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from scripts.evaluate.data import DATA, repaired_share
from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, largest, published
from scripts.evaluate.style import OVER_PYTORCH, speedup_bars
from scripts.evaluate.tensors import EFFORTS, STOCK, builds_for, choice_for, normal, ours, raced, stock
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.spec import BF16, F16, F32, F64, Accuracy, DType, Problem

ON_LEAF = "on cuBLAS's products"


class Race(NamedTuple):
    dtype: DType
    size: int
    figures: Mapping[str, float]  # the manual's speed-ups, by label


def _sparse(*figures: float) -> dict[str, float]:
    kinds = ("normal", "ReLU by ReLU", "90% zeros by normal", "triangular by normal")
    return dict(zip(kinds, figures, strict=True))


RACES = (
    Race(F16, 8192, {"normal": 1.05, "no guard": 1.06}),
    Race(F16, 16384, {"normal": 1.09, "no guard": 1.10, "no guard, level 2": 1.11}),
    Race(BF16, 8192, {"normal": 1.03, "1% of rows uneven": 0.98, "all lines uneven": 0.89, "a NaN": 0.93}),
    Race(F32, 8192, _sparse(3.51, 3.36, 3.44, 2.91)),
    Race(F32, 16384, {"normal": 4.02}),
    Race(F64, 8192, _sparse(1.73, 1.71, 1.76, 1.55) | {ON_LEAF: 1.24}),
    Race(F64, 16384, {"normal": 2.00, ON_LEAF: 1.53}),
)


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for race in RACES if scale is not Scale.QUICK else RACES[:1]:
        size = race.size // 8 if scale is Scale.TINY else race.size
        problem = Problem.row_major(race.dtype, size, size, size)
        options = (_case(race.dtype, label, device)[1] for label in race.figures)
        builds = [build for each in options for build in builds_for(problem, device, **each)]
        run = partial(_measure, problem, list(race.figures), device, EFFORTS[scale])
        yield Trial(f"{race.dtype}, {size}", run, builds, dtype=race.dtype)


def _case(dtype: DType, label: str, device: Device) -> tuple[str, dict[str, Any]]:
    """A label's data and options. Any other label is a kind of data. In 16 bits, "auto" would leave 8192 to cuBLAS."""
    leaf = {"kernel": f"{device.gpu.family}_f64_residue_sw_cublas_leaf"}
    variants: dict[str, tuple[str, dict[str, Any]]] = {
        "no guard": ("normal", {"accuracy": Accuracy.NORM}),
        "no guard, level 2": ("normal", {"accuracy": Accuracy.NORM, "level": 2}),
        ON_LEAF: ("normal", leaf),
    }
    data, options = variants.get(label, (label, {}))
    usual = {"level": 1} if dtype.size == 2 else {"encoding": "residues"} if dtype is F32 else {}
    return data, usual | options


def _measure(problem: Problem, labels: Sequence[str], device: Device, effort: Effort) -> list[dict[str, Any]]:
    """PyTorch multiplies normal data: at the power limit, zeros would speed it up."""
    a, b, c = normal(problem.dtype, 3, problem.m, problem.m)
    calls, facts = {STOCK: stock(a, b, c)}, {}
    for label in labels:
        data, options = _case(problem.dtype, label, device)
        left, right = DATA[data](a, b)
        calls[label] = ours(left, right, c, **options)
        share = repaired_share(problem, device, left, right, **options)
        facts[label] = choice_for(problem, device, **options) | {"marked_share": share}
    sizes = {"dtype": problem.dtype.name, "m": problem.m}
    return [sizes | row | facts.get(label, {}) for label, row in raced(calls, device, effort).items()]


def draw(rows: Sequence[Record], figure: Figure) -> None:
    speedup_bars(figure, "What the guard costs", rows, [STOCK], f"{OVER_PYTORCH} on normal data")


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    for dtype, size, figures in RACES:
        for label, figure in figures.items():
            speedup = largest(rows, "speedup", dtype=dtype, m=size, label=label)
            yield published(f"speed-up of {dtype} at {size}, {label}", speedup, figure)


EXPERIMENT = Experiment("guard", steps, draw, claims)
