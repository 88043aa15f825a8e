"""Formulas as a paper prints them: `M1 = (A11 + A22)(B11 + B22)`, `C11 = M1 + M4 - M5 + M7`."""

import graphlib
import itertools
import re
from typing import NamedTuple

from subcuber.errors import SchemeError
from subcuber.scheme.brent import prove
from subcuber.scheme.coefficients import excerpt
from subcuber.scheme.forms import Block, Form, Product, bilinear_tables, check_product, enclosing_dims
from subcuber.scheme.limits import check_size
from subcuber.scheme.readers.parser import Parser
from subcuber.scheme.readers.tokens import Token, tokenize
from subcuber.scheme.tables import Tables

Name = Block | str


class _Definition(NamedTuple):
    target: Token
    body: list[Token]


def read_typed(text: str) -> Tables:
    tokens = list(tokenize(text))
    written = {token.block for token in tokens if token.kind == "block"}
    # Papers count blocks from 1. Code counts from 0, and then C00 is among the formulas.
    origin = 0 if Block("C", 0, 0) in written else 1
    definitions = _definitions(tokens)
    values = _evaluate(definitions, origin)
    m, k, n = enclosing_dims(_shifted(block, -origin) for block in written)
    check_size((m, k, n), 1)

    def spell(block: Block) -> str:
        name = letter, row, col = _shifted(block, origin)
        shown = f"{letter}{row}{col}" if max(row, col) < 10 else str(name)
        return f"{shown} (line {definitions[name].target.line})" if name in definitions else shown

    outputs = {}
    for row, col in itertools.product(range(m), range(n)):
        block = Block("C", row, col)
        form = values.get(_shifted(block, origin))
        if form is None:
            raise SchemeError(f"{spell(block)} has no formula, but the indices in the file make C {m} x {n} blocks")
        if form.degree != 2:
            raise SchemeError(f"{spell(block)} is not a sum of products")
        outputs[row, col] = form
    tables = bilinear_tables(outputs, (m, k, n), _products_as_written(definitions, values))
    # Proved here so that a mistake is reported in the file's own names.
    prove(tables, spell)
    return tables


def _definitions(tokens: list[Token]) -> dict[Name, _Definition]:
    """Each `NAME =` starts a definition, so formulas may span lines or stand in columns."""
    starts = [i for i in range(len(tokens) - 1) if tokens[i].kind in ("name", "block") and tokens[i + 1].kind == "="]
    if starts[:1] != [0]:
        line = tokens[0].line if tokens else 1
        raise SchemeError(f"line {line}: expected a formula such as M1 = A11 B11; comments start with #")
    definitions: dict[Name, _Definition] = {}
    for start, end in itertools.pairwise([*starts, len(tokens)]):
        target, body = tokens[start], tokens[start + 2 : end]
        if not body and end < len(tokens) and tokens[end].line == target.line:
            body = [tokens[end]]  # C11 = U1 = M1 + M2
        while body and body[-1].kind in (",", ";", "."):
            body.pop()
        name = _name(target)
        if isinstance(name, Block) and name.letter != "C":
            raise SchemeError(f"line {target.line}: {_quoted(target)} is an input block; give the sum another name")
        if name in definitions:
            first = definitions[name].target.line
            raise SchemeError(f"line {target.line}: {_quoted(target)} is already defined on line {first}")
        definitions[name] = _Definition(target, body)
    return definitions


def _evaluate(definitions: dict[Name, _Definition], origin: int) -> dict[Name, Form]:
    values: dict[Name, Form] = {}

    def resolve(token: Token) -> Form:
        name = _name(token)
        if isinstance(name, Block) and name.letter != "C":
            if min(name.row, name.col) < origin:
                raise SchemeError(f"{_quoted(token)} has an index of 0, but C's blocks count from 1")
            return Form.block(_shifted(name, -origin))
        if name not in values:
            hint = "; write two-digit indices as A[1,10]" if re.fullmatch(r"[abc][0-9]{3,}", token.text) else ""
            raise SchemeError(f"{_quoted(token)} is not defined{hint}")
        return values[name]

    for name in _dependencies_first(definitions):
        target, body = definitions[name]
        parser = Parser(body, resolve, target.line)
        with parser.reporting_line():
            if isinstance(name, Block) and min(name.row, name.col) < origin:
                raise SchemeError(f"{_quoted(target)} has an index of 0, but there is no C00")
            form = values[name] = parser.expression()
            parser.expect_end()
            if form.degree > 1:
                for product in form.terms:
                    check_product(product, "AB")
    return values


def _dependencies_first(definitions: dict[Name, _Definition]) -> list[Name]:
    """A paper may state the results first and define their terms after."""
    uses = {name: [used for used in map(_name, body) if used in definitions] for name, (_, body) in definitions.items()}
    try:
        return list(graphlib.TopologicalSorter(uses).static_order())
    except graphlib.CycleError as error:
        target = definitions[error.args[1][0]].target
        raise SchemeError(f"line {target.line}: {_quoted(target)} is defined in terms of itself") from None


def _products_as_written(definitions: dict[Name, _Definition], values: dict[Name, Form]) -> list[Product]:
    """Products that have a formula of their own, in the file's order."""
    forms = (values[name] for name in definitions)
    return [product for form in forms if form.degree == 2 and len(form.terms) == 1 for product in form.terms]


def _name(token: Token) -> Name:
    # M1, M_1 and M_{1} are one name.
    return token.block if token.kind == "block" else re.sub(r"(?<![0-9])_|[{}]", "", token.text)


def _quoted(token: Token) -> str:
    return excerpt(token.text.upper())


def _shifted(block: Block, by: int) -> Block:
    return Block(block.letter, block.row + by, block.col + by)
