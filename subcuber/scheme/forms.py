"""Sums of blocks, and sums of products of such sums, kept unexpanded.

Every front end evaluates its formulas to Polynomials, from which U, V and W can be read off.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import ONE, ZERO, bounded
from subcuber.scheme.limits import check_size
from subcuber.scheme.tables import AXES, Dims, Row, Tables


class BlockName(NamedTuple):
    letter: str
    row: int
    col: int

    def __str__(self) -> str:
        return f"{self.letter}[{self.row},{self.col}]"


LinearFactor = frozenset[tuple[BlockName, Fraction]]
Monomial = tuple[LinearFactor, ...]


@dataclass(frozen=True)
class Polynomial:
    """A rational combination of terms: () at degree 0, BlockNames at degree 1, and Monomials above."""

    degree: int
    terms: Mapping[Any, Fraction]

    @staticmethod
    def number(value: Fraction) -> Polynomial:
        return Polynomial(0, {(): value} if value else {})

    @staticmethod
    def block(block: BlockName) -> Polynomial:
        return Polynomial(1, {block: ONE})

    @staticmethod
    def sum(forms: Iterable[Polynomial]) -> Polynomial:
        degree = None
        terms: dict[Any, Fraction] = {}
        for form in forms:
            if form.terms and degree not in (None, form.degree):
                raise SchemeError("a sum mixes numbers, blocks and products")
            for term, coefficient in form.terms.items():
                degree = form.degree
                terms[term] = bounded(terms[term] + coefficient) if term in terms else coefficient
        return Polynomial(degree or 0, {term: coefficient for term, coefficient in terms.items() if coefficient})

    @property
    def is_number(self) -> bool:
        return self.degree == 0 or not self.terms

    @property
    def value(self) -> Fraction:
        return self.terms.get((), ZERO)

    def scaled(self, factor: Fraction) -> Polynomial:
        if factor == 1:
            return self
        return Polynomial(self.degree, {term: bounded(c * factor) for term, c in self.terms.items() if factor})

    def __mul__(self, other: Polynomial) -> Polynomial:
        if self.is_number:
            return other.scaled(self.value)
        if other.is_number:
            return self.scaled(other.value)
        if self.degree + other.degree > 3:
            raise SchemeError("a product has too many factors")
        (left, left_scale), (right, right_scale) = self._as_product(), other._as_product()
        return Polynomial(self.degree + other.degree, {left + right: left_scale * right_scale})

    def __truediv__(self, other: Polynomial) -> Polynomial:
        if not other.is_number:
            raise SchemeError("only a number can be a divisor")
        if not other.value:
            raise SchemeError("division by zero")
        return self.scaled(1 / other.value)

    def _as_product(self) -> tuple[Monomial, Fraction]:
        if self.degree == 1:
            return (frozenset(self.terms.items()),), ONE
        if len(self.terms) > 1:
            raise SchemeError("a sum of products is multiplied by a block")
        return next(iter(self.terms.items()))


def check_product(product: Monomial, letters: str) -> None:
    """Refuse a product unless its factors are sums of the blocks of these matrices, in this order."""
    found = ["+".join(sorted({block.letter for block, _ in factor})) for factor in product]
    if found != list(letters):
        wanted = " times ".join(f"a sum of {letter}'s blocks" for letter in letters)
        raise SchemeError(f"a product must be {wanted}, not {''.join(f'({letter})' for letter in found)}")


def enclosing_dims(blocks: Iterable[BlockName]) -> Dims:
    """The smallest (m, k, n) whose A, B and C hold these blocks."""
    sizes = [1, 1, 1]
    for letter, row, col in blocks:
        row_axis, col_axis = AXES["ABC".index(letter)]
        sizes[row_axis] = max(sizes[row_axis], row + 1)
        sizes[col_axis] = max(sizes[col_axis], col + 1)
    m, k, n = sizes
    return m, k, n


def dense_row(factor: LinearFactor, rows: int, cols: int) -> Row:
    entries = [ZERO] * (rows * cols)
    for block, coefficient in factor:
        entries[block.row * cols + block.col] = coefficient
    return tuple(entries)


def bilinear_tables(
    outputs: Mapping[tuple[int, int], Polynomial], dims: Dims, order: Iterable[Monomial] = ()
) -> Tables:
    """U, V and W of the formulas for C's blocks. The products named in `order` come first."""
    m, k, n = dims
    uses: dict[Monomial, list[tuple[BlockName, Fraction]]] = {product: [] for product in order}
    for (row, col), form in outputs.items():
        output = BlockName("C", row, col)
        if form.terms and form.degree != 2:
            raise SchemeError(f"{output} is not a sum of products of two factors")
        for product, coefficient in form.terms.items():
            if not uses.setdefault(product, []):
                try:
                    check_product(product, "AB")
                except SchemeError as error:
                    raise SchemeError(f"in {output}, {error}") from None
            uses[product].append((output, coefficient))
    products = [product for product in uses if uses[product]]
    check_size(dims, len(products))
    return Tables(
        tuple(dense_row(product[0], m, k) for product in products),
        tuple(dense_row(product[1], k, n) for product in products),
        tuple(dense_row(frozenset(uses[product]), m, n) for product in products),
        dims,
    )
