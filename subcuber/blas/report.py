"""What `--report` prints, from the counts that library/stats.hpp keeps."""

import math
import os
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from subcuber.blas.wire import text_of

ROW = struct.Struct("=8xQq4q32s8s160s")  # `TallyRow`
ROWS = 3 * 4096
NO_SHAPE = -(2**63)
PASSED_ON, TAKEN, FAILED = range(3)
HEADINGS = {TAKEN: "taken by {}", FAILED: "failed: {}", PASSED_ON: "passed on: {}"}
SHAPES_SHOWN = 8  # under each heading
NO_CALLS = (
    "no call of cuBLAS's matrix products was seen. The command may have made none. Or else it links cuBLAS statically, "
    "looks its functions up itself with dlsym, as JAX does, or starts its workers without LD_PRELOAD."
)


class Count(NamedTuple):
    calls: int
    kind: int
    shape: tuple[int, ...]  # m, n, k and the batch, as the caller gave them; empty once there are too many
    routine: str
    dtype: str
    text: str  # the kernel's name, or the reason


class Stats:
    """A file in memory, which each process of the command maps."""

    def __init__(self) -> None:
        self.file = os.memfd_create("subcuber-report")
        os.ftruncate(self.file, ROWS * ROW.size)

    def counts(self) -> list[Count]:
        rows = ROW.iter_unpack(os.pread(self.file, ROWS * ROW.size, 0))
        return [
            Count(calls, kind, () if m == NO_SHAPE else (m, n, k, batch), *map(text_of, texts))
            for calls, kind, m, n, k, batch, *texts in rows
            if calls
        ]


def report_lines(counts: Iterable[Count]) -> Iterator[str]:
    """What was taken comes first, and then whatever holds the most arithmetic."""
    groups: dict[tuple[int, str], list[Count]] = defaultdict(list)
    for count in sorted(counts, key=lambda each: (each.kind == PASSED_ON, -_multiplications(each), each)):
        groups[count.kind, count.text].append(count)
    if not groups:
        yield f"subcuber run: {NO_CALLS}"
        return
    every = [count for group in groups.values() for count in group]
    taken = [count for count in every if count.kind == TAKEN]
    share = sum(map(_multiplications, taken)) / max(sum(map(_multiplications, every)), 1)
    yield f"subcuber run: took {_calls(taken)} of {_calls(every)} calls, with {share:.0%} of their arithmetic"
    for (kind, text), group in groups.items():
        yield HEADINGS[kind].format(text)
        shown = [count for count in group if count.shape][:SHAPES_SHOWN]
        for count in shown:
            m, n, k, batch = count.shape
            shape = f"m={m} n={n} k={k}" + (f" batch={batch}" if batch != 1 else "")
            yield f"{count.calls:>10}  " + " ".join(filter(None, (count.routine, count.dtype, shape)))
        if rest := _calls(group) - _calls(shown):
            yield f"{rest:>10}  of other shapes"


def _calls(counts: Iterable[Count]) -> int:
    return sum(count.calls for count in counts)


def _multiplications(count: Count) -> int:
    return count.calls * math.prod(max(side, 0) for side in count.shape or (0,))
