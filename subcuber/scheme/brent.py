"""The proof that U, V and W multiply matrices: the Brent equations, in exact integers."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction

import numpy as np

from subcuber.errors import SchemeError
from subcuber.scheme.forms import BlockName
from subcuber.scheme.limits import MAX_NUMBER_BITS
from subcuber.scheme.modular import reduce_tables
from subcuber.scheme.tables import Table, Tables

# Errors this small come from rounded coefficients, not from a mistyped term.
_ROUNDING_ERROR = Fraction(1, 1000)


def prove(tables: Tables, spell: Callable[[BlockName], str] = str) -> None:
    """Raise SchemeError, with the cause and the first term that is off, unless the tables compute A @ B."""
    witness = None
    even = small = True
    for output, errors, scale in _errors(tables):
        if not errors.any():
            continue
        witness = witness or _describe(tables, output, errors, scale, spell)
        even = even and scale % 2 == 1 and not (errors % 2).any()
        small = small and int(abs(errors).max()) < scale * _ROUNDING_ERROR
        if not (even or small):
            raise SchemeError(f"not a matrix product: {witness}")
    if witness is None:
        return
    if small:
        raise SchemeError(f"the scheme is only approximate; write its coefficients as exact fractions: {witness}")
    # A mistyped sign also vanishes mod 2, but a scheme that was made for that field has no signs.
    if any(entry < 0 for table in tables[:3] for row in table for entry in row):
        raise SchemeError(f"not a matrix product: {witness}; it holds mod 2, so check the signs (modulus=2 admits it)")
    raise SchemeError(f"valid only mod 2: over the reals, {witness}; modulus=2 admits it")


def prove_modulo(tables: Tables, modulus: int, spell: Callable[[BlockName], str] = str) -> None:
    """Does what `prove` does, modulo `modulus`. Every denominator must be invertible."""
    for output, errors, scale in _errors(tables, modulus):
        if errors.any():
            witness = _describe(tables, output, errors, scale, spell, modulus)
            raise SchemeError(f"not a matrix product modulo {modulus}: {witness}")


def admit(tables: Tables, modulus: int | None, spell: Callable[[BlockName], str] = str) -> int | None:
    """Prove the tables over the rationals, or failing that modulo `modulus`. Return the modulus if it was needed."""
    if modulus is None:
        prove(tables, spell)
    elif count_wrong_terms(tables):
        prove_modulo(tables, modulus, spell)
        return modulus
    return None


def count_wrong_terms(tables: Tables, modulus: int | None = None) -> int:
    """How many of the Brent equations fail."""
    return sum(int(np.count_nonzero(errors)) for _, errors, _ in _errors(tables, modulus))


def _errors(tables: Tables, modulus: int | None = None) -> Iterator[tuple[int, np.ndarray, int]]:
    """Returns, for each block of C, `scale` times the error in the coefficient of each A block times B block."""
    tables = reduce_tables(tables, modulus)
    m, k, n = tables.dims
    u, u_scale = _integers(tables.u, m * k)
    v, v_scale = _integers(tables.v, k * n)
    w, w_scale = _integers(tables.w, m * n)
    scale = u_scale * v_scale * w_scale
    largest_sum = scale + len(u) * math.prod(abs(table).max(initial=0) for table in (u, v, w))
    if largest_sum < 2**53:
        # Doubles add and multiply integers of this size exactly, and BLAS does it quickly.
        u, v, w = (table.astype(np.float64) for table in (u, v, w))
    inner = np.arange(k)
    for output in range(m * n):
        row, col = divmod(output, n)
        used = np.flatnonzero(w[:, output])
        errors = (u[used].T * w[used, output]) @ v[used]
        errors[row * k + inner, inner * n + col] -= scale
        yield output, errors % modulus if modulus else errors, scale


def _integers(table: Table, width: int) -> tuple[np.ndarray, int]:
    """The table times its common denominator, and that denominator."""
    scale = 1
    for denominator in {entry.denominator for row in table for entry in row}:
        scale = math.lcm(scale, denominator)
        if scale.bit_length() > MAX_NUMBER_BITS:
            raise SchemeError(f"the common denominator is longer than the limit of {MAX_NUMBER_BITS} bits")
    rows = [[entry.numerator * (scale // entry.denominator) for entry in row] for row in table]
    return np.array(rows, dtype=object).reshape(len(table), width), scale


def _describe(
    tables: Tables,
    output: int,
    errors: np.ndarray,
    scale: int,
    spell: Callable[[BlockName], str],
    modulus: int | None = None,
) -> str:
    _, k, n = tables.dims
    left, right = map(int, np.argwhere(errors)[0])
    a, b, c = BlockName("A", *divmod(left, k)), BlockName("B", *divmod(right, n)), BlockName("C", *divmod(output, n))
    wanted = int((a.row, a.col, b.col) == (c.row, b.row, c.col))
    found = wanted + Fraction(int(errors[left, right]), scale)
    if modulus:
        found %= modulus
    shown = found if found.denominator < 10**6 else f"about {float(found):.17g}"
    return f"{spell(c)} has the term {spell(a)}*{spell(b)} with coefficient {shown}, not {wanted}"
