"""Times the cost model's best candidates for a problem."""

from contextlib import ExitStack
from functools import partial

import numpy as np

from subcuber.choice.chooser import candidates
from subcuber.choice.tunings import CUBLAS_NAME, Winner
from subcuber.choice.variants import Candidate, usual_cap
from subcuber.errors import DeviceMemoryError
from subcuber.runtime.compiling.build import Build, compile_many
from subcuber.runtime.cublas import CublasGemm, compute_type
from subcuber.runtime.driver.device import Device
from subcuber.runtime.driver.memory import DeviceBuffer
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.mirror import Mirror
from subcuber.runtime.params import Pointers
from subcuber.runtime.timing import SUSTAINED, Effort, OnStream, Workload, race
from subcuber.spec import DType, Family, Problem, Request, Side

CANDIDATES = 4
RANDOM_VALUES = 1_000_003  # repeated through an operand; a prime, so that no two blocks are alike


def run_trials(problem: Problem, device: Device, request: Request, effort: Effort = SUSTAINED) -> list[Winner]:
    """Races cuBLAS and the best kernels that fit in memory, and returns them fastest first. The matrices are dense."""
    with ExitStack() as buffers:
        a, b, c = (problem.bytes_of(side) // problem.dtype.size for side in Side)
        left = buffers.enter_context(_random_data(device, problem.dtype, a))
        right = left if request.gram else buffers.enter_context(_random_data(device, problem.dtype, b))
        result = buffers.enter_context(DeviceBuffer(device, c * problem.dtype.size))
        if not (shortlist := _shortlist(problem, device, request)):
            raise DeviceMemoryError(f"no kernel's workspace for {problem} fits both its cap and the free memory")
        compile_many((Build(each.kernel, problem.layouts) for each in shortlist if each.kernel), device.target)
        workspace = buffers.enter_context(DeviceBuffer(device, max(each.workspace_bytes for each in shortlist)))
        pointers = Pointers(*(buffer.address for buffer in (left, right, result, workspace)))
        runs = (
            partial(Launcher(kernel, problem, device, panel), pointers)
            if kernel
            else _by_cublas(problem, device, request, pointers)
            for kernel, panel, *_ in shortlist
        )
        timings = race(device, [Workload(run) for run in runs], effort)
    winners = (
        Winner(kernel.name, kernel.variant.split_k, timing.median_ms)
        if kernel
        else Winner(CUBLAS_NAME, 1, timing.median_ms)
        for (kernel, *_), timing in zip(shortlist, timings, strict=True)
    )
    return sorted(winners, key=lambda winner: winner.median_ms)


def _by_cublas(problem: Problem, device: Device, request: Request, pointers: Pointers) -> OnStream:
    compute = compute_type(problem.dtype, request.allows_tf32(problem.dtype))
    gemm = CublasGemm(problem, device, compute=compute)
    mirror = Mirror(problem, device) if request.gram else None

    def run(stream: int) -> None:
        gemm(pointers, stream)
        if mirror:
            mirror(pointers.c, problem.c, pointers.c, stream)

    return run


def _shortlist(problem: Problem, device: Device, request: Request) -> list[Candidate]:
    """Where the model has no measurements, the best kernel of each kind is sure of a place."""
    room = min(device.spare_bytes(), usual_cap(problem) if request.max_workspace is None else request.max_workspace)
    ranked = sorted(candidates(problem, device.profile, request, with_losers=True), key=lambda each: each.seconds)
    own = {each.kernel: each for each in ranked if each.kernel and each.workspace_bytes <= room}
    best_of_kinds = {(each.encoding, each.schedule.family is Family.CUBLAS_LEAF): each for each in reversed(own)}
    kernels = list(own if device.profile.is_measured else dict.fromkeys([*best_of_kinds.values(), *own]))[:CANDIDATES]
    return [*(each for each in ranked if request.is_auto and not each.kernel), *map(own.__getitem__, kernels)]


def _random_data(device: Device, dtype: DType, count: int) -> DeviceBuffer:
    """The power that a product draws, and so its speed, depends on the data: it is normal, or any integers."""
    random = np.random.default_rng(count)
    if dtype.is_integer:
        values = np.frombuffer(random.bytes(RANDOM_VALUES * dtype.size), dtype.numpy)
    else:
        values = random.standard_normal(RANDOM_VALUES * dtype.parts).astype(dtype.real.numpy)
    buffer = DeviceBuffer(device, count * dtype.size)
    buffer.fill_with(values)
    return buffer
