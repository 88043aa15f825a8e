"""Coefficients modulo a whole number, for schemes that hold only there."""

import functools
import math
import numbers
from fractions import Fraction

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import excerpt
from subcuber.scheme.limits import MAX_MODULUS
from subcuber.scheme.tables import Row, Tables


def make_modulus(value: object) -> int | None:
    if value is None:
        return None
    wanted = "the modulus must be a whole number from 2 to 2^31 - 1"
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise SchemeError(f"{wanted}, not the {type(value).__name__} {excerpt(value)}")
    if not 2 <= int(value) <= MAX_MODULUS:
        raise SchemeError(f"{wanted}, not {excerpt(value)}")
    return int(value)


def check_same_modulus(own: int | None, asked: int | None) -> None:
    if own and asked and own != asked:
        raise SchemeError(f"the scheme holds modulo {own}, and cannot be used with modulus={asked}")


def common_modulus(first: int | None, second: int | None) -> int | None:
    """The modulus of a scheme that is made from two others."""
    if first and second and first != second:
        raise SchemeError(f"a scheme modulo {first} cannot be combined with one modulo {second}")
    return first or second


def reduce_tables(tables: Tables, modulus: int | None) -> Tables:
    """With a modulus, replaces each entry by its residue nearest zero, and drops the products that then vanish."""
    if modulus is None:
        return tables

    def reduced(row: Row) -> Row:
        return tuple(_residue(entry.numerator, entry.denominator, modulus) for entry in row)

    def vanishes(product: list[Row]) -> bool:
        # No row need be zero: modulo 4, two even rows are enough.
        return math.prod(math.gcd(*(entry.numerator for entry in row)) for row in product) % modulus == 0

    residues = (list(map(reduced, product)) for product in zip(*tables[:3], strict=True))
    products = [product for product in residues if not vanishes(product)]
    u, v, w = (tuple(product[side] for product in products) for side in range(3))
    return Tables(u, v, w, tables.dims)


@functools.lru_cache(maxsize=4096)
def _residue(numerator: int, denominator: int, modulus: int) -> Fraction:
    if math.gcd(denominator, modulus) != 1:
        coefficient = Fraction(numerator, denominator)
        raise SchemeError(f"the denominator of the coefficient {coefficient} is not invertible modulo {modulus}")
    residue = numerator * pow(denominator, -1, modulus) % modulus
    return Fraction(residue - modulus if 2 * residue > modulus else residue)
