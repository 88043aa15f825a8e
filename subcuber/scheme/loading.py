"""Finding a scheme by its name or path."""

import os
from pathlib import Path

from subcuber.errors import SchemeError
from subcuber.scheme.builtin import ALIASES, NAMES, builtin
from subcuber.scheme.core import Scheme, modular
from subcuber.scheme.modular import check_same_modulus, make_modulus
from subcuber.scheme.readers.formats import read_tables
from subcuber.scheme.readers.npz import is_npz


def load_scheme(
    name_or_path: Scheme | str | os.PathLike[str], key: str | None = None, modulus: int | None = None
) -> Scheme:
    """A built-in scheme by its name, in any letter case, or the proved scheme in a file.

    `key` picks one scheme from a `.npz` archive, as in "2,3,4". `modulus` admits a scheme that holds only modulo that
    number. A Scheme is returned as it is.
    """
    modulus = make_modulus(modulus)
    if not isinstance(name_or_path, Scheme | str | os.PathLike):
        raise SchemeError(f"a scheme is a name, a path or a Scheme, not a {type(name_or_path).__name__}")
    if name := _builtin_name(name_or_path):
        name_or_path = builtin(name)
    if not isinstance(name_or_path, Scheme):
        return _from_file(os.fspath(name_or_path), key, modulus)
    if key is not None:
        raise SchemeError("a key picks a scheme from a .npz archive, and no archive was given")
    check_same_modulus(name_or_path.modulus, modulus)
    return name_or_path


def is_archive(path: str | os.PathLike[str]) -> bool:
    """Whether `load_scheme` reads this as a `.npz` archive, whatever its name, and so takes a key for it."""
    return not _builtin_name(path) and is_npz(Path(os.path.expanduser(path)))


def _builtin_name(value: object) -> str | None:
    name = ALIASES.get(value.lower(), value.lower()) if isinstance(value, str) else None
    return name if name in NAMES else None


def _from_file(location: str, key: str | None, modulus: int | None) -> Scheme:
    path = Path(os.path.expanduser(location))
    if not location or not os.path.exists(path):
        raise SchemeError(f"{location!r} is neither a file nor a built-in scheme ({', '.join(NAMES)})")
    try:
        tables, saved_modulus = read_tables(path, key, modulus)
        check_same_modulus(saved_modulus, modulus)
        if saved_modulus:
            return modular(tables, saved_modulus, path.name)
        return Scheme(*tables, name=path.name, modulus=modulus)
    except SchemeError as error:
        raise SchemeError(f"{location}: {error}") from None
