"""Undoing the common subexpressions that some formats factor out."""

from collections.abc import Iterable
from fractions import Fraction

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import ONE, ZERO, bounded
from subcuber.scheme.tables import Row

IndexedTerms = Iterable[tuple[int, Fraction]]


class Temporaries:
    """Indices below `width` stand for themselves. Each later one is a combination of earlier ones."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._values: list[dict[int, Fraction]] = [{index: ONE} for index in range(width)]

    def define(self, terms: IndexedTerms) -> None:
        self._values.append(self._combine(terms))

    def expand(self, terms: IndexedTerms) -> Row:
        total = self._combine(terms)
        return tuple(total.get(index, ZERO) for index in range(self._width))

    def _combine(self, terms: IndexedTerms) -> dict[int, Fraction]:
        total: dict[int, Fraction] = {}
        for index, scale in terms:
            if not scale:
                continue
            if not 0 <= index < len(self._values):
                raise SchemeError(f"index {index} is outside 0 to {len(self._values) - 1}, those defined so far")
            for base, entry in self._values[index].items():
                total[base] = bounded(total.get(base, ZERO) + scale * entry)
        return total
