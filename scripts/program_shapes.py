"""Races default f32 and c64 calls against PyTorch, on the shapes that programs have.

python -m scripts.program_shapes listed
python -m scripts.program_shapes seeded
"""

import math
import random
import statistics
from collections.abc import Iterator
from functools import partial

import click
import torch

import subcuber
from scripts.evaluate.tensors import STOCK, Call, builds_for, enqueuing, normal, raced
from subcuber.choice.chooser import candidates
from subcuber.choice.variants import fitted, useful_splits
from subcuber.runtime.compiling.build import Build, compile_many
from subcuber.runtime.driver.device import Device, get_device
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.timing import Effort
from subcuber.spec import C64, F32, Kernel, Problem, Profile, Request
from subcuber.spec.problem import TRANSPOSES

LISTED = [
    *((F32, side, side, side, 1) for side in (1024, 2048, 4096, 8192)),
    (F32, 4096, 768, 768, 1),
    (F32, 4096, 3072, 768, 1),
    (F32, 4096, 50257, 768, 1),
    (F32, 512, 4096, 4096, 1),
    (F32, 16384, 16384, 128, 1),
    (F32, 16384, 16384, 512, 1),
    (F32, 20000, 64, 20000, 1),
    (F32, 256, 256, 262144, 1),
    (F32, 512, 512, 512, 64),
    (C64, 4096, 4096, 256, 1),
]
SEED, SHAPES, SMALLEST, LARGEST = 26, 40, 64, 16384
RIVALS, NEAR = 6, 1.05
ROW_MAJOR = Effort(heat_ms=0, settle_ms=100, timed_ms=300)
OTHER_LAYOUTS = Effort(heat_ms=0, settle_ms=50, timed_ms=150, rounds=1)
BRIEF = Effort(heat_ms=20, settle_ms=5, timed_ms=10, rounds=2)


def seeded_problems() -> Iterator[Problem]:
    draws = random.Random(SEED)
    for _ in range(SHAPES):
        m, n, k = (round(math.exp(draws.uniform(math.log(SMALLEST), math.log(LARGEST)))) for _ in "mnk")
        yield Problem.row_major(F32, m, n, k)


def rivals_of(problem: Problem, profile: Profile) -> list[Kernel]:
    """The kernels and splits of k that the cost model puts first."""
    kernels = {
        kernel.using(split_k=parts)
        for kernel, *_ in candidates(problem, profile, Request(), with_losers=True)
        if kernel and not kernel.is_classical
        for parts in useful_splits(kernel.using(split_k=1), problem, profile.multiprocessors)
    }
    return sorted(kernels, key=lambda kernel: (fitted(kernel, problem, profile).seconds, kernel.name))[:RIVALS]


def speedups(problem: Problem, device: Device, effort: Effort, rivals: list[Kernel]) -> list[float]:
    """PyTorch's own, which is 1, then the default call's, and then each rival's."""

    def operand(rows: int, cols: int, is_row_major: bool) -> torch.Tensor:
        batch = (problem.batch,) * (problem.batch > 1)
        return normal(problem.dtype, *batch, rows, cols) if is_row_major else operand(cols, rows, True).mT

    a, b = operand(problem.m, problem.k, problem.a.col == 1), operand(problem.k, problem.n, problem.b.col == 1)
    c = operand(problem.m, problem.n, True)
    calls: dict[str, Call] = {STOCK: partial(torch.matmul, a, b, out=c), "auto": partial(subcuber.matmul, a, b, c)}
    for number, kernel in enumerate(rivals):
        launcher = Launcher(kernel, problem, device)
        calls[str(number)] = enqueuing(launcher, a, b, c, a.new_empty(launcher.workspace_bytes, dtype=torch.uint8))
    return [row["speedup"] for row in raced(calls, device, effort).values()]


@click.group()
def main() -> None:
    """Prints speed-ups over PyTorch."""


@main.command()
def listed() -> None:
    """Some common shapes, in each layout."""
    device = get_device()
    rows = [[Problem.dense(*sizes, transposes) for transposes in TRANSPOSES] for sizes in LISTED]
    compile_many((build for row in rows for problem in row for build in builds_for(problem, device)), device.target)
    for row in rows:
        found = (speedups(each, device, ROW_MAJOR if each is row[0] else OTHER_LAYOUTS, [])[1] for each in row)
        print(row[0], *(f"{name} {speedup:.2f}" for name, speedup in zip(TRANSPOSES, found, strict=True)), flush=True)


@main.command()
def seeded() -> None:
    """Random shapes, where the kernels that "auto" passed over race too."""
    device = get_device()
    rivals = {problem: rivals_of(problem, device.profile) for problem in seeded_problems()}
    compile_many((Build(each, problem.layouts) for problem, own in rivals.items() for each in own), device.target)
    autos, near = [], 0
    for problem, own in rivals.items():
        _, auto, *_ = found = speedups(problem, device, BRIEF, own)
        autos.append(auto)
        near += max(found) <= NEAR * auto
        print(f"{problem}: {auto:.2f}, and at best {max(found):.2f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(autos):.2f}, least {min(autos):.2f}")
    print(f"within {NEAR - 1:.0%} of the best on {near} of {len(autos)}")


if __name__ == "__main__":
    main()
