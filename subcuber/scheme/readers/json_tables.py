"""Perminov's JSON, both the full form and the reduced one with temporaries, and matmulcatalog's sparse form of it."""

import json
import re
from fractions import Fraction
from typing import Any

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import excerpt, rational
from subcuber.scheme.limits import MAX_NESTING, MAX_NUMBER_BITS, check_size
from subcuber.scheme.modular import make_modulus
from subcuber.scheme.readers.temporaries import Temporaries
from subcuber.scheme.readers.text import located
from subcuber.scheme.tables import Table, Tables, make_dims, transpose_blocks


def read_json(text: str) -> tuple[Tables, int | None]:
    """The tables, and the modulus that `Scheme.save` wrote. A published file's "z2" does not admit it."""
    document = _parse(text)
    m, k, n = make_dims(document["n"])
    rank = document["m"]
    if type(rank) is not int or rank < 1:
        raise SchemeError(f'"m" is the rank, so it must be a positive integer, not {excerpt(rank)}')
    check_size((m, k, n), rank)
    if any(f"{key}_fresh" in document for key in "uvw"):
        u, v = _reduced(document, "u", rank, m * k), _reduced(document, "v", rank, k * n)
        w = tuple(zip(*_reduced(document, "w", n * m, rank), strict=True))
    else:
        widths = {"u": m * k, "v": k * n, "w": n * m}
        u, v, w = ((_dense if key in document else _sparse)(document, key, rank, widths[key]) for key in widths)
    return Tables(u, v, transpose_blocks(w, m), (m, k, n)), make_modulus(document.get("modulus"))


def _parse(text: str) -> dict[str, Any]:
    _check_nesting(text)
    try:
        # Decimals stay text, so that 0.1 is read as exactly 1/10.
        document = json.loads(text, parse_float=str)
    except json.JSONDecodeError as error:
        raise SchemeError(f"line {error.lineno}: broken JSON at column {error.colno}: {error.msg}") from None
    except ValueError:
        raise SchemeError(f"a number is longer than the limit of {MAX_NUMBER_BITS} bits") from None
    for key in "nmuvw":
        if not isinstance(document, dict) or (key not in document and not _is_sparse(document, key)):
            raise SchemeError(
                f'the JSON has no key "{key}"; a scheme needs "n" and "m", with "u", "v" and "w" or with "u_sparse", '
                '"v_sparse" and "w_sparse"'
            )
    return document


def _is_sparse(document: dict[str, Any], key: str) -> bool:
    return key in "uvw" and f"{key}_sparse" in document and not any(f"{each}_fresh" in document for each in "uvw")


def _check_nesting(text: str) -> None:
    depth = 0
    for match in re.finditer(r'"(?:[^"\\]|\\.)*+"?|([\[{])|([\]}])', text):
        depth += bool(match[1]) - bool(match[2])
        if depth > MAX_NESTING:
            line = text.count("\n", 0, match.start()) + 1
            raise SchemeError(f"line {line}: brackets are nested deeper than the limit of {MAX_NESTING}")


def _dense(document: dict[str, Any], key: str, rows: int, width: int) -> Table:
    table = []
    for number, row in enumerate(_list(document[key], rows, f'"{key}"'), 1):
        place = f'row {number} of "{key}"'
        entries = _list(row, width, place)
        with located(place):
            table.append(tuple(map(rational, entries)))
    return tuple(table)


def _sparse(document: dict[str, Any], key: str, rank: int, width: int) -> Table:
    """The rows are a list, or an object whose keys count the products from 0."""
    rows, name = document[f"{key}_sparse"], f'"{key}_sparse"'
    if isinstance(rows, dict):
        if rows.keys() != set(map(str, range(rank))):
            raise SchemeError(f'{name} needs exactly the keys "0" to "{rank - 1}", one for each product')
        rows = [rows[str(number)] for number in range(rank)]
    table = []
    for number, row in enumerate(_list(rows, rank, name)):
        with located(f"product {number} of {name}"):
            table.append(Temporaries(width).expand(_pairs(row)))
    return tuple(table)


def _pairs(row: Any) -> list[tuple[int, Fraction]]:
    if isinstance(row, dict):
        indices = _list(row.get("i"), None, '"i"')
        row = list(map(list, zip(indices, _list(row.get("c"), len(indices), '"c"'), strict=True)))
    pairs = [_list(pair, 2, "a term") for pair in _list(row, None, "a row")]
    if not all(type(index) is int for index, _ in pairs):
        raise SchemeError("each index must be an integer")
    return [(index, rational(value)) for index, value in pairs]


def _reduced(document: dict[str, Any], key: str, rows: int, width: int) -> Table:
    temporaries = Temporaries(width)
    for number, row in enumerate(_list(document.get(f"{key}_fresh", []), None, f'"{key}_fresh"'), 1):
        with located(f'row {number} of "{key}_fresh"'):
            temporaries.define(_terms(row))
    table = []
    for number, row in enumerate(_list(document[key], rows, f'"{key}"'), 1):
        with located(f'row {number} of "{key}"'):
            table.append(temporaries.expand(_terms(row)))
    return tuple(table)


def _terms(row: Any) -> list[tuple[int, Fraction]]:
    terms = _list(row, None, "a row")
    if not all(isinstance(term, dict) and type(term.get("index")) is int and "value" in term for term in terms):
        raise SchemeError('each term must be {"index": an integer, "value": a number}')
    return [(term["index"], rational(term["value"])) for term in terms]


def _list(value: Any, length: int | None, place: str) -> list[Any]:
    if not isinstance(value, list):
        raise SchemeError(f"{place} must be a list")
    if length not in (None, len(value)):
        raise SchemeError(f"{place} has {len(value)} entries, not {length}")
    return value
