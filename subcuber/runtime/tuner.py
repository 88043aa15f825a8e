"""Times the cost model's best candidates for a problem."""

from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from subcuber.choice.admission import admitted, contenders
from subcuber.choice.decision import hardware_of
from subcuber.choice.ranking import Candidate, Vendor, Weighed, rank
from subcuber.choice.tunings import Winner
from subcuber.choice.variants import usual_cap
from subcuber.errors import DeviceMemoryError
from subcuber.runtime.compiling.build import Build, compile_many
from subcuber.runtime.cublas import CublasGemm, compute_type
from subcuber.runtime.driver.device import Device
from subcuber.runtime.driver.memory import DeviceBuffer
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.mirror import Mirror
from subcuber.runtime.params import Pointers
from subcuber.runtime.timing import SUSTAINED, Contender, Effort, Enqueue, Timing, race
from subcuber.spec.dtypes import DType
from subcuber.spec.gpus import HOPPER
from subcuber.spec.problem import Problem
from subcuber.spec.request import Request
from subcuber.spec.schedule import Family, Kernel

CANDIDATES = 4
RANDOM_VALUES = 1_000_003  # repeated through an operand; a prime, so that no two blocks are alike


class Trial(NamedTuple):
    candidate: Candidate
    timing: Timing

    @property
    def as_winner(self) -> Winner:
        if isinstance(self.candidate, Vendor):
            return Winner(self.candidate.value, 1, self.timing.median_ms)
        return Winner(self.candidate.name, self.candidate.schedule.split_k, self.timing.median_ms)


def run_trials(problem: Problem, device: Device, request: Request, effort: Effort = SUSTAINED) -> list[Trial]:
    """The best kernels that fit in memory, and cuBLAS but for integers, fastest first. The matrices must be dense."""
    with ExitStack() as buffers:
        a, b, c = (
            problem.batch * count for count in (problem.m * problem.k, problem.k * problem.n, problem.m * problem.n)
        )
        left = buffers.enter_context(_random_data(device, problem.dtype, a))
        right = left if request.gram else buffers.enter_context(_random_data(device, problem.dtype, b))
        result = buffers.enter_context(DeviceBuffer(device, c * problem.dtype.size))
        shortlist = _shortlist(problem, device, request)
        kernels = [each.candidate for each in shortlist if isinstance(each.candidate, Kernel)]
        vendors = [] if problem.dtype.is_integer else [Vendor.CUBLAS]
        if not (kernels or vendors):
            raise DeviceMemoryError(f"no kernel's workspace for {problem} fits both its cap and the free memory")
        compile_many((Build(kernel, problem.layouts) for kernel in kernels), device.target)
        workspace_bytes = max((each.workspace_bytes for each in shortlist), default=0)
        workspace = buffers.enter_context(DeviceBuffer(device, workspace_bytes))
        pointers = Pointers(*(buffer.address for buffer in (left, right, result, workspace)))
        runs = [_by_cublas(problem, device, request, pointers) for _ in vendors]
        runs += (partial(Launcher(kernel, problem, device, request.max_workspace), pointers) for kernel in kernels)
        timings = race(device, [Contender(run) for run in runs], effort)
    candidates: list[Candidate] = [*vendors, *kernels]
    return sorted(map(Trial, candidates, timings), key=lambda trial: trial.timing.median_ms)


def _by_cublas(problem: Problem, device: Device, request: Request, pointers: Pointers) -> Enqueue:
    compute = compute_type(problem.dtype, request.allows_tf32(problem.dtype))
    gemm = CublasGemm(problem, device, compute=compute)
    mirror = Mirror(problem, device) if request.gram else None

    def run(stream: int) -> None:
        gemm(pointers, stream)
        if mirror:
            mirror(pointers.c, problem.c, pointers.c, stream)

    return run


def _shortlist(problem: Problem, device: Device, request: Request) -> list[Weighed]:
    """Where the model has no measurements, the best kernel of each kind is sure of a place."""
    listed = admitted(device.gpu, problem.dtype, range(request.deepest_level(problem.dtype) + 1), request, packed=False)
    kernels = contenders(problem, device.gpu, request, packed=False)
    kernels += (k for k in listed if k.schedule.family is Family.CUBLAS_LEAF or k.schedule.precision.is_exact)
    cap = usual_cap(problem) if request.max_workspace is None else request.max_workspace
    room = min(device.spare_bytes(), cap)
    ranking = rank(dict.fromkeys(kernels), problem, hardware_of(device), request.max_workspace)
    ranking = [each for each in ranking if each.workspace_bytes <= room]
    if device.gpu is HOPPER:
        return ranking[:CANDIDATES]

    def kind(each: Weighed) -> object:
        assert isinstance(each.candidate, Kernel)
        return each.candidate.schedule.encoding, each.candidate.schedule.family is Family.CUBLAS_LEAF

    best_of_kinds = {kind(each): each for each in reversed(ranking)}
    return list(dict.fromkeys([*best_of_kinds.values(), *ranking]))[:CANDIDATES]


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
