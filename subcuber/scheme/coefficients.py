"""Exact coefficients from Python values and from text."""

import functools
import math
import numbers
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from subcuber.errors import SchemeError
from subcuber.scheme.limits import MAX_NUMBER_BITS

ZERO = Fraction(0)
ONE = Fraction(1)

_NUMBER = re.compile(r"[-+]?(\d+/\d+|(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?)", re.ASCII | re.IGNORECASE)
# A float that needs a longer denominator is a rounded 1/3 or 0.1, not a power of two that somebody meant.
_MAX_FLOAT_DENOMINATOR = 2**32


def excerpt(value: object) -> str:
    """A short, one-line quotation for a message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:37] + "...")


def bounded(value: Fraction) -> Fraction:
    if max(value.numerator.bit_length(), value.denominator.bit_length()) > MAX_NUMBER_BITS:
        raise SchemeError(f"a coefficient is longer than the limit of {MAX_NUMBER_BITS} bits")
    return value


@functools.lru_cache(maxsize=4096)
def parse_number(text: str) -> Fraction:
    """An integer, a fraction such as -1/2, or a decimal such as .125."""
    if len(text) > MAX_NUMBER_BITS:
        raise SchemeError(f"{excerpt(text)} is longer than the limit of {MAX_NUMBER_BITS} bits")
    if not _NUMBER.fullmatch(text):
        raise SchemeError(f"{excerpt(text)} is not an integer, a fraction or a decimal")
    try:
        return bounded(Fraction(text))
    except ZeroDivisionError:
        raise SchemeError(f"{excerpt(text)} divides by zero") from None


def rational(value: Any) -> Fraction:
    """The exact value of a coefficient, whichever way the caller spelled it."""
    if type(value) is Fraction:
        return value
    if isinstance(value, str):
        return parse_number(value.strip())
    if isinstance(value, numbers.Rational):
        return _fraction(int(value.numerator), int(value.denominator))
    # sympy's values are known by their attributes, which saves the time to import it.
    if (isinstance(value, numbers.Real) or getattr(value, "is_Float", False)) and math.isfinite(value):
        numerator, denominator = float(value).as_integer_ratio()
        if denominator > _MAX_FLOAT_DENOMINATOR:
            raise SchemeError(f"the float {value} is approximate; write an exact fraction, such as '1/3'")
        return _fraction(numerator, denominator)
    if getattr(value, "is_number", False) and value.is_irrational:
        raise SchemeError(f"the coefficient {value} is irrational; coefficients must be rational")
    raise SchemeError(f"the coefficient {excerpt(value)} is not a rational number")


@functools.lru_cache(maxsize=4096)
def _fraction(numerator: int, denominator: int) -> Fraction:
    # A table holds few distinct values, so sharing them saves most of its memory and building time.
    return bounded(Fraction(numerator, denominator))


def whole_unit(row: Sequence[Fraction]) -> Fraction:
    """The largest number of which every coefficient is a whole multiple."""
    return Fraction(math.gcd(*(c.numerator for c in row)), math.lcm(*(c.denominator for c in row)))
