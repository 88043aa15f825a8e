"""CuPy's arrays. CuPy allocates on the current device, so each method enters the array's own."""

import os
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import cupy
from cuda.bindings import driver

from subcuber.runtime.arrays.base import ArrayInfo, Library, Shape, refuse_own_arithmetic
from subcuber.runtime.driver.device import Device, checked, get_device, is_tf32_forced
from subcuber.spec import F64, Problem
from subcuber.spec.problem import ALIGNMENT


def _entered(ordinal: int) -> AbstractContextManager[Any]:
    """Entering even the current device would put its primary context in place of the caller's."""
    return nullcontext() if cupy.cuda.runtime.getDevice() == ordinal else cupy.cuda.Device(ordinal)


class _ExternalStream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class _GraphMemory:
    """Owned by the graph being captured. CuPy's pool would lend the memory out again, and a replay overwrite it."""

    def __init__(self, size: int, stream: int, device: Device) -> None:
        with device.current():
            self.ptr = int(checked(driver.cuMemAllocAsync(size, stream)))
        weakref.finalize(self, self._free, self.ptr, stream, device)

    @staticmethod
    def _free(address: int, stream: int, device: Device) -> None:
        with device.current():
            driver.cuMemFreeAsync(address, stream)


class CupyArrays(Library):
    strides_are_bytes = True

    def read(self, array: Any) -> tuple[Any, int, ArrayInfo]:
        if type(array) is not cupy.ndarray:
            refuse_own_arithmetic(type(array), cupy.ndarray)
        data = array.data
        facts = array.shape, array.strides, array.dtype, data.device_id, data.ptr % ALIGNMENT, False
        return array, data.ptr, tuple.__new__(ArrayInfo, facts)

    def address(self, array: Any) -> int:
        return array.data.ptr

    def device_of(self, array: Any) -> int:
        return array.data.device_id

    def empty(self, shape: Shape, like: Any) -> tuple[Any, int]:
        with _entered(like.data.device_id):
            array = cupy.empty(shape, like.dtype)
        return array, array.data.ptr

    def allocate(self, size: int, like: Any) -> tuple[Any, int]:
        with _entered(like.data.device_id):
            stream = cupy.cuda.get_current_stream()
            if stream.is_capturing():
                memory = _GraphMemory(size, stream.ptr, get_device(like.data.device_id))
            else:
                memory = cupy.cuda.alloc(size)
        return memory, memory.ptr

    def spare_bytes(self, like: Any) -> int | None:
        pool = getattr(cupy.cuda.get_allocator(), "__self__", None)
        if not isinstance(pool, cupy.cuda.MemoryPool):
            return None
        with _entered(like.data.device_id):
            spare, limit = pool.free_bytes() + get_device(like.data.device_id).free_bytes(), pool.get_limit()
            return min(spare, limit - pool.used_bytes()) if limit else spare

    def dense_copy(self, array: Any, shape: Shape) -> Any:
        with _entered(array.data.device_id):
            return (array if array.shape == shape else cupy.broadcast_to(array, shape)).copy(order="C")

    def add_product(self, problem: Problem, a: Any, b: Any, out: Any, alpha: complex, beta: complex) -> bool:
        wide = problem.dtype.accumulator.numpy
        if problem.dtype.real is not F64 and (is_tf32_forced() or os.environ.get("CUPY_TF32", "0") != "0"):
            return False
        with _entered(out.data.device_id):
            total = alpha * cupy.matmul(a.astype(wide, copy=False), b.astype(wide, copy=False))
            out[...] = total + beta * out.astype(wide, copy=False) if beta else total
        return True

    def assign(self, target: Any, values: Any) -> None:
        with _entered(target.data.device_id):
            cupy.copyto(target, values)

    def clear(self, array: Any) -> None:
        with _entered(array.data.device_id):
            (array if array.dtype.kind == "c" else array.view(f"u{array.itemsize}")).fill(0)

    def scale(self, array: Any, factor: complex) -> None:
        wide = self.dtypes[array.dtype].accumulator.numpy
        with _entered(array.data.device_id):
            cupy.multiply(array, wide.type(factor), out=array, dtype=wide, casting="unsafe")

    def current_stream(self, ordinal: int) -> int:
        return cupy.cuda.get_current_stream(ordinal).ptr

    @contextmanager
    def on_stream(self, stream: int, ordinal: int) -> Iterator[None]:
        with _entered(ordinal), cupy.cuda.Stream.from_external(_ExternalStream(stream)):
            yield


CUPY = CupyArrays()
