"""Choosing a file's reader, by its extension or else by its content."""

import itertools
import re
from pathlib import Path

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import excerpt
from subcuber.scheme.readers.exp import read_exp
from subcuber.scheme.readers.flat import read_flat
from subcuber.scheme.readers.json_tables import read_json
from subcuber.scheme.readers.npz import is_npz, read_npz
from subcuber.scheme.readers.sms import read_sms
from subcuber.scheme.readers.text import data_lines, read_text
from subcuber.scheme.readers.triads import read_maple_tensor, read_mathematica
from subcuber.scheme.readers.typed import read_maple_lists, read_typed
from subcuber.scheme.readers.uvw import read_uvw
from subcuber.scheme.tables import Tables

_MAPLE_TENSOR = re.compile(r"^[^#\n]*triadset", re.MULTILINE)
_MAPLE_LIST = re.compile(r"^[^#\n]*\b(mul|add)\s*:=\s*\[", re.MULTILINE)


def _read_maple(text: str, modulus: int | None) -> Tables:
    has_only_lists = _MAPLE_LIST.search(text) and not _MAPLE_TENSOR.search(text)
    return read_maple_lists(text, modulus) if has_only_lists else read_maple_tensor(text)


_BY_EXTENSION = {".json": "json", ".exp": "exp", ".m": "mathematica", ".mpl": "maple"}
_TABLE_READERS = {"flat": read_flat, "mathematica": read_mathematica, "uvw": read_uvw}
# These prove what they read, to find the blocks' order or to name a mistake as the file does, so they take the modulus.
_FORMULA_READERS = {"exp": read_exp, "maple": _read_maple, "typed": read_typed}

# Files that people keep schemes in, by their first bytes. They do not say in which order their tables' entries lie.
_PASS_TABLES = "load its arrays, and pass them to subcuber.Scheme(u, v, w)"
_BINARY_FILES: dict[tuple[bytes, ...], str] = {
    (b"\x93NUMPY",): f"this is a NumPy .npy file, and only .npz archives are read: {_PASS_TABLES}",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): f"this is a pickle, which is never run: {_PASS_TABLES}",
    (b"MATLAB ", b"\x89HDF"): f"this is a MATLAB or HDF5 file: {_PASS_TABLES}",
    (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "this file is compressed: unpack it first",
    (b"%PDF",): "this is a PDF: copy its formulas into a text file",
}


def read_tables(path: Path, key: str | None, modulus: int | None) -> tuple[Tables, int | None]:
    """The file's tables, and the modulus that it was saved with, if any."""
    extension = path.suffix.lower()
    if not path.is_file():
        raise SchemeError("this is a folder, not a file" if path.is_dir() else "this is not a regular file")
    is_archive = is_npz(path)
    if key is not None and not is_archive:
        raise SchemeError("a key picks a scheme from a .npz archive, and this file is not one")
    try:
        if is_archive:
            return read_npz(path, key), None
        _refuse_binary(path)
        if extension == ".sms":
            return read_sms(path, modulus), None
        text = read_text(path)
    except OSError as error:
        raise SchemeError(f"cannot be read: {error.strerror or error}") from None
    if not any(data_lines(text)):
        raise SchemeError("the file is empty, or holds only comments")
    kind = _BY_EXTENSION.get(extension) or _recognise(text)
    if kind == "json":
        return read_json(text)
    if kind in _FORMULA_READERS:
        return _FORMULA_READERS[kind](text, modulus), None
    return _TABLE_READERS[kind](text), None


def _refuse_binary(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(8)
    for signatures, complaint in _BINARY_FILES.items():
        if start.startswith(signatures):
            raise SchemeError(complaint)


def _recognise(text: str) -> str:
    """U/V/W files have no extension, and `.txt` is used for three formats."""
    number, first = next(data_lines(text))
    if _MAPLE_LIST.search(text):
        return "maple"
    if first.startswith(("{", "(*")):
        return "json" if re.match(r'\s*\{\s*"', text) else "mathematica"
    if any("=" in line for _, line in data_lines(text)):
        return "maple" if _MAPLE_TENSOR.search(text) else "typed"
    if re.search(r"[abc][0-9]{2}|a[_{\[(]*[0-9].*b.*c", first):
        return "exp"
    if re.fullmatch(r"([1-9][0-9]*\s+){3}[1-9][0-9]*", first):
        # The first row of a rank-4 U can look like the flat header, but then all rows do.
        lengths = {len(line.split()) for _, line in itertools.islice(data_lines(text), 4)}
        return "uvw" if lengths == {4} else "flat"
    if re.match(r"[-+(]*([0-9.]|x[0-9i]*\b)", first):
        return "uvw"
    raise SchemeError(f"line {number}: {excerpt(first)} does not begin a known scheme format; comments start with #")
