"""Reading and writing the JSON files that hold tunings and profiles."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from subcuber.errors import TuningError
from subcuber.files import write_atomically


def read_json(path: Path) -> Any:
    """Raises FileNotFoundError if there is no such file, and TuningError if there is one that cannot be read."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise
    except (OSError, ValueError, RecursionError) as error:
        raise TuningError(f"{path} cannot be read ({error}): mend or remove it") from None


@contextmanager
def storing(path: Path) -> Iterator[None]:
    """Makes the file's folder, and turns an OSError into a TuningError."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise TuningError(f"{path} cannot be written ({error.strerror}): set SUBCUBER_TUNING_FILE") from None


def write_json(path: Path, document: Any) -> None:
    write_atomically(path, (json.dumps(document, indent=1) + "\n").encode())
