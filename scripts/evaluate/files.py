"""A table's CSV file. It is written whole after each step, so an interrupted run loses one step at most."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from kernel_runner.records import rows_as_csv
from scripts.evaluate.step import Row, Step
from subcuber.files import write_atomically

SAME_RUN = ("device", "commit", "scale")


def read_rows(path: Path) -> list[Row]:
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        rows: list[Row] = list(csv.DictReader(file, restval=""))
    if not rows or not {"step", *SAME_RUN} <= rows[0].keys():
        raise click.ClickException(f"{path} is not a result of this evaluation: move it, or give another --output")
    return rows


class CsvFile:
    def __init__(self, path: Path, context: Mapping[str, Any]) -> None:
        self._path, self._context = path, context
        self._rows = read_rows(path)
        for key in SAME_RUN:
            if self._rows and self._rows[0][key] != context[key]:
                raise click.ClickException(
                    f"{path} is from {key} {self._rows[0][key]}, and this run from {context[key]}: "
                    "remove it, or give another --output"
                )

    def lacks(self, step: Step) -> bool:
        return all(row["step"] != step.name for row in self._rows)

    def add(self, step: Step, rows: Sequence[Row]) -> None:
        self._rows += ({"step": step.name, **row, **self._context} for row in rows)
        columns = dict.fromkeys(column for row in self._rows for column in row)
        write_atomically(self._path, rows_as_csv([columns | dict(row) for row in self._rows]))
