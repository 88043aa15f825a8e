"""Adds files to a folder: all of them or none, and never over anything that is there."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from subcuber.errors import ExportError
from subcuber.files import write_atomically


def add_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """A file that is already as it should be is left alone. The others are written in order."""
    try:
        missing = {directory / name: text for name, text in files.items() if not _holds(directory / name, text)}
        with ExitStack() as undo:
            for path, text in missing.items():
                for folder in reversed(path.parents):
                    if not folder.is_dir():
                        folder.mkdir()
                        undo.callback(folder.rmdir)
                write_atomically(path, text)
                undo.callback(path.unlink)
            undo.pop_all()
    except OSError as error:
        raise ExportError(f"cannot export to {directory}: {error.strerror}") from None


def _holds(path: Path, text: bytes) -> bool:
    if path.is_file() and path.read_bytes() == text:
        return True
    if path.exists() or path.is_symlink():
        raise ExportError(f"{path} exists and would be overwritten: remove it, or export to another folder")
    return False
