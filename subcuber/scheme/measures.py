"""What a scheme costs, in additions and in accuracy."""

from fractions import Fraction

from subcuber.scheme.coefficients import ZERO
from subcuber.scheme.tables import Row, Tables


def stability_factor(tables: Tables) -> float:
    """The largest, over C's blocks c, of the sum over products r of |W[r][c]| |U[r]|_1 |V[r]|_1."""
    totals = [ZERO] * len(tables.w[0])
    for u, v, w in zip(tables.u, tables.v, tables.w, strict=True):
        weight = _norm(u) * _norm(v)
        for output, entry in enumerate(w):
            if entry:
                totals[output] += abs(entry) * weight
    return float(max(totals))


def _norm(row: Row) -> Fraction:
    return sum((abs(entry) for entry in row if entry), ZERO)
