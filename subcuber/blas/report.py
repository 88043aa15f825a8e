"""What `--report` prints. Its reader is a scientist, so it has no word of the compiler's."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from subcuber.blas.stats import Count, Outcome

SHAPES_SHOWN = 3  # of each kind of call
HEADINGS = {Outcome.TAKEN: "by SubCuber", Outcome.FAILED: "failed: {}", Outcome.PASSED_ON: "left to cuBLAS: {}"}
NO_CALLS = (
    "no call of cuBLAS's matrix products was seen. The command may have made none. Or else it links cuBLAS statically, "
    "or starts its workers without LD_PRELOAD."
)
LEGEND = (
    "Saved: an estimate of cuBLAS's time, less the measured one. "
    "Classical: the share of a result that needed ordinary arithmetic to stay accurate."
)


class Summary(NamedTuple):
    """None stands for what was not measured."""

    calls: int
    milliseconds: float | None
    saved_milliseconds: float | None
    classical_share: float | None

    def __str__(self) -> str:
        forms = ((self.milliseconds, ",.1f"), (self.saved_milliseconds, ",.1f"), (self.classical_share, ".0%"))
        cells = ["-" if value is None else format(value, form) for value, form in forms]
        return _row(*cells, f"{self.calls:,}")


def summary_of(counts: Sequence[Count]) -> Summary:
    """Calls that were not timed are taken to last as long as those that were. A graph's replays are timed only."""
    timed = [(count.timed, max(count.calls / count.timed.calls, 1)) for count in counts if count.timed.calls]
    saved = [each.cublas_time - each.own_time for each, _ in timed if each.cublas_time]
    work = sum(each.work for each, _ in timed)
    return Summary(
        sum(max(count.calls, count.timed.calls) for count in counts),
        sum(each.time * scale for each, scale in timed) / 1e6 if timed else None,
        sum(saved) / 1e6 if saved else None,
        sum(each.classical_work for each, _ in timed) / work if work else None,
    )


def report_lines(counts: Sequence[Count], run_seconds: float, compile_seconds: float, peak_bytes: int) -> Iterator[str]:
    if not counts:
        yield f"subcuber run: {NO_CALLS}"
        return
    has_taken = any(count.outcome is Outcome.TAKEN for count in counts)
    yield f"subcuber run: {_gain(summary_of(counts), has_taken)}, in a run of {1e3 * run_seconds:,.0f} ms"
    if compile_seconds:
        yield f"Compiling took {1e3 * compile_seconds:,.0f} ms, which later runs are spared."
    if peak_bytes:
        yield f"Up to {peak_bytes / 1e6:,.0f} MB of extra GPU memory were held."
    yield _row("GPU ms", "saved ms", "classical", "calls")
    for kind in _grouped(counts, lambda count: (count.routine, count.dtype, count.outcome, count.reason)):
        _, outcome, _, routine, dtype, reason, _ = kind[0]
        yield f"{summary_of(kind)}  {f'{routine} {dtype}'.strip()}, {HEADINGS[outcome].format(reason)}"
        for same in _grouped((count for count in kind if count.shape), lambda count: count.shape)[:SHAPES_SHOWN]:
            m, n, k, batch = same[0].shape
            yield f"{summary_of(same)}    m={m} n={n} k={k}" + f" batch={batch}" * (batch != 1)
    if has_taken:
        yield LEGEND


def _gain(whole: Summary, has_taken: bool) -> str:
    if whole.saved_milliseconds is None:
        return "the time saved is not known for this GPU" if has_taken else "saved nothing, since cuBLAS ran every call"
    saved = whole.saved_milliseconds
    return f"{'lost' if saved < 0 else 'saved'} about {abs(saved):,.0f} ms of GPU time"


def _grouped(counts: Iterable[Count], key: Callable[[Count], Hashable]) -> list[list[Count]]:
    """The longest come first, and among those that were not timed, the largest."""
    groups: dict[Hashable, list[Count]] = defaultdict(list)
    for count in sorted(counts, key=lambda each: (-each.calls * abs(math.prod(each.shape)), each)):
        groups[key(count)].append(count)
    return sorted(groups.values(), key=lambda group: -(summary_of(group).milliseconds or 0))


def _row(*cells: str) -> str:
    return "".join(cell.rjust(11) for cell in cells)
