"""U, V and W as plain data, before any proof."""

import math
import operator
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import excerpt, rational
from subcuber.scheme.limits import check_size

Dims = tuple[int, int, int]
Row = tuple[Fraction, ...]
Table = tuple[Row, ...]

# Which of (m, k, n) count the rows and the columns of A, B and C.
AXES = ((0, 1), (1, 2), (0, 2))


class Tables(NamedTuple):
    """Each table has one row per product, over the row-major blocks of A, B and C."""

    u: Table
    v: Table
    w: Table
    dims: Dims


def make_tables(u: Any, v: Any, w: Any, dims: Sequence[int] | None = None) -> Tables:
    """Check the shapes, make every entry exact, and drop the products that contribute nothing."""
    rows = [_rows(table, letter) for table, letter in zip((u, v, w), "UVW", strict=True)]
    if len({len(table) for table in rows}) > 1:
        counts = ", ".join(str(len(table)) for table in rows)
        raise SchemeError(f"U, V and W need one row per product, but have {counts} rows")
    widths = tuple(len(table[0]) for table in rows)
    m, k, n = dims_from_widths(*widths) if dims is None else make_dims(dims)
    if widths != (m * k, k * n, m * n):
        raise SchemeError(f"<{m},{k},{n}> needs rows of {(m * k, k * n, m * n)} entries in U, V and W, not {widths}")
    check_size((m, k, n), len(rows[0]))
    exact = ([tuple(map(rational, row)) for row in product] for product in zip(*rows, strict=True))
    products = [product for product in exact if all(map(any, product))]
    u, v, w = (tuple(product[side] for product in products) for side in range(3))
    return Tables(u, v, w, (m, k, n))


def make_dims(dims: Iterable[int]) -> Dims:
    try:
        m, k, n = map(operator.index, dims)
        if min(m, k, n) > 0:
            return m, k, n
    except (TypeError, ValueError):
        pass
    raise SchemeError(f"dimensions must be three positive integers (m, k, n), not {excerpt(dims)}")


def dims_from_widths(a: int, b: int, c: int) -> Dims:
    """The (m, k, n) for which A, B and C have this many blocks."""
    if min(a, b, c) > 0:
        volume = math.isqrt(a * b * c)
        m, k, n = volume // b, volume // c, volume // a
        if (m * k, k * n, m * n) == (a, b, c):
            return m, k, n
    raise SchemeError(f"not a matrix product: no m, k, n give A, B and C {a}, {b} and {c} blocks")


def transpose_blocks(table: Iterable[Sequence[Any]], cols: int) -> Table:
    """Each row holds a row-major matrix with `cols` columns; give the rows that hold their transposes."""
    return tuple(tuple(entry for col in range(cols) for entry in row[col::cols]) for row in table)


def _rows(table: Any, letter: str) -> list[Sequence[Any]]:
    if hasattr(table, "tolist"):  # iterating over a sympy matrix gives its entries, not its rows
        table = table.tolist()
    try:
        rows: list[Sequence[Any]] = [tuple(row) for row in table]
    except TypeError:
        raise SchemeError(f"{letter} must be a list of rows, one per product") from None
    if not rows:
        raise SchemeError(f"{letter} has no rows")
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise SchemeError(f"row {number} of {letter} has {len(row)} entries, but row 1 has {len(rows[0])}")
    return rows
