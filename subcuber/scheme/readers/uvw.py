"""Benson and Ballard's U/V/W text: three blocks between `#` lines, with one column per product."""

import re
from fractions import Fraction

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import excerpt, parse_number
from subcuber.scheme.limits import check_rank, check_size
from subcuber.scheme.readers.temporaries import Temporaries
from subcuber.scheme.readers.text import located, numbered_lines
from subcuber.scheme.tables import Row, Tables, dims_from_widths

Section = list[tuple[int, Row]]


def read_uvw(text: str) -> Tables:
    (u, v, w), (u_sums, v_sums, w_sums) = _sections(text)
    rank = len(u[0][1])
    for number, row in u + v:
        _check_length(number, row, rank)
    for number, row in w:
        _check_length(number, row, rank + len(w_sums))
    a_blocks, b_blocks = len(u) - len(u_sums), len(v) - len(v_sums)
    with located(f"U, V and W start on lines {u[0][0]}, {v[0][0]} and {w[0][0]}"):
        dims = dims_from_widths(a_blocks, b_blocks, len(w))
    check_size(dims, rank)
    a, b, products = _temporaries(a_blocks, u_sums), _temporaries(b_blocks, v_sums), _temporaries(rank, w_sums)
    return Tables(
        tuple(a.expand(enumerate(column)) for column in _columns(u)),
        tuple(b.expand(enumerate(column)) for column in _columns(v)),
        tuple(zip(*(products.expand(enumerate(row)) for _, row in w), strict=True)),
        dims,
    )


def _sections(text: str) -> tuple[list[Section], list[Section]]:
    """U, V and W, and the definitions of their temporaries. Among the latter an empty section counts."""
    tables: list[Section] = [[]]
    sums: list[Section] = []
    for number, line in numbered_lines(text):
        if re.match(r"#\s*substitution\s+information", line):
            sums.append([])
        elif line.startswith("#"):
            (sums or tables).append([])
        else:
            with located(f"line {number}"):
                words = line.partition("#")[0].split()
                check_rank(len(words))
                (sums or tables)[-1].append((number, tuple(map(_entry, words))))
    tables = [section for section in tables if section]
    for section in tables[3:] + sums[3:]:
        if section:
            raise SchemeError(f"line {section[0][0]}: a fourth block of numbers follows those of U, V and W")
    if len(tables) < 3:
        raise SchemeError(f"line {number}: found {len(tables)} of the blocks U, V and W, which # lines must separate")
    return tables, [*sums, [], [], []][:3]


def _entry(word: str) -> Fraction:
    if "x" in word and re.fullmatch(r"[-+*/.()0-9xi]+", word):
        raise SchemeError(f"the scheme is approximate (APA, or border rank): the entry {excerpt(word)} depends on x")
    return parse_number(word)


def _check_length(number: int, row: Row, wanted: int) -> None:
    if len(row) != wanted:
        raise SchemeError(f"line {number}: expected {wanted} numbers, going by U's first row, but found {len(row)}")


def _temporaries(width: int, definitions: Section) -> Temporaries:
    temporaries = Temporaries(width)
    for number, row in definitions:
        with located(f"line {number}"):
            if len(row) < width:
                raise SchemeError(f"expected {width} numbers, but found {len(row)}")
            temporaries.define(enumerate(row))
    return temporaries


def _columns(section: Section) -> list[Row]:
    return list(zip(*(row for _, row in section), strict=True))
