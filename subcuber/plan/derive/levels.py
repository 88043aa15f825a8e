"""A kernel's schemes, level by level, rescaled to what the GPU stores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from typing import NamedTuple

from subcuber.scheme import Scheme, classical
from subcuber.scheme.tables import Row
from subcuber.spec import F16, U8, Kernel
from subcuber.spec.stability import operand_scale


@dataclass(frozen=True)
class Factor:
    """U, V or W: one row for each product, over a grid of blocks."""

    rows: tuple[Row, ...]
    grid: tuple[int, int]

    def terms(self, product: int) -> list[tuple[Fraction, int, int]]:
        """The coefficient, row and column of each block in the product."""
        return self._terms[product]

    @cached_property
    def first_lines(self) -> list[tuple[int, int]]:
        """The least row and the least column among each product's blocks."""
        return [(min(i for _, i, _ in terms), min(j for _, _, j in terms)) for terms in self._terms]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _terms(self) -> list[list[tuple[Fraction, int, int]]]:
        return [[(c, *divmod(block, self.grid[1])) for block, c in enumerate(row) if c] for row in self.rows]

    @cached_property
    def _hash(self) -> int:
        """Factors key several caches, and Fractions are slow to hash."""
        return hash((self.rows, self.grid))


class Level(NamedTuple):
    u: Factor
    v: Factor
    w: Factor

    @property
    def rank(self) -> int:
        return len(self.w.rows)


def levels_of(kernel: Kernel) -> list[Level]:
    """Returns them outermost first. The first is always split-k's, of rank 1 where k is not split."""
    factors = [factor for scheme in kernel.schemes for factor in scheme.factors] or [classical(1, 1, 1)]
    precision, split = kernel.precision, classical(1, kernel.variant.split_k, 1)
    return [_level(scheme, precision.operand is F16, precision.operand is U8) for scheme in (split, *factors)]


def dims_of(levels: Sequence[Level]) -> tuple[int, int, int]:
    m, k, n = (math.prod(sides) for sides in zip(*((*level.u.grid, level.v.grid[1]) for level in levels), strict=True))
    return m, k, n


def composed_terms(factors: Sequence[Factor], path: Sequence[int]) -> list[tuple[Fraction, int, int]]:
    """The coefficient, row and column of each block in the product that `path` picks, one index a level."""
    terms = [(Fraction(1), 0, 0)]
    for factor, product in zip(factors, path, strict=True):
        rows, cols = factor.grid
        terms = [(c * d, i * rows + p, j * cols + q) for c, i, j in terms for d, p, q in factor.terms(product)]
    return terms


def first_lines(factors: Sequence[Factor], path: Sequence[int]) -> tuple[int, int]:
    """The least row and the least column among the blocks of `composed_terms`."""
    row = col = 0
    for factor, product in zip(factors, path, strict=True):
        (rows, cols), (own_row, own_col) = factor.grid, factor.first_lines[product]
        row, col = row * rows + own_row, col * cols + own_col
    return row, col


@cache
def _level(scheme: Scheme, can_overflow: bool, prefers_plus: bool) -> Level:
    m, k, n = scheme.dims
    u, v, w = [], [], []
    for u_row, v_row, w_row in zip(scheme.u, scheme.v, scheme.w, strict=True):
        u_scale, v_scale = operand_scale(u_row, can_overflow), operand_scale(v_row, can_overflow)
        # Negating an accumulator of residues takes an instruction for each value, and negating a presum takes none.
        if prefers_plus and max(c * u_scale * v_scale for c in w_row) <= 0 and sum(map(bool, v_row)) > 1:
            v_scale = -v_scale
        u.append(tuple(c / u_scale for c in u_row))
        v.append(tuple(c / v_scale for c in v_row))
        w.append(tuple(c * u_scale * v_scale for c in w_row))
    return Level(Factor(tuple(u), (m, k)), Factor(tuple(v), (k, n)), Factor(tuple(w), (m, n)))
