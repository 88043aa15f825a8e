"""The non-commuting sympy symbols that formulas are written in.

sympy's own expressions have no `@`, and they move signs and scales out of a product's factors. These do neither.
"""

import itertools
from typing import Any

import sympy

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import rational

_serial_numbers = itertools.count()


class _BlockArithmetic:
    # Above sympy's own, so that `Rational(1, 2) * block` is answered here too.
    _op_priority = 20.0

    def __add__(self, other: Any) -> "BlockSum":
        return BlockSum(sympy.Add(_plain(self), _plain(other)))

    __radd__ = __add__

    def __sub__(self, other: Any) -> "BlockSum":
        return self + -other

    def __rsub__(self, other: Any) -> "BlockSum":
        return -self + other

    def __neg__(self) -> "BlockSum":
        return self * -1

    def __mul__(self, other: Any) -> "BlockSum":
        return _multiply(_plain(self), _plain(other))

    def __rmul__(self, other: Any) -> "BlockSum":
        return _multiply(_plain(other), _plain(self))

    __matmul__ = __mul__
    __rmatmul__ = __rmul__

    def __truediv__(self, other: Any) -> "BlockSum":
        return self * (1 / _plain(other))


class BlockSymbol(_BlockArithmetic, sympy.Symbol):
    """One block of A or B."""


class BlockSum(_BlockArithmetic, sympy.Expr):
    """Holds one sympy expression, and keeps `@` working on it."""

    is_commutative = False

    def _sympystr(self, printer: Any) -> str:
        return printer._print(self.args[0])


class WrittenProduct(sympy.Expr):
    """Two factors as they were written, and a serial number that tells when."""

    is_commutative = False

    def _sympystr(self, printer: Any) -> str:
        return f"({printer._print(self.args[0])})*({printer._print(self.args[1])})"


def block_matrix(letter: str, rows: int, cols: int) -> "BlockMatrix":
    return BlockMatrix(
        letter, [[BlockSymbol(f"{letter}[{i},{j}]", commutative=False) for j in range(cols)] for i in range(rows)]
    )


class BlockMatrix(list):
    """Rows of blocks, indexed as `a[0, 1]` or `a[0][1]`, or unpacked as `(a11, a12), (a21, a22) = a`."""

    def __init__(self, letter: str, rows: list[list[BlockSymbol]]) -> None:
        super().__init__(rows)
        self.letter = letter
        self.shape = (len(rows), len(rows[0]))

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, tuple):
            return super().__getitem__(index)
        row, col = index
        try:
            return self[row][col]
        except IndexError:
            size = "{} x {}".format(*self.shape)
            raise SchemeError(f"{self.letter}[{row},{col}] is outside {size} blocks, which count from 0") from None


def _plain(value: Any) -> sympy.Expr:
    if isinstance(value, BlockSum):
        return value.args[0]
    return value if isinstance(value, sympy.Expr) else sympy.Rational(*rational(value).as_integer_ratio())


def _multiply(left: sympy.Expr, right: sympy.Expr) -> BlockSum:
    if left.is_commutative or right.is_commutative:
        return BlockSum(sympy.Mul(left, right))
    return BlockSum(WrittenProduct(left, right, sympy.Integer(next(_serial_numbers))))
