"""Reads a TOML file of schedules. docs/schedules.md describes the format."""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from subcuber.encodings import encoding_named
from subcuber.encodings.native import NATIVE
from subcuber.errors import ScheduleError, SubcuberError
from subcuber.spec import Family, Kernel, Schedule, Tile
from subcuber.spec.dtypes import dtype_named
from subcuber.spec.gpus import gpu_named
from subcuber.spec.rules import check_schedule
from subcuber.spec.schedule import MAX_LEVEL, Form, Fusion, SlotType

FORMAT = 1
MAX_FILE_BYTES = 256 * 1024
MAX_LINE_LENGTH = 1000  # tomllib's time and memory grow with the square of a dotted key's length
MAX_ENTRIES = 10_000  # with the lists expanded


class Entry(NamedTuple):
    schedule: Schedule
    level: int


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ScheduleError(f"{value!r} is not a string")
    return value.strip().lower()


def _whole(lowest: int, highest: int) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        if type(value) is not int or not lowest <= value <= highest:
            raise ScheduleError(f"{value!r} is not a whole number from {lowest} to {highest}")
        return value

    return read


def _one_of(choices: type[StrEnum]) -> Callable[[Any], StrEnum]:
    def read(value: Any) -> StrEnum:
        if _text(value) not in list(choices):
            raise ScheduleError(f"{value!r} is not one of {', '.join(choices)}")
        return choices(_text(value))

    return read


def _tile(value: Any) -> Tile:
    if not isinstance(value, list) or len(value) != 3:
        raise ScheduleError(f"{value!r} is not a list [m, n, k]")
    return Tile(*map(_whole(1, 4096), value))


def _suffix(value: Any) -> str:
    if not re.fullmatch(r"[a-z0-9_]{1,40}", _text(value)):
        raise ScheduleError(f"{value!r} is not 1 to 40 letters, digits and underscores")
    return _text(value)


_READERS: dict[str, Callable[[Any], Any]] = {
    "gpu": lambda value: gpu_named(_text(value)).family,
    "dtype": lambda value: dtype_named(_text(value)),
    "family": _one_of(Family),
    "level": _whole(0, MAX_LEVEL),
    "tile": _tile,
    "stages": _whole(1, 16),
    "cluster": _whole(1, 8),
    "form": _one_of(Form),
    "fusion": _one_of(Fusion),
    "slots": _one_of(SlotType),
    "chain": _whole(1, 64),
    "span": _whole(1, 64),
    "suffix": _suffix,
    "encoding": lambda value: NATIVE if _text(value) == "none" else encoding_named(_text(value)),
}
_REQUIRED = ("gpu", "dtype", "family", "level", "tile")
_MAY_BE_LISTS = ("gpu", "dtype", "family", "level", "form", "fusion")


def read_schedules(path: Path) -> list[Entry]:
    try:
        document = tomllib.loads(_read_text(path) if path.is_file() else _read_stream(path))
        _check_keys(document, ("format", "kernel"))
        if document.get("format", FORMAT) != FORMAT:
            raise ScheduleError(
                f"format {document['format']!r} is not one that this release reads: the number {FORMAT}"
            )
        tables = document.get("kernel")
        if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise ScheduleError("there is no [[kernel]] table")
        expanded = (entry for number, table in enumerate(tables, 1) for entry in _entries(number, table))
        if len(entries := list(islice(expanded, MAX_ENTRIES + 1))) > MAX_ENTRIES:
            raise ScheduleError(f"its lists make more than the limit of {MAX_ENTRIES} schedules")
        return entries
    except RecursionError:
        raise ScheduleError(f"{path}: its lists or tables are nested too deeply") from None
    except OSError as error:
        raise ScheduleError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ScheduleError(f"{path}: not UTF-8 text") from None
    except (tomllib.TOMLDecodeError, ScheduleError) as error:
        raise ScheduleError(f"{path}: {error}") from None


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ScheduleError(f"it is longer than the limit of {MAX_FILE_BYTES // 1024} KiB")
    text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    for number, line in enumerate(text.split("\n"), 1):
        if len(line) > MAX_LINE_LENGTH:
            raise ScheduleError(f"line {number} is longer than the limit of {MAX_LINE_LENGTH} characters")
    return text


_read_stream = cache(_read_text)  # a pipe can be read only once, and a command may ask again for each dtype


def _check_keys(table: dict[str, Any], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            near = difflib.get_close_matches(key.lower(), known, n=1)
            hint = f"did you mean {near[0]!r}?" if near else f"the keys are {', '.join(known)}"
            raise ScheduleError(f"unknown key {key!r}; {hint}")


def _entries(number: int, table: dict[str, Any]) -> Iterator[Entry]:
    try:
        _check_keys(table, tuple(_READERS))
        if missing := [key for key in _REQUIRED if key not in table]:
            raise ScheduleError(f"the key {missing[0]!r} is missing")
        for values in product(*(_values(key, value) for key, value in table.items())):
            fields = dict(zip(table, values, strict=True))
            level = fields.pop("level")
            schedule = Schedule(fields.pop("encoding", NATIVE), **fields)
            check_schedule(Kernel(schedule))
            yield Entry(schedule, level)
    except ScheduleError as error:
        raise ScheduleError(f"kernel {number}: {error}") from None


def _values(key: str, value: Any) -> list[Any]:
    values = value if key in _MAY_BE_LISTS and isinstance(value, list) and value else [value]
    try:
        return list(dict.fromkeys(map(_READERS[key], values)))
    except SubcuberError as error:
        raise ScheduleError(f"{key}: {error}") from None
