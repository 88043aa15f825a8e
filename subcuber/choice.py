"""Decides what runs for a product. It compiles nothing and times nothing."""

from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from subcuber.dtypes import DType
from subcuber.errors import OperandError, ScheduleError
from subcuber.gpus import HOPPER, Gpu
from subcuber.plan.catalog import find_kernel, list_kernels
from subcuber.plan.problem import Problem
from subcuber.plan.schedule import MAX_LEVEL, Family, Kernel
from subcuber.scheme import Scheme

if TYPE_CHECKING:
    from subcuber.runtime.device import Device

# By element size: the shortest side from which "auto" takes level 1, then level 2.
THRESHOLDS = {2: (8192,), 4: (4096, 8192), 8: (4096, 8192)}
DEFAULT_MAX_LEVELS = {2: 1, 4: MAX_LEVEL, 8: MAX_LEVEL}


class Vendor(Enum):
    CUBLAS = "cublas"


Candidate = Kernel | Vendor


class Request(NamedTuple):
    """What the caller asked for. A level of None is "auto"."""

    level: int | None = None
    max_level: int | None = None
    scheme: Scheme | None = None
    kernel: str | None = None
    scaling: bool = False


def choose(problem: Problem, device: "Device | None", request: Request, packed: bool = False) -> list[Candidate]:
    """The candidates, best first: a call runs the first one whose workspace it can get.

    An explicit level or kernel has exactly one. With no device the interpreter runs them. With `packed` they
    are kernels that take B as a pack.
    """
    gpu = device.gpu if device else HOPPER
    if request.kernel is not None:
        return [_configured(_named(request.kernel, problem.dtype, request), request, packed)]
    is_auto = request.level is None
    levels = range(_deepest_level(problem, request), -1, -1) if request.level is None else [request.level]
    ends_in_cublas = is_auto and device is not None and not packed and _suits_cublas(problem)
    candidates: list[Candidate] = []
    for level in levels:
        if level == 0 and ends_in_cublas:
            candidates.append(Vendor.CUBLAS)
        elif kernels := _generated(gpu, problem.dtype, level, request):
            candidates.append(_configured(kernels[0], request, packed))
    if not candidates:
        raise ScheduleError(f"there is no generated {problem.dtype} kernel at level {levels[-1]} for {gpu.name}")
    return candidates


def check_suits_pack(request: Request, kernel: Kernel) -> None:
    """A pack holds one kernel's presums, so a call with it can ask for no other."""
    if request.scaling:
        raise OperandError("scaling=True cannot be used with a packed B: pass the matrix itself")
    agreements = {
        "level": request.level in (None, kernel.level),
        "max_level": request.level is not None or request.max_level is None or request.max_level >= kernel.level,
        "scheme": request.scheme is None or all(scheme == request.scheme for scheme in kernel.schemes),
        "kernel": request.kernel is None or request.kernel.lower() == kernel.name,
    }
    for name, agrees in agreements.items():
        if not agrees:
            raise OperandError(f"b was packed for {kernel.name}, which {name}={getattr(request, name)!r} rules out")


def _deepest_level(problem: Problem, request: Request) -> int:
    size, shortest = problem.dtype.size, min(problem.m, problem.n, problem.k)
    limit = DEFAULT_MAX_LEVELS[size] if request.max_level is None else request.max_level
    return min(sum(shortest >= threshold for threshold in THRESHOLDS[size]), limit)


def _generated(gpu: Gpu, dtype: DType, level: int, request: Request) -> list[Kernel]:
    kernels = list_kernels(gpu, dtype, [level], [request.scheme] if request.scheme else [])
    return [kernel for kernel in kernels if kernel.schedule.family is not Family.CUBLAS_LEAF]


def _named(name: str, dtype: DType, request: Request) -> Kernel:
    kernel = find_kernel(name, [request.scheme] if request.scheme else [])
    if kernel.schedule.dtype != dtype:
        raise OperandError(f"{kernel.name} multiplies {kernel.schedule.dtype}, but the operands are {dtype}")
    if request.level not in (None, kernel.level):
        raise OperandError(f"{kernel.name} has level {kernel.level}, but level={request.level} was asked for")
    return kernel


def _configured(kernel: Kernel, request: Request, packed: bool) -> Kernel:
    # Level 0 never sums one row with another, so it has nothing to gain from scaling.
    return kernel.using(packed_b=packed, scaling=request.scaling and kernel.level > 0)


def _suits_cublas(problem: Problem) -> bool:
    from subcuber.runtime.cublas import as_blas_call  # loading cuBLAS is slow

    return as_blas_call(problem) is not None
