"""Whether a floating-point type can run a kernel's schemes: its range must hold their coefficients, and its
digits must survive their rounding errors. A scheme is proved over the rationals, which says neither.
"""

import math
import warnings
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import ml_dtypes

from subcuber.errors import ScheduleError
from subcuber.scheme import Scheme
from subcuber.scheme.coefficients import whole_unit
from subcuber.spec.dtypes import F16, DType

RMS_ROUNDOFF = 0.424  # the relative RMS error of rounding normal data, in units of the largest
TYPICAL_DEPTH = 1024  # terms in the sums of one block product
NO_DIGITS = 0.25  # a relative error at which the first digit is more often wrong than right


class _Span(NamedTuple):
    """The extreme magnitudes among some coefficients and 1."""

    smallest: Fraction
    largest: Fraction


def check_digits(schemes: Sequence[Scheme], dtype: DType) -> None:
    """Warns, once for each stack of schemes and dtype, if rounding leaves a product of normal data no digits."""
    _warn_once(_levels(schemes), dtype)


def check_coefficients(schemes: Sequence[Scheme], dtype: DType) -> None:
    """Raises ScheduleError if a kernel of this dtype would need a coefficient beyond its types' range."""
    levels = _levels(schemes)
    spans = [_spans(level, dtype is F16) for level in levels]
    for letter, per_level in zip("UVW", zip(*spans, strict=True), strict=False):
        # A kernel's coefficients are products of one from each level.
        span = _Span._make(map(math.prod, zip(*per_level, strict=True)))
        if cause := _out_of_range(span, dtype, is_operand=letter != "W"):
            raise ScheduleError(f"{_describe(levels)} cannot run in {dtype}: {letter} {cause}")


def operand_scale(row: Sequence[Fraction], can_overflow: bool) -> Fraction:
    """The factor that a kernel takes out of a row of U or V, and gives to W.

    A lone block keeps coefficient 1, so that it can be read in place. A sum keeps whole numbers, which are
    exact. Where it `can_overflow`, as in f16, it is then halved until it cannot exceed its largest term.
    """
    coefficients = [c for c in row if c]
    if len(coefficients) == 1:
        return coefficients[0]
    unit = whole_unit(coefficients)
    growth = int(sum(map(abs, coefficients)) / unit)
    return unit * 2 ** (growth - 1).bit_length() if can_overflow else unit


def _out_of_range(span: _Span, dtype: DType, is_operand: bool) -> str | None:
    # Kernels that sum operands while loading hold those coefficients in the element type. They are whole multiples
    # of one power of two, so a subnormal is as good as any other number, as long as it is not zero.
    if is_operand and span.smallest < float(ml_dtypes.finfo(dtype.numpy).smallest_subnormal):
        return f"is scaled so that no sum overflows, and a coefficient of {_power(span.smallest)} then rounds to zero"
    wide = dtype.accumulator
    limit = 1 / Fraction(float(ml_dtypes.finfo(wide.numpy).smallest_normal))
    if span.largest > limit:
        return f"needs a coefficient of {_power(span.largest)}, which is too large for sums in {wide}"
    if span.smallest * limit < 1:
        return f"needs a coefficient of {_power(span.smallest)}, which is too small for sums in {wide}"
    # Chained products and shared sums divide one coefficient by another.
    if span.largest / span.smallest > limit:
        return f"has coefficients from {_power(span.smallest)} to {_power(span.largest)}, too far apart for {wide}"
    return None


@lru_cache(maxsize=256)
def _spans(scheme: Scheme, can_overflow: bool) -> tuple[_Span, ...]:
    """The spans of U, V and W, as a kernel scales them."""
    sizes: list[set[Fraction]] = [{Fraction(1)} for _ in "UVW"]
    for rows in zip(scheme.u, scheme.v, scheme.w, strict=True):
        u_scale, v_scale = (operand_scale(row, can_overflow) for row in rows[:2])
        for found, row, factor in zip(sizes, rows, (1 / u_scale, 1 / v_scale, u_scale * v_scale), strict=True):
            found.update(abs(c * factor) for c in row if c)
    return tuple(_Span(min(found), max(found)) for found in sizes)


@lru_cache(maxsize=256)
def _warn_once(levels: tuple[Scheme, ...], dtype: DType) -> None:
    # The stability factor bounds the worst case, and would condemn Winograd's variant in bf16. Independent errors
    # add in variance: those of rounding both operands of each product, and those of summing it.
    roundings = RMS_ROUNDOFF**2 * (2 * dtype.roundoff**2 + TYPICAL_DEPTH / 2 * dtype.accumulator.roundoff**2)
    variance = Fraction(roundings) * math.prod(map(_variance_growth, levels))
    if variance >= NO_DIGITS**2:
        stability = math.prod(level.stability for level in levels)
        warnings.warn(
            f"{_describe(levels)} leaves {dtype} no correct digits: its stability factor is {stability:.3g}, and even "
            f"on normal data the relative error is about {10 ** min(_log10(variance) / 2, 308):.2g}; use a more "
            "stable scheme, fewer levels or a wider dtype",
            stacklevel=3,
        )


@lru_cache(maxsize=256)
def _variance_growth(scheme: Scheme) -> Fraction:
    """On normal data, the variance of all the terms that are summed into C, over that of C itself."""
    products = zip(scheme.u, scheme.v, scheme.w, strict=True)
    total = sum(math.prod(sum(c * c for c in row if c) for row in rows) for rows in products)
    return Fraction(total, math.prod(scheme.dims))


def _levels(schemes: Sequence[Scheme]) -> tuple[Scheme, ...]:
    return tuple(factor for scheme in schemes for factor in scheme.factors)


def _describe(levels: Sequence[Scheme]) -> str:
    labels = " over ".join(dict.fromkeys(level.label for level in levels))
    return f"the scheme {labels}" + (f" at {len(levels)} levels" if len(levels) > 1 else "")


def _log10(value: Fraction) -> float:
    """A product of levels' coefficients can lie outside a float's range."""
    return math.log10(value.numerator) - math.log10(value.denominator)


def _power(value: Fraction) -> str:
    return f"about 1e{round(_log10(value))}"
