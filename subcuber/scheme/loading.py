"""Finding a scheme by its name or path."""

import os

from subcuber.errors import SchemeError
from subcuber.scheme.builtin import ALIASES, NAMES, builtin
from subcuber.scheme.core import Scheme


def load_scheme(name_or_path: Scheme | str | os.PathLike[str], key: str | None = None) -> Scheme:
    """A built-in scheme by name, in any letter case. A Scheme is returned as it is."""
    if isinstance(name_or_path, Scheme):
        return name_or_path
    name = str(name_or_path).lower()
    name = ALIASES.get(name, name)
    if name not in NAMES:
        raise SchemeError(f"{name_or_path} is not a built-in scheme ({', '.join(NAMES)})")
    return builtin(name)
