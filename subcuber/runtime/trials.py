"""Races candidates on random matrices."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np

from subcuber.choice.variants import Trial
from subcuber.runtime.compiling.build import Build, compile_many
from subcuber.runtime.cublas import CublasGemm, compute_type
from subcuber.runtime.driver.device import Device
from subcuber.runtime.driver.memory import DeviceBuffer
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.mirror import Mirror
from subcuber.runtime.params import Pointers
from subcuber.runtime.timing import Effort, OnStream, Workload, race
from subcuber.spec import DType, Problem, Request, Side

RANDOM_VALUES = 1_000_003  # repeated through an operand; a prime, so that no two blocks are alike


@contextmanager
def random_matrices(problems: Sequence[Problem], device: Device, is_gram: bool = False) -> Iterator[Pointers]:
    """A, B and C, with room for each of these dense problems. They have one dtype."""
    dtype = problems[0].dtype
    a, b, c = (max(problem.bytes_of(side) for problem in problems) // dtype.size for side in Side)
    with ExitStack() as buffers:
        left = buffers.enter_context(_random_data(device, dtype, a))
        right = left if is_gram else buffers.enter_context(_random_data(device, dtype, b))
        result = buffers.enter_context(DeviceBuffer(device, c * dtype.size))
        yield Pointers(left.address, right.address, result.address)


def compile_trials(trials: Sequence[Trial], device: Device) -> None:
    compile_many((Build(each.kernel, problem.layouts) for each, problem, _ in trials if each.kernel), device.target)


def race_trials(trials: Sequence[Trial], matrices: Pointers, device: Device, effort: Effort) -> list[float]:
    """Returns each one's median time, in milliseconds."""
    with DeviceBuffer(device, max(trial.candidate.workspace_bytes for trial in trials)) as workspace:
        pointers = matrices._replace(workspace=workspace.address)
        runs = (
            partial(Launcher(kernel, problem, device, panel), pointers)
            if kernel
            else _by_cublas(problem, device, request, pointers)
            for (kernel, panel, *_), problem, request in trials
        )
        return [timing.median_ms for timing in race(device, [Workload(run) for run in runs], effort)]


def _by_cublas(problem: Problem, device: Device, request: Request, pointers: Pointers) -> OnStream:
    compute = compute_type(problem.dtype, request.allows_tf32(problem.dtype))
    gemm = CublasGemm(problem, device, compute=compute)
    mirror = Mirror(problem, device) if request.gram else None

    def run(stream: int) -> None:
        gemm(pointers, stream)
        if mirror:
            mirror(pointers.c, problem.c, pointers.c, stream)

    return run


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
