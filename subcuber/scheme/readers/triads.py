"""Mathematica lists and Maple tensors. Each holds, for every product, matrices of m x k, k x n and n x m."""

import re
from collections.abc import Iterable
from fractions import Fraction

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import excerpt
from subcuber.scheme.forms import Polynomial
from subcuber.scheme.limits import check_size
from subcuber.scheme.readers.parser import Parser
from subcuber.scheme.readers.tokens import Token, tokenize
from subcuber.scheme.tables import Row, Tables, transpose_blocks

Grid = list[list[Fraction]]


def read_mathematica(text: str) -> Tables:
    parser = Parser(tokenize(text), _refuse_name)

    def triad() -> list[Grid]:
        return list(parser.items("{}", lambda: _matrix(parser, "{}")))

    with parser.reporting_line():
        tables = _tables(parser.items("{}", triad))
        parser.accept(";")
        parser.expect_end()
    return tables


def read_maple_tensor(text: str) -> Tables:
    # The statements before and after the TriadSet only declare symbols and check the result.
    start = re.search(r"^[^#\n]*?(triadset)", text, re.MULTILINE)
    if not start:
        raise SchemeError("this Maple file has neither a TriadSet([...]) nor the lists MUL := [...] and ADD := [...]")
    offset = start.start(1)
    parser = Parser(tokenize(text[offset:], text.count("\n", 0, offset) + 1), _refuse_name)

    with parser.reporting_line():
        parser.expect("triadset", "(")
        tables = _tables(parser.items("[]", lambda: _maple_triad(parser)))
        parser.expect(")")
    return tables


def _maple_triad(parser: Parser) -> list[Grid]:
    parser.expect("triad", "(")
    triad = list(parser.items("[]", lambda: _maple_matrix(parser)))
    parser.expect(")")
    return triad


def _maple_matrix(parser: Parser) -> Grid:
    parser.expect("matrix", "(")
    rows = parser.expression().value
    parser.expect(",")
    cols = parser.expression().value
    parser.expect(",")
    matrix = _matrix(parser, "[]")
    if _shape(matrix) != (rows, cols):
        raise SchemeError("Matrix({}, {}, ...) holds {} x {} entries".format(rows, cols, *_shape(matrix)))
    parser.expect(")")
    return matrix


def _matrix(parser: Parser, brackets: str) -> Grid:
    rows = list(parser.items(brackets, lambda: [form.value for form in parser.items(brackets, parser.expression)]))
    if len({len(row) for row in rows}) > 1:
        raise SchemeError("the rows of a matrix differ in length")
    return rows


def _shape(matrix: Grid) -> tuple[int, int]:
    return len(matrix), len(matrix[0])


def _tables(triads: Iterable[list[Grid]]) -> Tables:
    products: list[list[Row]] = []
    for triad in triads:
        shapes = list(map(_shape, triad))
        if not products:
            (m, k), n = shapes[0], shapes[-1][0]
        if shapes != [(m, k), (k, n), (n, m)]:
            found = ", ".join(f"{rows} x {cols}" for rows, cols in shapes[:4])
            raise SchemeError(f"product {len(products) + 1} needs matrices of m x k, k x n and n x m, not {found}")
        products.append([tuple(entry for row in matrix for entry in row) for matrix in triad])
        check_size((m, k, n), len(products))
    u, v, w = zip(*products, strict=True)
    return Tables(u, v, transpose_blocks(w, m), (m, k, n))


def _refuse_name(token: Token) -> Polynomial:
    raise SchemeError(f"{excerpt(token.text)} is not a number; a free parameter needs a rational value")
