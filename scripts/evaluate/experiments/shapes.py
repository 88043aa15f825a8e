"""Rectangular products: a large transformer's, with and without packed weights, and a factorization's update."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, largest, published
from scripts.evaluate.racing import BASELINES, correctness, race_step
from scripts.evaluate.style import speedup_bars
from scripts.evaluate.tensors import EFFORTS, STOCK, builds_for, normal, ours, raced
from scripts.evaluate.through_matmul import through_matmul
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.spec import BF16, F64, Problem

WIDTH, HIDDEN = 8192, 28672  # of a 70B-class transformer
# The manual's speed-ups.
MLP = {
    (16384, HIDDEN, WIDTH): {"auto": 1.06, "packed B": 1.04},
    (16384, WIDTH, HIDDEN): {"auto": 1.06, "packed B": 1.01},
}
SHAPES = {Scale.TINY: [(1024, 3584, 1024)], Scale.QUICK: [], Scale.FULL: list(MLP)}
UPDATES = {Scale.TINY: [(1024, 1024, 256)], Scale.QUICK: [], Scale.FULL: [(14336, 14336, 2048)]}
UPDATE = "beta = 1"


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    for shape in SHAPES[scale]:
        problem = Problem.row_major(BF16, *shape)
        implementations = {
            "auto": through_matmul(problem, device),
            "packed B": through_matmul(problem, device, packed=True),
        }
        yield race_step(problem, implementations, device)
    for shape in UPDATES[scale]:
        problem = Problem.row_major(F64, *shape)
        yield Trial(
            str(problem), partial(_update, problem, device, EFFORTS[scale]), builds_for(problem, device), dtype=F64
        )


def _update(problem: Problem, device: Device, effort: Effort) -> list[dict[str, Any]]:
    m, n, k = problem.m, problem.n, problem.k
    a, b, c = normal(F64, m, k), normal(F64, k, n), normal(F64, m, n)
    rows = raced({STOCK: partial(c.addmm_, a, b), UPDATE: ours(a, b, c, beta=1)}, device, effort)
    return [{"dtype": F64.name, "m": m, "n": n, "k": k} | row for row in rows.values()]


def draw(rows: Sequence[Record], figure: Figure) -> None:
    speedup_bars(figure, "Rectangular products", rows, [*BASELINES, STOCK], "speed-up over cuBLAS")


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    yield from correctness(rows)
    yield published("speed-up of the f64 update", largest(rows, "speedup", label=UPDATE, m=14336), 1.44)
    for (m, n, k), figures in MLP.items():
        for label, figure in figures.items():
            speedup = largest(rows, "speedup", label=label, dtype=BF16, m=m, n=n, k=k)
            yield published(f"speed-up of bf16 {m}x{n}x{k}, {label}", speedup, figure)


EXPERIMENT = Experiment("shapes", steps, draw, claims)
