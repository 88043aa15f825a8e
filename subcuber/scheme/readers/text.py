"""What every text format shares: loading, lines, and errors that say where."""

import contextlib
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import excerpt
from subcuber.scheme.limits import check_file_size

# Operators as they come out of a PDF or a web page.
_TYPESET = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{HYPHEN}", "-")
    | dict.fromkeys("\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}\N{DOT OPERATOR}\N{ASTERISK OPERATOR}", "*")
    | dict.fromkeys("\N{LEFTWARDS ARROW}\N{COLON EQUALS}", "=")
    | {"\N{FRACTION SLASH}": "/", "\N{SQUARE ROOT}": "sqrt "}
)


def read_text(path: Path) -> str:
    """The file in lower case, with plain operators, subscripts and spaces."""
    check_file_size(path.stat().st_size)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SchemeError("the file is not UTF-8 text; save it as UTF-8") from None
    return unicodedata.normalize("NFKC", text).translate(_TYPESET).lower()


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    for number, match in enumerate(re.finditer(r"^.*$", text, re.MULTILINE), 1):
        if line := match.group().strip():
            yield number, line


def data_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines of `numbered_lines`, without `#` comments."""
    for number, line in numbered_lines(text):
        if data := line.partition("#")[0].strip():
            yield number, data


def parse_count(word: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", word):
        raise SchemeError(f"{excerpt(word)} is not a whole number")
    return int(word)


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of any SchemeError raised inside."""
    try:
        yield
    except SchemeError as error:
        raise SchemeError(f"{place}: {error}") from None
