"""What a scheme costs, in additions and in accuracy."""

from fractions import Fraction

from subcuber.scheme.coefficients import ZERO
from subcuber.scheme.tables import Row, Table, Tables


def stability_factor(tables: Tables) -> float:
    """The largest, over C's blocks c, of the sum over products r of |W[r][c]| |U[r]|_1 |V[r]|_1."""
    totals = [ZERO] * len(tables.w[0])
    for u, v, w in zip(tables.u, tables.v, tables.w, strict=True):
        weight = _norm(u) * _norm(v)
        for output, entry in enumerate(w):
            if entry:
                totals[output] += abs(entry) * weight
    return float(max(totals))


def count_additions(u: Table, v: Table, w: Table) -> tuple[int, int, int]:
    """Block additions on A, on B and on the products, when no partial sum is shared."""
    terms_u, terms_v, terms_w = (sum(1 for row in table for entry in row if entry) for table in (u, v, w))
    return terms_u - len(u), terms_v - len(v), terms_w - len(w[0])


def _norm(row: Row) -> Fraction:
    return sum((abs(entry) for entry in row if entry), ZERO)
