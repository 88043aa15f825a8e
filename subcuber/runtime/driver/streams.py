"""The extra streams and the events with which a call runs some of its launches side by side.

Each thread has its own in each context, so that one thread's graph capture never takes in another's work. When
a thread ends, the next new thread takes them over.
"""

import threading
from collections import defaultdict
from typing import Any, NamedTuple

from cuda.bindings import driver

from subcuber.runtime.driver.device import ContextKey, checked, context_key, outside_capture


class _StreamPool(NamedTuple):
    streams: dict[int, int]
    events: dict[int, Any]


class _Loans(dict[ContextKey, _StreamPool]):
    """The pools of one thread. Python drops this when the thread ends, where no driver call would be safe."""

    def __init__(self, idle: defaultdict[ContextKey, list[_StreamPool]]) -> None:
        self._idle = idle

    def __missing__(self, context: ContextKey) -> _StreamPool:
        idle = self._idle[context]
        with _LENDING:
            # A stream that joined a capture stays in it until the capture ends, which may be after its thread has.
            free = next((index for index, pool in enumerate(idle) if not _is_captured(pool)), None)
            self[context] = _StreamPool({}, {}) if free is None else idle.pop(free)
        return self[context]

    def __del__(self) -> None:
        for context, pool in self.items():
            self._idle[context].append(pool)


class _ThisThread(threading.local):
    def __init__(self, idle: defaultdict[ContextKey, list[_StreamPool]]) -> None:
        self.pools = _Loans(idle)


_LENDING = threading.Lock()
_THREAD = _ThisThread(defaultdict(list))


def side_stream(number: int) -> int:
    """This thread's stream of that number in the current context. Only events order it with any other stream."""
    streams = _THREAD.pools[context_key()].streams
    if number not in streams:
        with outside_capture():
            streams[number] = int(checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)))
    return streams[number]


def event(number: int) -> Any:
    """This thread's event of that number in the current context. It takes no time stamps."""
    events = _THREAD.pools[context_key()].events
    if number not in events:
        with outside_capture():
            events[number] = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
    return events[number]


def is_capturing(stream: int) -> bool:
    return checked(driver.cuStreamIsCapturing(stream)) != driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE


def _is_captured(pool: _StreamPool) -> bool:
    return any(map(is_capturing, pool.streams.values()))
