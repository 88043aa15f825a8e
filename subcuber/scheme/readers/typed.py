"""Formulas as a paper prints them: `M1 = (A11 + A22)(B11 + B22)`, `C11 = M1 + M4 - M5 + M7`.

Maple's `MUL` and `ADD` lists hold the same formulas.
"""

import graphlib
import itertools
import re
from typing import NamedTuple

from subcuber.errors import SchemeError
from subcuber.scheme.brent import admit
from subcuber.scheme.coefficients import excerpt
from subcuber.scheme.forms import BlockName, Monomial, Polynomial, bilinear_tables, check_product, enclosing_dims
from subcuber.scheme.limits import check_size
from subcuber.scheme.readers.parser import Parser
from subcuber.scheme.readers.single_index import find_numbering
from subcuber.scheme.readers.tokens import Token, tokenize
from subcuber.scheme.tables import Tables

Name = BlockName | str


class _Definition(NamedTuple):
    target: Token
    body: list[Token]


def read_typed(text: str, modulus: int | None = None) -> Tables:
    return _read_formulas(list(tokenize(text)), modulus, commutes=False)


def read_maple_lists(text: str, modulus: int | None) -> Tables:
    """`MUL := [m_1 = ..., 0 = 0]` and `ADD := [C_1_1 = ..., 0 = 0]`. Other statements only declare and check."""
    tokens = list(tokenize(text))
    return _read_formulas([*_maple_list(tokens, "mul"), *_maple_list(tokens, "add")], modulus, commutes=True)


def _maple_list(tokens: list[Token], name: str) -> list[Token]:
    words = [token.text for token in tokens]
    starts = [i for i, word in enumerate(words) if word == name and words[i + 1 : i + 3] == [":=", "["]]
    if len(starts) != 1:
        raise SchemeError(f"expected one list {name.upper()} := [...], but found {len(starts)}")
    start = starts[0] + 3
    end = next((i for i in range(start, len(words)) if words[i] in ("]", ":=")), None)
    if end is None or words[end] != "]":
        raise SchemeError(f"line {tokens[start - 1].line}: the list {name.upper()} has no closing ']'")
    # The programs that write these lists end them with 0 = 0, so that every formula can have a comma.
    return tokens[start : end - 3 if words[end - 3 : end] == ["0", "=", "0"] else end]


def _read_formulas(tokens: list[Token], modulus: int | None, commutes: bool) -> Tables:
    """With `commutes`, a product's factors may stand in either order."""
    defined = {token.name for token, after in itertools.pairwise(tokens) if after.kind == "="}
    if numbering := find_numbering(tokens, defined):
        tokens = list(map(numbering.place, tokens))
    written = {token.block for token in tokens if token.kind == "block"}
    # Papers count blocks from 1. Code counts from 0, and then C00 is among the formulas.
    origin = 0 if BlockName("C", 0, 0) in written else 1
    definitions = _definitions(tokens)
    values = _evaluate(definitions, origin, commutes)
    m, k, n = numbering.dims if numbering else enclosing_dims(_shifted(block, -origin) for block in written)
    check_size((m, k, n), 1)

    def spell(block: BlockName) -> str:
        name = letter, row, col = _shifted(block, origin)
        shown = f"{letter}{row}{col}" if max(row, col) < 10 else str(name)
        shown = numbering.spell(block) if numbering else shown
        return f"{shown} (line {definitions[name].target.line})" if name in definitions else shown

    outputs = {}
    for row, col in itertools.product(range(m), range(n)):
        block = BlockName("C", row, col)
        form = values.get(_shifted(block, origin))
        if form is None:
            raise SchemeError(f"{spell(block)} has no formula, but the indices in the file make C {m} x {n} blocks")
        if form.degree != 2:
            raise SchemeError(f"{spell(block)} is not a sum of products")
        outputs[row, col] = form
    tables = bilinear_tables(outputs, (m, k, n), _products_as_written(definitions, values))
    # Proved here so that a mistake is reported in the file's own names.
    if numbering:
        return numbering.proved(tables, modulus, spell)
    admit(tables, modulus, spell)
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
        if isinstance(name, BlockName) and name.letter != "C":
            raise SchemeError(f"line {target.line}: {_quoted(target)} is an input block; give the sum another name")
        if name in definitions:
            first = definitions[name].target.line
            raise SchemeError(f"line {target.line}: {_quoted(target)} is already defined on line {first}")
        definitions[name] = _Definition(target, body)
    return definitions


def _evaluate(definitions: dict[Name, _Definition], origin: int, commutes: bool) -> dict[Name, Polynomial]:
    values: dict[Name, Polynomial] = {}

    def resolve(token: Token) -> Polynomial:
        name = _name(token)
        if isinstance(name, BlockName) and name.letter != "C":
            if min(name.row, name.col) < origin:
                raise SchemeError(f"{_quoted(token)} has an index of 0, but C's blocks count from 1")
            return Polynomial.block(_shifted(name, -origin))
        if name not in values:
            raise SchemeError(f"{_quoted(token)} is not defined{_hint(token)}")
        return values[name]

    for name in _dependencies_first(definitions):
        target, body = definitions[name]
        parser = Parser(body, resolve, target.line)
        with parser.reporting_line():
            if isinstance(name, BlockName) and min(name.row, name.col) < origin:
                raise SchemeError(f"{_quoted(target)} has an index of 0, but there is no C00")
            form = parser.expression()
            parser.expect_end()
            form = values[name] = _with_a_on_the_left(form) if commutes and form.degree == 2 else form
            if form.degree > 1:
                for product in form.terms:
                    check_product(product, "AB")
    return values


def _with_a_on_the_left(form: Polynomial) -> Polynomial:
    def ordered(product: Monomial) -> Monomial:
        return tuple(sorted(product, key=lambda factor: min(block.letter for block, _ in factor)))

    return Polynomial.sum(Polynomial(2, {ordered(product): c}) for product, c in form.terms.items())


def _hint(undefined: Token) -> str:
    if re.fullmatch(r"[abc][0-9]{3,}", undefined.text):
        return "; write two-digit indices as A[1,10]"
    is_short = re.fullmatch(r"[abc][0-9]", undefined.name)
    return "; give two indices to the blocks of all of A, B and C, or one to all" if is_short else ""


def _dependencies_first(definitions: dict[Name, _Definition]) -> list[Name]:
    """A paper may state the results first and define their terms after."""
    uses = {name: [used for used in map(_name, body) if used in definitions] for name, (_, body) in definitions.items()}
    try:
        return list(graphlib.TopologicalSorter(uses).static_order())
    except graphlib.CycleError as error:
        target = definitions[error.args[1][0]].target
        raise SchemeError(f"line {target.line}: {_quoted(target)} is defined in terms of itself") from None


def _products_as_written(definitions: dict[Name, _Definition], values: dict[Name, Polynomial]) -> list[Monomial]:
    """Products that have a formula of their own, in the file's order."""
    forms = (values[name] for name in definitions)
    return [product for form in forms if form.degree == 2 and len(form.terms) == 1 for product in form.terms]


def _name(token: Token) -> Name:
    return token.block if token.kind == "block" else token.name


def _quoted(token: Token) -> str:
    return excerpt(token.text.upper())


def _shifted(block: BlockName, by: int) -> BlockName:
    return BlockName(block.letter, block.row + by, block.col + by)
