"""Straight-line code for the sums before and after the products, with common subexpressions shared."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache
from itertools import combinations
from typing import NamedTuple

from subcuber.plan.ir import Body, Offset, Term
from subcuber.scheme.tables import Row

Matrix = tuple[Row, ...]  # one row for each output, one column for each input
Sum = tuple[Term[int], ...]
Path = tuple[int, ...]  # one index for each level, outermost first
Pair = tuple[int, int, float]  # values x < y, and y's coefficient over x's


class _Split(NamedTuple):
    """A coefficient as a product. Two with the same odd part differ by a power of two, which a float holds exactly."""

    odd_part: tuple[int, int]  # a positive fraction
    power_of_two: float  # with the coefficient's sign


def _split(c: Fraction) -> _Split:
    above, below = c.numerator & -c.numerator, c.denominator & -c.denominator
    return _Split((abs(c.numerator) // above, c.denominator // below), math.copysign(above / below, c.numerator))


@cache
def share_subexpressions(matrix: Matrix) -> tuple[tuple[Sum, ...], tuple[Sum, ...]]:
    """The shared sums, numbered after the inputs, and the outputs in terms of both.

    Greedy: while two values occur in the same ratio in several rows, the commonest such pair becomes a new value.
    """
    rows = [{value: c for value, c in enumerate(row) if c} for row in matrix]
    split_rows = [{value: _split(c) for value, c in row.items()} for row in rows]
    shared: list[Sum] = []

    def pairs(row: dict[int, _Split], values: Iterable[tuple[int, int]]) -> list[Pair]:
        # A ratio other than a power of two would round where the plain sum does not.
        alike = [(x, y) for x, y in values if row[x].odd_part == row[y].odd_part]
        return [(x, y, row[y].power_of_two / row[x].power_of_two) for x, y in alike]

    def pairs_with(row: dict[int, _Split], value: int) -> list[Pair]:
        return pairs(row, [(min(value, other), max(value, other)) for other in sorted(row) if other != value])

    counts = Counter(pair for row in split_rows for pair in pairs(row, combinations(sorted(row), 2)))
    while counts and (commonest := counts.most_common(1)[0])[1] > 1:
        x, y, ratio = pair = commonest[0]
        new = len(matrix[0]) + len(shared)
        for row, split in zip(rows, split_rows, strict=True):
            if x in row and y in row and pairs(split, [(x, y)]) == [pair]:
                counts.subtract(pairs_with(split, y))
                del row[y], split[y]
                counts.subtract(pairs_with(split, x))
                row[new], split[new] = row.pop(x), split.pop(x)
                counts.update(pairs_with(split, new))
        shared.append((Term(Fraction(1), x), Term(Fraction(ratio), y)))
    return tuple(shared), tuple(tuple(Term(c, value) for value, c in row.items()) for row in rows)


class _Builder:
    """Applies a Kronecker product one level at a time, and forms only the sums that the wanted outputs need.

    A value has a path. After `stage` of the levels in `order`, those levels' indices count their matrix's
    outputs, and the others still count its inputs.
    """

    def __init__(self, matrices: Sequence[Matrix], order: Sequence[int]) -> None:
        self.order, self.widths = order, [len(matrix[0]) for matrix in matrices]
        self.shared, self.rows = zip(*map(share_subexpressions, matrices), strict=True)
        self.sums: dict[tuple[Term[int], ...], int] = {}
        self.inputs: dict[Path, int] = {}  # numbered -1, -2, ... until their count is known
        self.known: dict[tuple[int, Path], int] = {}

    def output(self, stage: int, path: Path) -> int:
        """The value at `path` once `stage` of the matrices have been applied."""
        if stage == 0:
            return self.inputs.setdefault(path, -1 - len(self.inputs))
        if (stage, path) not in self.known:
            level = self.order[stage - 1]
            self.known[stage, path] = self._sum(stage, path, self.rows[level][path[level]])
        return self.known[stage, path]

    def _sum(self, stage: int, path: Path, terms: Sum) -> int:
        level = self.order[stage - 1]
        width, shared = self.widths[level], self.shared[level]

        def value(index: int) -> int:
            if index < width:
                return self.output(stage - 1, (*path[:level], index, *path[level + 1 :]))
            return self._sum(stage, path, shared[index - width])

        resolved = tuple(Term(c, value(index)) for c, index in terms)
        if len(resolved) == 1 and resolved[0].coefficient == 1:
            return resolved[0].source
        return self.sums.setdefault(resolved, len(self.sums))


def build_body(
    matrices: Sequence[Matrix], input_offsets: dict[Path, Offset], outputs: Iterable[tuple[Path, Offset]]
) -> Body:
    """The body that computes `outputs` of the Kronecker product of `matrices`."""
    # Presums have more outputs than inputs, and postsums fewer. Taking the outermost level first for presums, and
    # last for postsums, keeps the fewest values in registers.
    widens = len(matrices[0]) >= len(matrices[0][0])
    builder = _Builder(matrices, range(len(matrices))[:: 1 if widens else -1])
    results = [(offset, builder.output(len(matrices), path)) for path, offset in outputs]
    paths = sorted(builder.inputs)
    numbers = {builder.inputs[path]: number for number, path in enumerate(paths)}

    def renumbered(value: int) -> int:
        return numbers[value] if value < 0 else value + len(paths)

    return Body(
        tuple(input_offsets[path] for path in paths),
        tuple(tuple(Term(c, renumbered(value)) for c, value in terms) for terms in builder.sums),
        tuple((offset, renumbered(value)) for offset, value in results),
    )
