"""Which kernels a call's options admit, and with which guard."""

import math
from collections.abc import Sequence
from functools import lru_cache

from subcuber.errors import OperandError
from subcuber.kernels.catalog import find_kernel, list_kernels
from subcuber.spec import Accuracy, DType, Family, Gpu, Kernel, Priority, Problem, Profile, Request
from subcuber.spec.rules import check_modulus

# A small product can gain from a level only by having more tiles, which is not worth its sums.
MIN_SIDE_PER_LEVEL = 384  # "auto" takes level L when no side is under 2^L times this
MAX_CHAINED = 600  # products; a longer chain takes seconds to plan, and has too few tiles to beat `stream`


def deepest_level(problem: Problem, request: Request) -> int:
    """The deepest that "auto" considers for this problem."""
    worthwhile = max((min(problem.m, problem.n, problem.k) // MIN_SIDE_PER_LEVEL).bit_length() - 1, 0)
    return min(request.deepest_level(problem.dtype), worthwhile)


def check_modulus_suits(request: Request, dtype: DType) -> None:
    if request.modulus and not dtype.is_integer:
        raise OperandError(f"modulus={request.modulus} needs int32 or int64 arrays, and these are {dtype.numpy_name}")
    if request.scheme:
        check_modulus(request.scheme, request.modulus)


def admitted(gpu: Gpu, dtype: DType, levels: Sequence[int], request: Request, profile: Profile | None) -> list[Kernel]:
    """Every built-in kernel at these levels that suits the call. `profile` is as for `Encoding.priority`."""
    schemes, kinds = [request.scheme] if request.scheme else [], {False, request.allows_tf32(dtype)}
    listed = [kernel for tf32 in kinds for kernel in list_kernels(gpu, dtype, levels, schemes, tf32=tf32)]
    listed = [each for each in listed if request.takes_leaves or each.schedule.family is not Family.CUBLAS_LEAF]
    listed = in_best_encodings(listed, request, profile)
    is_explicit = request.level is not None or request.scheme is not None
    promise = promise_with(listed, request, dtype) if is_explicit else request.promise(dtype)
    return [_for_call(each.giving(promise), request) for each in listed if each.can_give(promise)]


def in_best_encodings(kernels: Sequence[Kernel], request: Request, profile: Profile | None) -> list[Kernel]:
    """Keeps the kernels of the encoding that was named, or else of those with the highest priority."""
    if request.encoding:
        return [kernel for kernel in kernels if kernel.encoding.name == request.encoding]
    priorities = [kernel.encoding.priority(kernel.dtype, request, profile) for kernel in kernels]
    highest = max([Priority.USUAL, *priorities])
    return [kernel for kernel, priority in zip(kernels, priorities, strict=True) if priority is highest]


def is_worth_weighing(kernel: Kernel, request: Request) -> bool:
    """Strassen's chains move more slots than Winograd's, and where no sum rounds, his stability buys nothing."""
    is_chained = kernel.schedule.family.is_chained
    is_strassen = any(each.label == "strassen" for each in kernel.schemes)
    is_outdone = is_strassen and request.scheme is None and (is_chained or not kernel.rounds_sums)
    is_too_long = is_chained and math.prod(each.rank for each in kernel.schemes) > MAX_CHAINED
    is_too_small = kernel.engine.is_for_small_products and not (kernel.dtype.is_integer or request.gram)
    return not (is_outdone or is_too_long or is_too_small)


@lru_cache(maxsize=256)
def named_kernel(dtype: DType, request: Request) -> Kernel:
    assert request.kernel is not None
    kernel = find_kernel(request.kernel, [request.scheme] if request.scheme else [])
    if kernel.dtype != dtype:
        raise OperandError(f"{kernel.name} multiplies {kernel.dtype}, but the operands are {dtype}")
    for name, own in (("level", kernel.level), ("encoding", kernel.encoding.name)):
        if (asked := getattr(request, name)) not in (None, own):
            raise OperandError(f"{kernel.name} has {name} {own}, but {name}={asked!r} was asked for")
    return _for_call(kernel.giving(promise_with([kernel], request, dtype)), request)


def promise_with(kernels: Sequence[Kernel], request: Request, dtype: DType) -> Accuracy:
    """The accuracy that was passed, or the default, or "row" where the schemes asked for cannot give that."""
    promise, asked_for = request.promise(dtype), [kernel for kernel in kernels if kernel.level] or kernels
    is_kept = request.accuracy is not None or any(kernel.can_give(promise) for kernel in asked_for)
    return promise if is_kept else Accuracy.ROW


def _for_call(kernel: Kernel, request: Request) -> Kernel:
    return kernel.using(
        packed_b=request.packed, gram=request.gram, modulus=request.modulus, is_in_solve=request.is_in_solve
    )


def check_suits_pack(request: Request, kernel: Kernel) -> None:
    """A pack holds one kernel's presums, so a call with it can ask for no other, and for no more accuracy."""
    agreements = {
        "level": request.level in (None, kernel.level),
        "max_level": request.level is not None or request.max_level is None or request.max_level >= kernel.level,
        "scheme": request.scheme is None or all(scheme == request.scheme for scheme in kernel.schemes),
        "encoding": request.encoding in (None, kernel.encoding.name),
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
