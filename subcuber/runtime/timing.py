"""Sustained timing.

Under load a GPU sits at its power limit, and a burst after idling runs faster than real work does. So
workloads take turns with no idle time between them, and each settles before it is timed. At the limit, an
H100's speed also swings by a fifth about once a second, so turns last a whole swing where the race can afford it.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

from cuda.bindings import driver

from subcuber.runtime.driver.device import ContextKey, Device, checked, context_key
from subcuber.spec import F32, DType

SWING_MS = 1000
GRAPH_BELOW_MS = 0.2  # below this, the host's launches would be timed and not the GPU
GRAPH_MS = 1.0  # one replay lasts about this long
MAX_GRAPH_CALLS = 50
ESTIMATE_MS = 2.0
CLOCK_RESOLUTION_MS = 1e-3

OnStream = Callable[[int], None]  # takes a stream


class Workload(NamedTuple):
    run: OnStream
    prepare: OnStream = lambda stream: None  # not timed; it precedes each of the workload's turns


class Effort(NamedTuple):
    """How long a race runs. In each round, every workload has one turn: it settles, and is then timed."""

    heat_ms: float = SWING_MS  # of load before the first round, to bring the GPU to its power limit
    settle_ms: float = 150  # the untimed start of a turn
    timed_ms: float = 150  # the shortest that the timed part of a turn may be
    budget_ms: float = 0  # shared among all the timed parts of a race, which it lengthens up to one swing each
    rounds: int = 3
    warmup: int = 1  # the fewest untimed calls in a turn
    iterations: int = 1  # the fewest timed calls in a turn


SUSTAINED = Effort(budget_ms=15 * SWING_MS)
SELECTION = Effort(heat_ms=200, settle_ms=20, timed_ms=30, rounds=2, warmup=0)  # enough to pick among variants


def sustained_for(dtype: DType, effort: Effort = SUSTAINED) -> Effort:
    """Native f32 kernels stay under the power limit, so their turns need no lengthening."""
    return effort._replace(budget_ms=0) if dtype is F32 else effort


class Timing(NamedTuple):
    rounds_ms: tuple[float, ...]  # each round's mean
    iterations: int  # timed calls in a round
    by_graph: bool

    @property
    def median_ms(self) -> float:
        return statistics.median(self.rounds_ms)

    @property
    def spread(self) -> float:
        return (max(self.rounds_ms) - min(self.rounds_ms)) / self.median_ms


class _Loop(NamedTuple):
    """A workload's call, or a graph of several."""

    enqueue: OnStream
    calls: int
    milliseconds: float

    def repeats(self, milliseconds: float, fewest_calls: int) -> int:
        return max(round(milliseconds / self.milliseconds), math.ceil(fewest_calls / self.calls))


class _Track:
    """A stream, and the events and graphs of one race."""

    def __init__(self, device: Device, cleanup: ExitStack) -> None:
        cleanup.enter_context(device.current())
        self.stream, self._cleanup = _stream(context_key()), cleanup

    def mark(self) -> Any:
        event = checked(driver.cuEventCreate(0))
        self._cleanup.callback(driver.cuEventDestroy, event)
        checked(driver.cuEventRecord(event, self.stream))
        return event

    def lap(self, enqueue: OnStream, count: int) -> tuple[Any, Any]:
        start = self.mark()
        for _ in range(count):
            enqueue(self.stream)
        return start, self.mark()

    def estimate(self, enqueue: OnStream) -> float:
        enqueue(self.stream)  # the first call loads code
        once = _elapsed(*self.lap(enqueue, 1))
        count = int(ESTIMATE_MS / once)
        return _elapsed(*self.lap(enqueue, count)) / count if count > 1 else once

    def loop(self, workload: Workload) -> _Loop:
        workload.prepare(self.stream)
        return _Loop(workload.run, 1, self.estimate(workload.run))

    def graph(self, workload: Workload, call_ms: float) -> _Loop:
        calls = min(math.ceil(GRAPH_MS / call_ms), MAX_GRAPH_CALLS)
        workload.prepare(self.stream)
        checked(driver.cuStreamBeginCapture(self.stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
        try:
            for _ in range(calls):
                workload.run(self.stream)
        finally:
            captured = driver.cuStreamEndCapture(self.stream)
        graph = checked(captured)
        self._cleanup.callback(driver.cuGraphDestroy, graph)
        executable = checked(driver.cuGraphInstantiate(graph, 0))
        self._cleanup.callback(driver.cuGraphExecDestroy, executable)

        def replay(stream: int) -> None:
            checked(driver.cuGraphLaunch(executable, stream))

        return _Loop(replay, calls, self.estimate(replay))


def race(device: Device, workloads: Sequence[Workload], effort: Effort = SUSTAINED) -> list[Timing]:
    """Times each workload, after the legacy stream's work. If any is short, all are timed by graph replay."""
    with ExitStack() as cleanup:
        track = _Track(device, cleanup)
        loops = [track.loop(workload) for workload in workloads]
        by_graph = min(loop.milliseconds for loop in loops) < GRAPH_BELOW_MS
        if by_graph:
            loops = [track.graph(each, loop.milliseconds) for each, loop in zip(workloads, loops, strict=True)]
        timed_ms = max(effort.timed_ms, min(effort.budget_ms / (effort.rounds * len(loops)), SWING_MS))
        counts = [loop.repeats(timed_ms, max(effort.iterations, 1)) for loop in loops]
        laps: list[list[tuple[Any, Any]]] = [[] for _ in loops]

        # Nothing below waits for the GPU until every round is enqueued.
        workloads[0].prepare(track.stream)
        track.lap(loops[0].enqueue, loops[0].repeats(effort.heat_ms, 0))
        for number in range(effort.rounds):
            # Going back and forth cancels a drift in temperature.
            for index in range(len(loops))[:: -1 if number % 2 else 1]:
                loop = loops[index]
                workloads[index].prepare(track.stream)
                track.lap(loop.enqueue, loop.repeats(effort.settle_ms, effort.warmup))
                laps[index].append(track.lap(loop.enqueue, counts[index]))
        totals = [count * loop.calls for count, loop in zip(counts, loops, strict=True)]
        return [
            Timing(tuple(_elapsed(*lap) / calls for lap in own), calls, by_graph)
            for own, calls in zip(laps, totals, strict=True)
        ]


def fastest(device: Device, workloads: Sequence[Workload]) -> int:
    """The index of the winner of a short race."""
    if len(workloads) == 1:
        return 0
    times = [timing.median_ms for timing in race(device, workloads, SELECTION)]
    return times.index(min(times))


def estimate_ms(device: Device, workload: Workload) -> float:
    """It times one burst, which is good for sizing a race, and not for quoting."""
    with ExitStack() as cleanup:
        return _Track(device, cleanup).loop(workload).milliseconds


def _elapsed(start: Any, end: Any) -> float:
    checked(driver.cuEventSynchronize(end))
    return max(checked(driver.cuEventElapsedTime(start, end)), CLOCK_RESOLUTION_MS)


@cache
def _stream(context: ContextKey) -> int:
    """Each context gets one stream. It is ordered with the legacy stream, which itself cannot be captured."""
    return int(checked(driver.cuStreamCreate(0)))
