"""The limits that a row's figures must keep: its own, and those that follow from the published run."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from scripts.evaluate.files import read_rows
from scripts.evaluate.step import Row

PUBLISHED = Path(__file__).parents[2] / "docs" / "results"
FIGURES = {
    "speedup": "speed-up",
    "seconds": "seconds",
    "rel_error": "error",
    "share_of_element_bound": "share of an element's bound",
    "distance": "distance from the result alone",
}
ERROR_GROWTH = 2  # another card may choose another kernel
LEAST_ERROR = 1e-15  # a sum of a few terms may be exact in one run, and not in the next


class Claim(NamedTuple):
    column: str
    measured: float | None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def has_limit(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    @property
    def holds(self) -> bool | None:
        """A NaN fails."""
        if self.measured is None or not self.has_limit:
            return None
        return self.measured >= self.at_least if self.at_least is not None else self.measured <= (self.at_most or 0)


def number(row: Row, column: str) -> float | None:
    return None if row.get(column) in (None, "") else float(row[column])


def published_rows(table: str) -> list[Row]:
    return read_rows(PUBLISHED / f"{table}.csv")


def claims(row: Row, published: Sequence[Row]) -> Iterator[Claim]:
    """No run is judged by its own figures, nor a speed by another card's."""
    alike = (each for each in published if all(each[key] == row.get(key) for key in ("step", "label")))
    earlier = next((each for each in alike if each["run"] != row.get("run") and row["scale"] != "tiny"), {})
    for column in FIGURES:
        measured, least, most = (number(row, f"{prefix}{column}") for prefix in ("", "least_", "most_"))
        if (figure := number(earlier, column)) is not None:
            if column == "speedup" and earlier["device"] == row["device"] and (slack := number(earlier, "tolerance")):
                least = max(least or 0, figure * (1 - slack))
            elif column == "rel_error":
                most = max(ERROR_GROWTH * figure, number(row, "cublas_error") or 0, LEAST_ERROR)
        if (claim := Claim(column, measured, least, most)).has_limit or measured is not None:
            yield claim
