"""CuPy's arrays. CuPy allocates on the current device, so each method enters the array's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import cupy

from subcuber.plan.problem import ALIGNMENT
from subcuber.runtime.arrays.base import Description, Library, Shape


class _ExternalStream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class CupyArrays(Library):
    strides_are_bytes = True

    def describe(self, array: Any) -> tuple[int, Description]:
        data = array.data
        return data.ptr, Description(array.shape, array.strides, array.dtype, data.device_id, data.ptr % ALIGNMENT)

    def empty(self, shape: Shape, like: Any) -> tuple[Any, int]:
        with like.device:
            array = cupy.empty(shape, like.dtype)
        return array, array.data.ptr

    def allocate(self, size: int, like: Any) -> tuple[Any, int]:
        with like.device:
            memory = cupy.cuda.alloc(size)
        return memory, memory.ptr

    def dense_copy(self, array: Any, shape: Shape) -> Any:
        with array.device:
            return cupy.broadcast_to(array, shape).copy(order="C")

    def assign(self, target: Any, values: Any) -> None:
        with target.device:
            cupy.copyto(target, values)

    def current_stream(self, ordinal: int) -> int:
        return cupy.cuda.get_current_stream(ordinal).ptr

    @contextmanager
    def on_stream(self, stream: int, ordinal: int) -> Iterator[None]:
        with cupy.cuda.Device(ordinal), cupy.cuda.Stream.from_external(_ExternalStream(stream)):
            yield


CUPY = CupyArrays()
