"""Perminov's flat text: the header `m k n R`, then all of U, V and W, a line each."""

from fractions import Fraction

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import parse_number
from subcuber.scheme.limits import check_size
from subcuber.scheme.readers.text import data_lines, located, parse_count
from subcuber.scheme.tables import Table, Tables, transpose_blocks


def read_flat(text: str) -> Tables:
    lines = data_lines(text)
    number, header = next(lines)
    with located(f"line {number}"):
        m, k, n, rank = map(parse_count, header.split())
        check_size((m, k, n), rank)
    tables: list[Table] = []
    for letter, width in (("U", m * k), ("V", k * n), ("W", n * m)):
        # An editor may have wrapped the long line, so lines are gathered until the table is full.
        entries: list[Fraction] = []
        first = None
        for number, line in lines:
            first = first or number
            with located(f"line {number}"):
                entries += map(parse_number, line.split())
            if len(entries) >= rank * width:
                break
        if first is None:
            raise SchemeError(f"line {number}: the file ends before {letter}")
        if len(entries) != rank * width:
            place = f"line {first}" if first == number else f"line {first} to line {number}"
            raise SchemeError(f"{place}: {letter} needs {rank} x {width} numbers, but there are {len(entries)}")
        tables.append(tuple(tuple(entries[start : start + width]) for start in range(0, len(entries), width)))
    if extra := next(lines, None):
        raise SchemeError(f"line {extra[0]}: there is more after U, V and W")
    u, v, w = tables
    return Tables(u, v, transpose_blocks(w, m), (m, k, n))
