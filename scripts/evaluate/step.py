"""A step of the evaluation, which measures a few rows of one table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from subcuber.runtime.compiling.build import Build
from subcuber.runtime.driver.device import Device
from subcuber.spec import DType

# A row has a `label` and its figures. Beside a figure, `least_` or `most_` and its name is a limit that it must keep.
Row = Mapping[str, Any]


class Setting(NamedTuple):
    device: Device | None  # with none, calls run on the interpreter, and nothing is timed
    is_quick: bool = False
    is_tiny: bool = False

    def side(self, length: int) -> int:
        return max(length // 64, min(length, 16)) if self.is_tiny else length

    @property
    def is_timed(self) -> bool:
        """A tiny product's speed says nothing."""
        return self.device is not None and not self.is_tiny


class Step(NamedTuple):
    """The unit of resuming."""

    name: str
    run: Callable[[], list[Row]]
    builds: Sequence[Build] = ()  # compiled ahead, all at once
    dtype: DType | None = None  # of its products, if they have only one
    repeats: bool = False  # a speed that misses its limit is then measured three times more, and their median counts
