"""Times cuBLAS and the model's best candidates, on shapes that the evaluation does not use."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from kernel_runner.bench import Bench
from kernel_runner.implementations import Implementation, baselines, generated
from subcuber.choice.chooser import candidates
from subcuber.choice.variants import fitted, useful_splits
from subcuber.encodings.halves import HALVES
from subcuber.encodings.native import NATIVE
from subcuber.encodings.residues import RESIDUES
from subcuber.kernels.catalog import list_kernels
from subcuber.runtime.compiling.build import Build, compile_many
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import SWING_MS, Effort, Timing, Workload, race
from subcuber.scheme import load_scheme
from subcuber.spec import BF16, F32, F64, Accuracy, DType, Family, Kernel, Problem, Profile, Request
from subcuber.spec.symbolic import round_up

SMALLEST, LARGEST = 1200, 15000
SMALLEST_CLOSE = 6500  # from here on, a 16-bit level comes within a few percent of cuBLAS
CANDIDATES = 8
NO_CAP = 2**62  # so that a residue kernel keeps the groups that it is given
# Many short turns: the fit averages their noise. FFMA stays under the power limit, and needs no settling.
UNDER_POWER_LIMIT = Effort(heat_ms=100, settle_ms=0, timed_ms=5, rounds=1, warmup=0)
AT_POWER_LIMIT = Effort(settle_ms=50, timed_ms=50, rounds=2)
BRIEFLY_AT_POWER_LIMIT = Effort(settle_ms=25, timed_ms=30, rounds=2, warmup=0)
MANY_SHAPES = Effort(settle_ms=3, timed_ms=5, rounds=1)
WHOLE_SWING = Effort(settle_ms=100, timed_ms=SWING_MS, rounds=1)


def _ranked(problem: Problem, profile: Profile, request: Request) -> list[Kernel]:
    """The kernels on our own products, fastest first."""
    found = sorted(candidates(problem, profile, request, with_losers=True), key=lambda each: each.seconds)
    return [kernel for kernel, *_ in found if kernel and kernel.schedule.family is not Family.CUBLAS_LEAF]


def floating_kernels(problem: Problem, profile: Profile) -> list[Kernel]:
    """The best with no guard, of Winograd's scheme: the model treats all schemes alike."""
    request = Request(max_level=2 if problem.dtype.size == 2 else 3, accuracy=Accuracy.NORM, encoding=NATIVE.name)
    kernels = _ranked(problem, profile, request)
    ranked = [k for k in kernels if k.engine.uses_tma and all(s.label == "sw" for s in k.schemes)]
    plain = next(kernel for kernel in ranked if kernel.level == 0)
    return list(dict.fromkeys([plain, *ranked]))[:CANDIDATES]


def guarded_kernels(problem: Problem, profile: Profile) -> list[Kernel]:
    """The best of each level that a call with accuracy="row" admits."""
    by_level: dict[int, Kernel] = {}
    for kernel in _ranked(problem, profile, Request(accuracy=Accuracy.ROW)):
        by_level.setdefault(kernel.level, kernel)
    return list(by_level.values())


def residue_kernels(problem: Problem, profile: Profile) -> list[Kernel]:
    """The same at every size, so that few are compiled. The one on cuBLAS's products shows cuBLAS's 8-bit rate."""
    listed = [
        k for k in list_kernels(profile.gpu, problem.dtype, schemes=[load_scheme("winograd")]) if k.encoding is RESIDUES
    ]
    own = [kernel for kernel in listed if kernel.schedule.family is not Family.CUBLAS_LEAF]
    grouped = [kernel for kernel in own if kernel.schedule.family is Family.KERNEL_PRESUM][-1].using(plane_groups=2)
    return [*own, grouped, next(kernel for kernel in listed if kernel not in own)]


def halves_kernels(problem: Problem, profile: Profile) -> list[Kernel]:
    """The best tiles and splits of k, and the best on residues, where the model gives them any chance."""
    listed = [kernel for kernel in list_kernels(profile.gpu, problem.dtype, (0,)) if kernel.encoding is HALVES]
    splits = [k.using(split_k=parts) for k in listed for parts in useful_splits(k, problem, profile.multiprocessors)]
    seconds = {kernel: fitted(kernel, problem, profile).seconds for kernel in splits}
    best = sorted(seconds, key=seconds.__getitem__)[: 2 * CANDIDATES]
    rival, _, rivals_seconds, *_ = next(candidates(problem, profile, Request(encoding=RESIDUES.name)))
    close = [kernel for kernel in best if seconds[kernel] < 2 * seconds[best[0]]]
    return [*close, rival] if rival and rivals_seconds < 1.2 * seconds[best[0]] else close


class Sweep(NamedTuple):
    """A sweep is one race. All its shapes run on the same buffers, so that the card never rests."""

    dtype: DType
    kernels: Callable[[Problem, Profile], list[Kernel]]
    shapes: int
    effort: Effort
    seed: str
    smallest: int = SMALLEST
    multiples: Sequence[int] = (0, 8, 1024)  # of the sides, by turns; 0 makes them odd
    is_logarithmic: bool = False

    def problems(self) -> Iterator[Problem]:
        """Sides are uniform in their square root or their logarithm, so more are short."""
        draws = random.Random(f"{self.seed} {self.dtype}")
        there, back = (math.log, math.exp) if self.is_logarithmic else (math.sqrt, lambda root: root**2)
        for index in range(self.shapes):
            sides = (round(back(draws.uniform(there(self.smallest), there(LARGEST)))) for _ in range(3))
            multiple = self.multiples[index % len(self.multiples)]
            m, n, k = (round_up(side, multiple) if multiple else side | 1 for side in sides)
            yield Problem.row_major(self.dtype, m, n, k)

    def entries(self, profile: Profile) -> list[tuple[Problem, Implementation]]:
        return [
            (problem, implementation)
            for problem in self.problems()
            for implementation in (
                baselines(self.dtype)[0],
                *(generated(k, NO_CAP) for k in self.kernels(problem, profile)),
            )
        ]


SWEEPS = {
    "floating": [  # one dtype for each element size
        Sweep(dtype, floating_kernels, 18, UNDER_POWER_LIMIT if dtype is F32 else AT_POWER_LIMIT, "fit")
        for dtype in (BF16, F32, F64)
    ],
    "close": [Sweep(BF16, guarded_kernels, 18, WHOLE_SWING, "close", SMALLEST_CLOSE, (8, 64, 8, 1024))],
    "residues": [Sweep(dtype, residue_kernels, 15, BRIEFLY_AT_POWER_LIMIT, "residues") for dtype in (F32, F64)],
    "halves": [Sweep(F32, halves_kernels, 140, MANY_SHAPES, "halves", 64, (0, 4, 64, 8), is_logarithmic=True)],
}


def run_sweeps(sweeps: Sequence[Sweep], device: Device) -> list[dict[str, Any]]:
    entries = [sweep.entries(device.profile) for sweep in sweeps]
    builds = (Build(each.kernel, problem.layouts) for problem, each in chain(*entries) if each.is_generated)
    compile_many(builds, device.target)
    return [row for sweep, own in zip(sweeps, entries, strict=True) for row in _race(sweep, own, device)]


def _race(sweep: Sweep, entries: Sequence[tuple[Problem, Implementation]], device: Device) -> list[dict[str, Any]]:
    gemms = [implementation.load(problem, device) for problem, implementation in entries]
    side = round_up(LARGEST, 1024)
    with closing(Bench(Problem.row_major(sweep.dtype, side, side, side), device)) as bench:
        bench.allocate_workspace(max(gemm.workspace_bytes for gemm in gemms))
        bench.draw_normal()
        timings = race(device, [Workload(partial(gemm, bench.pointers)) for gemm in gemms], sweep.effort)
    return [
        row_of(problem, implementation, timing, device.profile)
        for (problem, implementation), timing in zip(entries, timings, strict=True)
    ]


def row_of(problem: Problem, implementation: Implementation, timing: Timing, profile: Profile) -> dict[str, Any]:
    variant, dtype = implementation.kernel.variant, problem.dtype.name
    return (
        {"kernel": implementation.name, "split_k": variant.split_k, "groups": variant.plane_groups, "dtype": dtype}
        | {"m": problem.m, "n": problem.n, "k": problem.k, "median_ms": timing.median_ms, "spread": timing.spread}
        | {"accuracy": implementation.kernel.accuracy, "turn_ms": timing.iterations * timing.median_ms}
        | {"multiprocessors": profile.multiprocessors, "memory_rate": profile.memory_rate}
    )
