"""How far rounding takes a kernel from the true product, and on which inputs nothing rounds.

All of it follows from the schemes' coefficients and the schedule. None of it reads the Plan, which it judges.
"""

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from subcuber.scheme import Scheme
from subcuber.scheme.coefficients import whole_unit
from subcuber.spec import DType, Kernel
from subcuber.spec.stability import RMS_ROUNDOFF

TENSOR_CORE_DEPTH = 16  # a 16-bit instruction adds this many products, then truncates
CHAIN_GROWTH = 1.5  # in variance: a chained product is added onto earlier ones, and rounds at their size
SLOT_SHARE = 0.4  # of the products' variance, what has not yet cancelled when a slot is stored

NORM_MARGIN = 3
WORST_MARGIN = 32  # errors have exponential tails, and an output may have billions of elements
EXACT_MARGIN = 16  # standard deviations that must fit in a type's digits
DIAGONAL_MARGIN = 4  # a sum of squares stays near its mean, and this many times that must fit
MAX_DENSITY = 2 / 3


class Limits(NamedTuple):
    """For the product of standard normal matrices, whose elements have an RMS of sqrt(k).

    Each part of a complex element counts as a real element, which sums twice as many terms.
    """

    norm: float  # on the RMS of the error, over sqrt(k)
    worst: float  # on any element's error, over sqrt(k) + that element's size


class _Growth(NamedTuple):
    """What one level multiplies each quantity by. Variances are those of the products, over that of C."""

    mean: float  # the variance summed into a block of C, on average
    worst: float  # and at most
    lone_a: float  # the part of `mean` whose operand from A is one block, and so is not rounded
    lone_b: float
    operand: float  # the largest variance of an operand, in whole units
    term: float  # the most that one pair of elements adds to a block of C
    denominator: int  # on whole inputs, every partial sum is a multiple of its inverse
    depth: int  # the blocks along k
    side: int  # the most blocks along m or n
    diagonal: float  # in a Gram matrix, the most that the products' diagonals add to a block of C, over C's own


def floating_variances(kernel: Kernel, k: int) -> tuple[float, float]:
    """`Encoding.error_variances` for floating-point operands."""
    precision, growth = kernel.precision, _growth(kernel)
    k *= kernel.dtype.parts
    element, accumulator = (RMS_ROUNDOFF * dtype.roundoff for dtype in (precision.operand, precision.accumulator))
    length = max(k / growth.depth, 1)
    # Truncation errs to one side, so it grows with the length; rounding, with its root.
    roundings = (length / TENSOR_CORE_DEPTH) ** 2 if precision.operand.size == 2 else length / 2
    # TF32 rounds every operand, but not the result.
    of_elements = element**2 * (2 * growth.mean + (0 if precision.converts else 1 - growth.lone_a - growth.lone_b))
    of_sums = accumulator**2 * growth.mean * (roundings * (CHAIN_GROWTH if _has_slots(kernel) else 1) + kernel.level)
    if _has_slots(kernel):
        of_sums += (RMS_ROUNDOFF * kernel.slot_dtype.roundoff) ** 2 * growth.mean * SLOT_SHARE
    return of_elements, of_sums


def scheme_variance(kernel: Kernel) -> float:
    """By how much the kernel's schemes multiply the variance of its products' errors."""
    return _growth(kernel).mean


def error_limits(kernel: Kernel, k: int, elements: int) -> Limits:
    """What a right kernel stays under, over this many elements of its output."""
    growth, (of_elements, of_sums) = _growth(kernel), kernel.encoding.error_variances(kernel, k)
    on_average = at_worst = of_elements + of_sums
    if kernel.variant.gram and growth.side > 1:
        # A product's diagonal sums squares, so it grows with the length and not with its root. A scheme cancels it in
        # the other blocks of C, which keep its rounding errors along one diagonal each.
        on_average, at_worst = (of_elements + of_sums * times for times in (growth.side, max(k / growth.depth, 1)))
    worst = WORST_MARGIN * math.sqrt(at_worst * growth.worst / growth.mean)
    return Limits(NORM_MARGIN * math.sqrt(on_average) + worst / elements, worst)


def exact_density(kernel: Kernel, k: int) -> float:
    """The share of elements that may be 1 or -1, among zeros, with no presum, slot or output rounding.

    It holds for a floating-point or complex kernel that `can_be_exact`.
    """
    growth, terms = _growth(kernel), max(k * kernel.dtype.parts, 1)
    element, partial = (
        1 / (dtype.roundoff * EXACT_MARGIN) for dtype in (kernel.precision.digits, _partial_type(kernel))
    )
    diagonal = min(element, partial / growth.denominator / growth.diagonal) * EXACT_MARGIN / DIAGONAL_MARGIN
    return min(
        MAX_DENSITY,
        element**2 / growth.operand,
        element / math.sqrt(terms),
        partial / growth.denominator / math.sqrt(terms * growth.worst),
        diagonal / terms if kernel.variant.gram else 1,
    )


def can_be_exact(kernel: Kernel) -> bool:
    """It is False where a coefficient such as 1/3, or one with too many digits, rounds on any input."""
    if kernel.dtype.is_integer:
        return True
    growth = _growth(kernel)
    fits = growth.term * growth.denominator * EXACT_MARGIN * _partial_type(kernel).roundoff <= 1
    return fits and growth.denominator.bit_count() == 1


def _has_slots(kernel: Kernel) -> bool:
    return kernel.rounds_sums and kernel.schedule.family.is_chained


def _partial_type(kernel: Kernel) -> DType:
    return kernel.slot_dtype if _has_slots(kernel) else kernel.precision.scalar


def _growth(kernel: Kernel) -> _Growth:
    rounding = kernel.schemes if kernel.rounds_sums else ()
    levels = [_level_growth(factor) for scheme in rounding for factor in scheme.factors]
    return _Growth._make(math.prod(level[field] for level in levels) for field in range(len(_Growth._fields)))


@cache
def _level_growth(scheme: Scheme) -> _Growth:
    depth = scheme.dims[1]
    outputs = diagonals = [0.0] * len(scheme.w[0])
    lone_a = lone_b = operand = term = 0.0
    denominator = 1
    for u_row, v_row, w_row in zip(scheme.u, scheme.v, scheme.w, strict=True):
        (u_unit, u), (v_unit, v) = _whole(u_row), _whole(v_row)
        w = [c * u_unit * v_unit for c in w_row]
        u_variance, v_variance = (sum(c * c for c in row) for row in (u, v))
        shares = [float(c * c * u_variance * v_variance / depth) for c in w]
        outputs = [total + share for total, share in zip(outputs, shares, strict=True)]
        diagonals = [total + math.sqrt(share / depth) for total, share in zip(diagonals, shares, strict=True)]
        lone_a += (len(u) == 1) * sum(shares) / len(shares)
        lone_b += (len(v) == 1) * sum(shares) / len(shares)
        operand = max(operand, u_variance, v_variance)
        term = max(term, float(max(u) * max(v) * max(map(abs, w))))
        denominator = math.lcm(denominator, *(c.denominator for c in w))
    mean, side = sum(outputs) / len(outputs), max(scheme.dims[0], scheme.dims[2])
    return _Growth(mean, max(outputs), lone_a, lone_b, operand, term, denominator, depth, side, max(diagonals))


def _whole(row: tuple[Fraction, ...]) -> tuple[Fraction, list[int]]:
    """The largest unit of which every coefficient is a multiple, and the sizes of the nonzero multiples."""
    unit = whole_unit(row)
    return unit, [int(abs(c) / unit) for c in row if c]
