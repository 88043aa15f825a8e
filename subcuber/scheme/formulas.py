"""From sympy formulas for C's blocks to U, V and W, without expanding them."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import sympy

from subcuber.errors import SchemeError
from subcuber.scheme.brent import prove, prove_modulo
from subcuber.scheme.coefficients import excerpt, rational
from subcuber.scheme.forms import BlockName, Monomial, Polynomial, bilinear_tables
from subcuber.scheme.limits import check_size
from subcuber.scheme.symbols import BlockSum, WrittenProduct, block_matrix
from subcuber.scheme.tables import Dims, Tables

Symbols = Sequence[Sequence[sympy.Symbol]]


def block_symbols(letter: str, rows: int, cols: int) -> list[list[sympy.Symbol]]:
    """A matrix of non-commuting symbols, named like `A[0,1]`."""
    return [[sympy.Symbol(f"{letter}[{i},{j}]", commutative=False) for j in range(cols)] for i in range(rows)]


def prove_outputs(outputs: Sequence[Sequence[Any]], a: Symbols, b: Symbols, modulus: int | None = None) -> None:
    """Raise SchemeError, naming the block and the term that is off, unless `outputs` equals a @ b.

    With `modulus`, they need only be equal modulo it, and every denominator must be invertible.
    """
    tables = _output_tables(outputs, a, b)
    if modulus is None:
        prove(tables)
    else:
        prove_modulo(tables, modulus)


def trace(function: Callable[[Any, Any], Any], dims: Dims) -> Tables:
    """The tables of what `function(a, b)` computes, with the products in the order it forms them."""
    m, k, n = dims
    check_size(dims, 1)
    a, b = block_matrix("A", m, k), block_matrix("B", k, n)
    return _output_tables(function(a, b), a, b)


def _output_tables(outputs: Any, a: Symbols, b: Symbols) -> Tables:
    m, k, n = len(a), len(b), len(b[0])
    if isinstance(outputs, sympy.MatrixBase):
        outputs = outputs.tolist()
    try:
        rows = [list(row) for row in outputs]
    except TypeError:
        rows = []
    if [len(row) for row in rows] != [n] * m:
        raise SchemeError(f"the formulas must give C as {m} lists of {n} blocks")
    evaluator = _Evaluator(a, b)
    forms = {}
    for i, row in enumerate(rows):
        for j, expression in enumerate(row):
            try:
                forms[i, j] = evaluator.form(expression)
            except SchemeError as error:
                raise SchemeError(f"in {BlockName('C', i, j)}, {error}") from None
    return bilinear_tables(forms, (m, k, n), (evaluator.written[serial] for serial in sorted(evaluator.written)))


class _Evaluator:
    """Turns expressions into Polynomials, visiting each shared subexpression once."""

    def __init__(self, a: Symbols, b: Symbols) -> None:
        self.written: dict[int, Monomial] = {}
        self._forms: dict[sympy.Expr, Polynomial] = {
            symbol: Polynomial.block(BlockName(letter, i, j))
            for letter, matrix in (("A", a), ("B", b))
            for i, row in enumerate(matrix)
            for j, symbol in enumerate(row)
        }

    def form(self, expression: Any) -> Polynomial:
        if not isinstance(expression, sympy.Expr):
            return Polynomial.number(rational(expression))
        if expression not in self._forms:
            self._forms[expression] = self._evaluate(expression)
        return self._forms[expression]

    def _evaluate(self, expression: sympy.Expr) -> Polynomial:
        if isinstance(expression, sympy.Add | BlockSum):
            return Polynomial.sum(map(self.form, expression.args))
        if isinstance(expression, sympy.Mul):
            # The factors are multiplied before the scale, so that every use of a product has the same factors.
            scale, factors = expression.as_coeff_mul()
            return functools.reduce(operator.mul, map(self.form, factors)).scaled(rational(scale))
        if isinstance(expression, WrittenProduct):
            left, right, serial = expression.args
            form = self.form(left) * self.form(right)
            self.written.update((int(serial), product) for product in form.terms)
            return form
        if expression.is_number:
            return Polynomial.number(rational(expression))
        raise SchemeError(f"{excerpt(expression)} is not a block of A or B, a sum, or a product of two sums")
