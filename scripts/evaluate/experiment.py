"""What an experiment is: steps that measure, a figure, and claims. The last two see only its CSV file."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from subcuber.runtime.compiling.build import Build
from subcuber.runtime.driver.device import Device
from subcuber.spec import DType

Record = Mapping[str, str]  # as a CSV file gives it back
NOISE = 0.03  # what cards and runs differ by, as the manual says


class Scale(StrEnum):
    TINY = "tiny"  # only shows that everything runs
    QUICK = "quick"
    FULL = "full"


class Trial(NamedTuple):
    """The unit of resuming."""

    name: str
    run: Callable[[], list[dict[str, Any]]]
    builds: Sequence[Build] = ()  # compiled ahead, all at once
    libraries: Sequence[tuple[str, Callable[[], object]]] = ()  # other libraries' compiles, each with its name
    dtype: DType | None = None  # of its products, if it has any


class Claim(NamedTuple):
    text: str
    measured: float | None  # None if the rows lack what it is about
    at_least: float | None = None
    at_most: float | None = None

    @property
    def holds(self) -> bool | None:
        if self.measured is None:
            return None
        return self.measured >= self.at_least if self.at_least is not None else self.measured <= (self.at_most or 0)


def published(text: str, measured: float | None, figure: float) -> Claim:
    """The claim for a speed that the README or the manual gives."""
    return Claim(f"{text}, published as {figure:g}", measured, at_least=round(figure * (1 - NOISE), 3))


def never_slower(text: str, speedup: float | None) -> Claim:
    return Claim(f"{text}, over the baseline", speedup, at_least=1 - NOISE)


class Experiment(NamedTuple):
    name: str
    steps: Callable[[Scale, Any], Iterable[Trial]]  # takes the Device, or None where no GPU is needed
    draw: Callable[[Sequence[Record], Figure], None]
    claims: Callable[[Sequence[Record]], Iterable[Claim]]
    needs_gpu: bool = True

    def runs_on(self, device: Device | None) -> bool:
        return device is not None or not self.needs_gpu


def where(rows: Iterable[Record], **wanted: object) -> list[Record]:
    return [row for row in rows if all(row.get(key) == str(value) for key, value in wanted.items())]


def numbers(rows: Iterable[Record], column: str, **wanted: object) -> list[float]:
    """A skipped kernel has empty cells, and a column that no row has needed yet is not there."""
    return [float(row[column]) for row in where(rows, **wanted) if row.get(column)]


def largest(rows: Iterable[Record], column: str, **wanted: object) -> float | None:
    return max(numbers(rows, column, **wanted), default=None)


def distinct(rows: Iterable[Record], column: str) -> list[str]:
    return list(dict.fromkeys(row[column] for row in rows))
