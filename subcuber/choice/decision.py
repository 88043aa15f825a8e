"""Decides what runs for a product. It compiles nothing and times nothing."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from subcuber.choice.admission import admitted, check_modulus_suits, deepest_level, named_kernel, own_kernels
from subcuber.choice.ranking import Candidate, Field, Rules, Vendor
from subcuber.choice.rates import H100, RESIDUE_MARGIN, Hardware, peak_seconds, residues_may_win
from subcuber.choice.tunings import tuned_for
from subcuber.choice.variants import Estimate, fitted, usual_cap, variants_of
from subcuber.errors import ScheduleError
from subcuber.spec.blas import after_copies
from subcuber.spec.dtypes import DType
from subcuber.spec.gpus import HOPPER, Gpu
from subcuber.spec.problem import Flag, Layouts, Problem
from subcuber.spec.request import Request
from subcuber.spec.schedule import Family, Kernel
from subcuber.spec.symbolic import round_up

# cuBLAS is the safe choice, so a kernel must be predicted to beat it by more than the model's usual error. Who asks
# for a scheme in floating point wants its few percent, and gets a smaller margin.
MIN_SPEEDUP, MIN_SPEEDUP_OF_SCHEMES = 1.06, 1.02
# Without measurements, "auto" takes one level over cuBLAS's own products, where the sums are sure to be cheap.
UNMEASURED_MIN_SIDE = 8192
# A server's m is new on most calls. Kernels pad it to whole tiles anyway, so they are ranked once for each step of it.
ROW_STEP = 64
ONE_TRIANGLE = int(Flag.SKIP_UPPER | Flag.SKIP_LOWER)


class Card(Protocol):
    """What a choice needs to know of the GPU that is present."""

    name: str
    gpu: Gpu
    multiprocessors: int
    memory_rate: float


class Choice(NamedTuple):
    candidate: Candidate
    reason: str
    workspace_bytes: int = 0


def hardware_of(device: Card | None) -> Hardware:
    return Hardware(device.gpu, device.multiprocessors, device.memory_rate) if device else H100


def choose(problem: Problem, device: Card | None, request: Request, packed: bool = False) -> Iterator[Candidate]:
    """The candidates, best first: a call runs the first one whose workspace it can get. The first is quick to find.

    An explicit level or kernel has exactly one. With no device the interpreter runs them. With `packed` they
    are kernels that take B as a pack.
    """
    refused = math.inf
    for candidate, _, size in decide(problem, hardware_of(device), device.name if device else None, request, packed):
        if size < refused:  # once a workspace has been refused, only a smaller one is worth asking for
            refused = size
            yield candidate


def first_choice(problem: Problem, device: Card | None, request: Request, packed: bool = False) -> Candidate:
    return next(choose(problem, device, request, packed))


def decide(
    problem: Problem, hardware: Hardware, gpu_name: str | None, request: Request, packed: bool
) -> Iterator[Choice]:
    """`gpu_name` is None for the interpreter, which has neither cuBLAS nor a tuning file."""
    check_modulus_suits(request, problem.dtype)
    if request.kernel is not None:
        kernel = fitted(named_kernel(problem.dtype, request, packed), problem, hardware, request.max_workspace)
        yield Choice(kernel, "it was asked for by name")
        return
    layouts = problem.layouts
    kind = (
        problem.dtype,
        layouts,
        after_copies(problem)[0].layouts,
        hardware,
        deepest_level(problem, request),
        request,
        packed,
    )
    if request.level is not None:
        best = next(_in_order(_field(*kind), problem, Rules(request.max_workspace), has_cublas=False))
        yield Choice(best.kernel, f"the cost model ranks it first at level {request.level}")
        return

    has_cublas = gpu_name is not None and not packed and cublas_serves(problem, request)
    if gpu_name and not (packed or problem.flags & ONE_TRIANGLE):  # `tune` races whole products
        yield from _tuned(problem, hardware, gpu_name, request, has_cublas)
    if has_cublas and request.allows_tf32(problem.dtype) and hardware.gpu is not HOPPER:
        yield Choice(Vendor.CUBLAS, f"{hardware.gpu.name} has no TF32 kernels but cuBLAS's")
        return
    try:
        field = _field(*kind)
    except ScheduleError as refusal:
        if not has_cublas:
            raise
        yield Choice(Vendor.CUBLAS, str(refusal))
        return

    if hardware.gpu is HOPPER:
        reasons = (
            "the cost model ranks it first",
            f"the cost model expects no kernel to be {field.margin - 1:.0%} faster",
        )
    else:
        unmeasured = f"the cost model has no measurements for {hardware.gpu.name}"
        reasons = f"{unmeasured}, and a cautious estimate favours it", unmeasured
    rules = Rules(request.max_workspace, keeps_usual_cap=True)
    for estimate in _in_order(field, problem, rules, has_cublas):
        yield Choice(estimate.kernel, reasons[0], estimate.workspace_bytes)
    if has_cublas:
        if hardware.gpu is not HOPPER:
            yield from _one_level_over_cublas(problem, hardware, request, reasons[1])
        yield Choice(Vendor.CUBLAS, reasons[1])


def cublas_serves(problem: Problem, request: Request) -> bool:
    cap = request.max_workspace
    return not problem.dtype.is_integer and (cap is None or cublas_extra_bytes(problem, request) <= cap)


def cublas_extra_bytes(problem: Problem, request: Request) -> int:
    """For copies of what BLAS cannot take as it is, and for a Gram matrix that is mirrored before it is added to C."""
    return sum(map(problem.bytes_of, after_copies(problem, request.reads_c)[1]))


@lru_cache(maxsize=256)
def _field(
    dtype: DType,
    layouts: Layouts,
    cublas_layouts: Layouts,
    hardware: Hardware,
    deepest: int,
    request: Request,
    packed: bool,
) -> Field:
    kernels = own_kernels(hardware.gpu, dtype, deepest, request, packed)
    if hardware.gpu is not HOPPER and request.level is None:  # no estimate there is good to within a level's gain
        kernels = [kernel for kernel in kernels if kernel.level == 0 or kernel.schedule.precision.is_exact]
    margin = MIN_SPEEDUP if request.keeps_rows_apart else MIN_SPEEDUP_OF_SCHEMES
    return Field(kernels, dtype, layouts, hardware, request.allows_tf32(dtype), cublas_layouts, margin, request.gram)


def _in_order(field: Field, problem: Problem, rules: Rules, has_cublas: bool) -> Iterator[Estimate]:
    """With `has_cublas`, only the kernels that are expected to beat it."""
    m = round_up(problem.m, ROW_STEP) if problem.m > ROW_STEP else problem.m
    best = _fastest_in_step(field, m, problem[2:], rules, has_cublas)
    if has_cublas and not best:
        return
    limit = _seconds_to_beat(field, problem) if has_cublas else math.inf
    if best and (best.seconds >= limit or (rules.max_workspace is None and best.workspace_bytes > usual_cap(problem))):
        best = field.fastest(problem, rules, limit)  # the rows that were added may have tipped the scale
    if best:
        yield best
    yield from (each for each in field.ranked(problem, rules, limit) if not best or each.kernel != best.kernel)


@lru_cache(maxsize=4096)
def _fastest_in_step(field: Field, m: int, after_m: tuple[Any, ...], rules: Rules, has_cublas: bool) -> Estimate | None:
    problem = Problem(field.dtype, m, *after_m)
    return field.fastest(problem, rules, _seconds_to_beat(field, problem) if has_cublas else math.inf)


def _seconds_to_beat(field: Field, problem: Problem) -> float:
    hardware = field.hardware
    share = 0.5 if problem.flags & ONE_TRIANGLE else 1  # the rival is then cuBLAS's syrk
    if hardware.gpu is HOPPER:
        return share * field.cublas_seconds(*problem.numbers) / field.margin
    may_win = residues_may_win(hardware.gpu, problem.dtype)
    return share * peak_seconds(problem, hardware) / RESIDUE_MARGIN if may_win else 0


def _one_level_over_cublas(problem: Problem, hardware: Hardware, request: Request, reason: str) -> Iterator[Choice]:
    is_large = problem.dtype.size > 2 and min(problem.m, problem.n, problem.k) >= UNMEASURED_MIN_SIDE
    if is_large and request.deepest_level(problem.dtype):
        kernels = _admitted(hardware.gpu, problem.dtype, (1,), request, False)
        for kernel in [kernel for kernel in kernels if kernel.schedule.family is Family.CUBLAS_LEAF][:1]:
            yield from _as_it_is(kernel, problem, hardware, request, 1, reason)


def _tuned(problem: Problem, hardware: Hardware, gpu_name: str, request: Request, has_cublas: bool) -> Iterator[Choice]:
    """The stored winner, if this request admits it."""
    reason = "`subcuber tune` measured it as the fastest"
    product = request.gram, request.modulus, request.allows_tf32(problem.dtype)
    if (winner := tuned_for(gpu_name, problem, request.tuned_accuracy, *product)) is None:
        return
    if winner.kernel == Vendor.CUBLAS.value and has_cublas:
        yield Choice(Vendor.CUBLAS, reason)
    levels = tuple(range(request.deepest_level(problem.dtype) + 1))
    for kernel in _admitted(hardware.gpu, problem.dtype, levels, request, True):
        if kernel.name == winner.kernel:
            yield from _as_it_is(kernel, problem, hardware, request, winner.split_k, reason)


@lru_cache(maxsize=64)
def _admitted(gpu: Gpu, dtype: DType, levels: tuple[int, ...], request: Request, with_residues: bool) -> list[Kernel]:
    return admitted(gpu, dtype, levels, request, False, with_residues)


def _as_it_is(
    kernel: Kernel, problem: Problem, hardware: Hardware, request: Request, split_k: int, reason: str
) -> Iterator[Choice]:
    """Unless the cap would cut it into panels, which its merit says nothing about."""
    estimate = variants_of(kernel, problem.layouts, hardware).best(problem, request.max_workspace, split_k)
    if estimate.panel == problem and estimate.seconds < math.inf:
        yield Choice(estimate.kernel, reason, estimate.workspace_bytes)
