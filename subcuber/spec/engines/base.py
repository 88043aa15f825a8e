"""What the planner, the code generator and the runtime need to know about an engine."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from subcuber.errors import ScheduleError
from subcuber.spec.gpus import gpu_named
from subcuber.spec.problem import Layout, Side
from subcuber.spec.schedule import Schedule, Tile


class Box(NamedTuple):
    """What one TMA instruction moves: `lines` runs of `length` contiguous elements."""

    length: int
    lines: int
    swizzled: bool


class Engine(ABC):
    """A main loop, at one schedule's tile."""

    name: str
    threads = 0  # in a CTA of the kernel that runs programs
    ctas_per_multiprocessor = 1
    job_ctas = 0  # extra CTAs for the jobs beside a launch's programs; with none, every CTA spares warps
    reads_in_place = reads_packs = True
    splits: tuple[int, ...] = (2, 3, 4)  # into how many parts "auto" may cut k, to keep more CTAs busy
    uses_tma = False
    skips_padding = False  # whether it leaves out a tile's products that only padding needs
    tallest_band: int | None = None  # in clusters: a limit on the rows of tiles that are visited together
    longest_sum = 2**31  # the most k in one block product

    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self.tile, self.precision = schedule, schedule.tile, schedule.precision

    @abstractmethod
    def operand_layout(self, side: Side, layout: Layout) -> Layout:
        """The layout in which it reads operands from A or B, which has `layout`. Jobs store sums in it."""

    def box(self, side: Side) -> Box | None:
        """For A, B or C; None where it does not go through TMA."""
        return None

    @property
    def item(self) -> Tile:
        """The part of a block that one CTA runs a program for."""
        return self.tile

    @property
    def granule(self) -> Tile:
        """Block extents are multiples of this."""
        m, n, k = self.item._replace(m=self.item.m * self.schedule.cluster)
        side = math.lcm(m, n)
        return Tile(side, side, k) if self.schedule.skips_upper else Tile(m, n, k)

    @property
    def shared_bytes(self) -> int:
        return 0

    @property
    def register_slots(self) -> int:
        """How many tiles of partial sums fit in registers, beside the accumulator."""
        return 0

    def check(self) -> None:
        """Raises ScheduleError if the engine cannot run this schedule."""
        limit = gpu_named(self.schedule.gpu).shared_bytes
        self.require(
            self.shared_bytes <= limit,
            f"with {self.schedule.stages} stages needs {self.shared_bytes} bytes of shared memory, and "
            f"{self.schedule.gpu} has {limit}",
        )

    def require(self, condition: bool, complaint: str) -> None:
        if not condition:
            raise ScheduleError(f"tile {'x'.join(map(str, self.tile))} in {self.schedule.dtype} {complaint}")
