"""Which kernels a call's options admit, and with which guard."""

import math
from collections.abc import Sequence
from functools import lru_cache

from subcuber.choice.rates import residues_may_win
from subcuber.errors import OperandError, ScheduleError
from subcuber.spec.catalog import find_kernel, list_kernels
from subcuber.spec.dtypes import DType
from subcuber.spec.engines import engine_for
from subcuber.spec.gpus import Gpu
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem
from subcuber.spec.request import Request
from subcuber.spec.rules import check_modulus
from subcuber.spec.schedule import Family, Kernel

# A small product can gain from a level only by having more tiles, which is not worth its sums.
MIN_SIDE_PER_LEVEL = 384  # "auto" takes level L when no side is under 2^L times this
MAX_CHAINED = 600  # products; a longer chain takes seconds to plan, and has too few tiles to beat `stream`


def deepest_level(problem: Problem, request: Request) -> int:
    """That "auto" considers for this problem."""
    worthwhile = max((min(problem.m, problem.n, problem.k) // MIN_SIDE_PER_LEVEL).bit_length() - 1, 0)
    return min(request.deepest_level(problem.dtype), worthwhile)


def check_modulus_suits(request: Request, dtype: DType) -> None:
    if request.modulus and not dtype.is_integer:
        raise OperandError(f"modulus={request.modulus} needs int32 or int64 arrays, and these are {dtype.numpy_name}")
    if request.scheme:
        check_modulus(request.scheme, request.modulus)


def contenders(problem: Problem, gpu: Gpu, request: Request, packed: bool) -> list[Kernel]:
    """The kernels with our own products that the cost model weighs for a request."""
    return own_kernels(gpu, problem.dtype, deepest_level(problem, request), request, packed)


def own_kernels(gpu: Gpu, dtype: DType, deepest: int, request: Request, packed: bool) -> list[Kernel]:
    def is_worth_planning(kernel: Kernel) -> bool:
        """Strassen's chains move more slots than Winograd's, and over residues his scheme's stability buys nothing."""
        schedule, is_strassen = kernel.schedule, any(scheme.label == "strassen" for scheme in kernel.schemes)
        is_outdone = (
            is_strassen and request.scheme is None and (schedule.family.is_chained or schedule.precision.is_exact)
        )
        is_too_long = schedule.family.is_chained and math.prod(each.rank for each in kernel.schemes) > MAX_CHAINED
        if engine_for(schedule).name == "small_tiles" and not (dtype.is_integer or request.gram):
            return False
        return schedule.family is not Family.CUBLAS_LEAF and not is_outdone and not is_too_long

    levels = range(deepest + 1) if request.level is None else [request.level]
    kernels = list(
        filter(is_worth_planning, admitted(gpu, dtype, levels, request, packed, residues_may_win(gpu, dtype)))
    )
    if not kernels:
        promise = f' that gives accuracy="{request.accuracy}"' if request.accuracy and levels[-1] else ""
        raise ScheduleError(f"there is no generated {dtype} kernel at level {levels[-1]} for {gpu.name}{promise}")
    return kernels


def admitted(
    gpu: Gpu, dtype: DType, levels: Sequence[int], request: Request, packed: bool, prefers_residues: bool = True
) -> list[Kernel]:
    """Every kernel at these levels that keeps the call's promise, with the guard that this takes."""
    schemes = [request.scheme] if request.scheme else []
    listed = list_kernels(gpu, dtype, levels, schemes, tf32=True) if request.allows_tf32(dtype) else []
    listed = listed or list_kernels(gpu, dtype, levels, schemes)
    exact = [kernel for kernel in listed if kernel.schedule.precision.is_exact]
    rounding = [kernel for kernel in listed if not kernel.schedule.precision.is_exact]
    if (request.max_level if request.level is None else request.level) == 0:
        listed = listed if dtype.is_integer else rounding  # level 0 is asked for as the classical product
    elif request.level is not None:
        listed = exact if exact and (prefers_residues or request.accuracy is Accuracy.ELEMENT) else rounding
    elif not prefers_residues:
        listed = rounding
    is_explicit = request.level is not None or request.scheme is not None
    promise = promise_with(listed, request, dtype) if is_explicit else request.promise(dtype)
    return [_for_call(each.giving(promise), request, packed) for each in listed if each.best_accuracy.keeps(promise)]


@lru_cache(maxsize=256)
def named_kernel(dtype: DType, request: Request, packed: bool) -> Kernel:
    assert request.kernel is not None
    kernel = find_kernel(request.kernel, [request.scheme] if request.scheme else [])
    if kernel.schedule.dtype != dtype:
        raise OperandError(f"{kernel.name} multiplies {kernel.schedule.dtype}, but the operands are {dtype}")
    if request.level not in (None, kernel.level):
        raise OperandError(f"{kernel.name} has level {kernel.level}, but level={request.level} was asked for")
    return _for_call(kernel.giving(promise_with([kernel], request, dtype)), request, packed)


def promise_with(kernels: Sequence[Kernel], request: Request, dtype: DType) -> Accuracy:
    """The accuracy that was passed, or the default, or "row" where the schemes asked for cannot give that."""
    promise, asked_for = request.promise(dtype), [kernel for kernel in kernels if kernel.level] or kernels
    is_kept = request.accuracy is not None or any(kernel.best_accuracy.keeps(promise) for kernel in asked_for)
    return promise if is_kept else Accuracy.ROW


def _for_call(kernel: Kernel, request: Request, packed: bool) -> Kernel:
    return kernel.using(packed_b=packed, gram=request.gram, modulus=request.modulus)


def check_suits_pack(request: Request, kernel: Kernel) -> None:
    """A pack holds one kernel's presums, so a call with it can ask for no other, and for no more accuracy."""
    agreements = {
        "level": request.level in (None, kernel.level),
        "max_level": request.level is not None or request.max_level is None or request.max_level >= kernel.level,
        "scheme": request.scheme is None or all(scheme == request.scheme for scheme in kernel.schemes),
        "modulus": request.modulus is None,
        "kernel": request.kernel is None or request.kernel.lower() == kernel.name,
    }
    for name, agrees in agreements.items():
        if not agrees:
            raise OperandError(f"b was packed for {kernel.name}, which {name}={getattr(request, name)!r} rules out")
    asked = {f'accuracy="{request.accuracy}"': request.accuracy, "scaling=True": request.scaling and Accuracy.ROW}
    for option, promise in asked.items():
        if promise and not kernel.accuracy.keeps(promise):
            raise OperandError(
                f'b was packed with accuracy="{kernel.accuracy}", and {option} asks for more: pack it with '
                f'accuracy="{promise}"'
            )
