"""The counts and times that library/stats.hpp keeps for `--report`."""

import os
import struct
from enum import IntEnum
from typing import NamedTuple

from subcuber.blas.wire import text_of

ROW = struct.Struct("=8xQq4q6Q8s8s136s")  # `StatsRow`
ROWS = 1 + 3 * 4096
NO_SHAPE = -(2**63)


class Outcome(IntEnum):
    PASSED_ON, TAKEN, FAILED = range(3)


class Totals(NamedTuple):
    """kernels/stopwatch.cuh describes these."""

    calls: int = 0
    time: int = 0
    own_time: int = 0
    cublas_time: int = 0
    work: int = 0
    classical_work: int = 0


class Count(NamedTuple):
    """One process's calls of one kind and shape."""

    calls: int
    outcome: Outcome
    shape: tuple[int, ...]  # m, n, k and the batch, as the caller gave them; empty once there are too many
    routine: str
    dtype: str
    reason: str
    timed: Totals = Totals()


class Stats:
    """A file in memory, which each process of the command maps."""

    def __init__(self) -> None:
        self.file = os.memfd_create("subcuber-report")
        os.ftruncate(self.file, ROWS * ROW.size)

    @property
    def peak_bytes(self) -> int:
        return int(ROW.unpack(os.pread(self.file, ROW.size, 0))[0])

    def counts(self) -> list[Count]:
        counts = []
        for calls, outcome, *fields, routine, dtype, reason in ROW.iter_unpack(
            os.pread(self.file, (ROWS - 1) * ROW.size, ROW.size)
        ):
            if calls:
                shape, texts = () if fields[0] == NO_SHAPE else tuple(fields[:4]), (routine, dtype, reason)
                counts.append(Count._make((calls, Outcome(outcome), shape, *map(text_of, texts), Totals(*fields[4:]))))
        return counts
