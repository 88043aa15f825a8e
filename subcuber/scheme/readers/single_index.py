"""Formulas that number blocks with one index, as in (a1 + a4)(b1 + b4).

They state neither the dimensions nor whether a matrix is numbered along its rows or down its columns. The
largest indices give the dimensions, and the proof tells the order.
"""

import itertools
import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from subcuber.errors import SchemeError
from subcuber.scheme.brent import admit, count_wrong_terms
from subcuber.scheme.forms import BlockName
from subcuber.scheme.limits import check_size
from subcuber.scheme.readers.tokens import Token
from subcuber.scheme.tables import AXES, Dims, Tables, dims_from_widths, transpose_blocks

_NUMBERED = re.compile(r"([abc])([0-9]{1,4})")


class Numbering(NamedTuple):
    """Reads every matrix along its rows, until `proved` has found the true order."""

    dims: Dims
    origins: dict[str, int]  # each matrix's first index, 0 or 1
    sums: Collection[str]  # names such as a5 that the file defines, and that are therefore no blocks

    def place(self, token: Token) -> Token:
        """The token as a block with a row and a column that count from 1, if it names a block."""
        if not (numbered := _letter_and_index(token, self.sums)):
            if token.kind == "block" and token.name not in self.sums:
                raise SchemeError(f"line {token.line}: {token.text.upper()} has two indices, and other blocks have one")
            return token._replace(kind="name") if token.kind == "block" else token
        letter, index = numbered
        row, col = divmod(index - self.origins[letter], self._shape(letter)[1])
        return token._replace(kind="block", placed=BlockName(letter, row + 1, col + 1))

    def spell(self, block: BlockName) -> str:
        letter, row, col = block
        return f"{letter}{row * self._shape(letter)[1] + col + self.origins[letter]}"

    def proved(self, tables: Tables, modulus: int | None, spell: Callable[[BlockName], str]) -> Tables:
        """The tables in the order that makes them a matrix product. If none does, the nearest is refused."""

        def reading(by_columns: dict[str, bool]) -> Tables:
            u, v, w = (
                transpose_blocks(table, self._shape(letter)[0]) if by_columns[letter] else table
                for letter, table in zip("ABC", tables[:3], strict=True)
            )
            return Tables(u, v, w, self.dims)

        orders = [dict(zip("ABC", flags, strict=True)) for flags in itertools.product((False, True), repeat=3)]
        best = min(orders, key=lambda order: count_wrong_terms(reading(order)))
        if modulus and count_wrong_terms(reading(best)):
            best = min(orders, key=lambda order: count_wrong_terms(reading(order), modulus))

        def spell_as_written(block: BlockName) -> str:
            letter, row, col = block
            rows, cols = self._shape(letter)
            return spell(BlockName(letter, *divmod(col * rows + row, cols)) if best[letter] else block)

        admit(chosen := reading(best), modulus, spell_as_written)
        return chosen

    def _shape(self, letter: str) -> tuple[int, int]:
        row_axis, col_axis = AXES["ABC".index(letter)]
        return self.dims[row_axis], self.dims[col_axis]


def find_numbering(tokens: Iterable[Token], defined: Collection[str] = ()) -> Numbering | None:
    """How these formulas number their blocks, or None if with two indices. `defined` are the names they define."""
    sums = {name for name in defined if not name.startswith("c")}
    indices: dict[str, set[int]] = {letter: set() for letter in "ABC"}
    is_short = set()
    for token in {token._replace(line=0) for token in tokens}:
        if numbered := _letter_and_index(token, sums):
            indices[numbered[0]].add(numbered[1])
            if len(token.name) == 2:
                is_short.add(numbered[0])
    # a12 could be either, and a lone a1 is a slip. Only one index gives every matrix a block with one digit.
    if len(is_short) < 3:
        return None
    origins = {letter: min(*found, 1) for letter, found in indices.items()}
    try:
        dims = dims_from_widths(*(max(found) + 1 - origins[letter] for letter, found in indices.items()))
    except SchemeError as error:
        spans = ", ".join(f"{letter}{origins[letter]} to {letter}{max(found)}" for letter, found in indices.items())
        raise SchemeError(f"{error}; the formulas have {spans}") from None
    check_size(dims, 1)
    return Numbering(dims, origins, sums)


def _letter_and_index(token: Token, sums: Collection[str]) -> tuple[str, int] | None:
    if token.kind in ("name", "block") and token.name not in sums and (match := _NUMBERED.fullmatch(token.name)):
        return match[1].upper(), int(match[2])
    return None
