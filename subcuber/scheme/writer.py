"""Saving a scheme in Perminov's full JSON format, with one more key for a modulus."""

import json
import os
from pathlib import Path

from subcuber.errors import SchemeError
from subcuber.files import write_atomically
from subcuber.scheme.tables import Table, Tables, transpose_blocks


def write_json(tables: Tables, modulus: int | None, destination: str | os.PathLike[str]) -> None:
    path = Path(destination)
    if path.suffix.lower() != ".json":
        raise SchemeError(f"{path}: schemes are saved as JSON, so the name must end in .json")
    fields = {
        "n": json.dumps(tables.dims),
        "m": str(len(tables.u)),
        "z2": json.dumps(modulus == 2),
        **({"modulus": str(modulus)} if modulus else {}),
        "u": _row_a_line(tables.u),
        "v": _row_a_line(tables.v),
        "w": _row_a_line(transpose_blocks(tables.w, tables.dims[2])),
    }
    text = "{\n" + ",\n".join(f'  "{key}": {value}' for key, value in fields.items()) + "\n}\n"
    try:
        write_atomically(path, text.encode())
    except OSError as error:
        raise SchemeError(f"{path}: cannot be written: {error.strerror}") from None


def _row_a_line(table: Table) -> str:
    rows = ([int(entry) if entry.denominator == 1 else str(entry) for entry in row] for row in table)
    return "[\n" + ",\n".join(f"    {json.dumps(row)}" for row in rows) + "\n  ]"
