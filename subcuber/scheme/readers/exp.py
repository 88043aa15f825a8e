"""Kauers and Moosbauer's `.exp`: one product a line, as in (a11+a22)*(b11+b22)*(c11+c22)."""

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import excerpt
from subcuber.scheme.forms import BlockName, Monomial, Polynomial, check_product, dense_row, enclosing_dims
from subcuber.scheme.limits import check_rank, check_size
from subcuber.scheme.readers.parser import Parser
from subcuber.scheme.readers.single_index import find_numbering
from subcuber.scheme.readers.text import data_lines
from subcuber.scheme.readers.tokens import Token, tokenize
from subcuber.scheme.tables import Tables


def read_exp(text: str, modulus: int | None) -> Tables:
    products: list[Monomial] = []
    numbering = find_numbering(tokenize(text))
    for number, line in data_lines(text):
        tokens = tokenize(line, number)
        parser = Parser(list(map(numbering.place, tokens)) if numbering else tokens, _block, number)
        with parser.reporting_line():
            form = parser.expression()
            parser.expect_end()
            if form.terms and form.degree < 2:
                raise SchemeError("a line must be a product of three factors, in a, b and c")
            for product, scale in form.terms.items():
                check_product(product, "ABC")
                a, b, c = product
                products.append((a, b, frozenset((block, scale * entry) for block, entry in c)))
            check_rank(len(products))
    if not products:
        raise SchemeError("the file holds no products")
    blocks = (block for product in products for factor in product for block, _ in factor)
    m, k, n = numbering.dims if numbering else enclosing_dims(blocks)
    check_size((m, k, n), len(products))
    tables = Tables(
        tuple(dense_row(product[0], m, k) for product in products),
        tuple(dense_row(product[1], k, n) for product in products),
        tuple(dense_row(product[2], m, n) for product in products),
        (m, k, n),
    )
    return numbering.proved(tables, modulus, numbering.spell) if numbering else tables


def _block(token: Token) -> Polynomial:
    if token.kind != "block" or not (token.block.row and token.block.col):
        raise SchemeError(f"{excerpt(token.text)} is not a, b or c with two indices that count from 1")
    letter, row, col = token.block
    if letter == "C" and not token.placed:  # with two indices, the format holds C transposed
        row, col = col, row
    return Polynomial.block(BlockName(letter, row - 1, col - 1))
