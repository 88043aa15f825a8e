"""Any other array that speaks DLPack. Its library's streams are unknown, so a call waits before and after."""

import ctypes
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver
from cuda.core import Buffer
from cuda.core.utils import StridedMemoryView

from subcuber.errors import DeviceMemoryError, OperandError, SubcuberError
from subcuber.runtime.arrays.base import ArrayInfo, Library, Shape, row_major_strides
from subcuber.runtime.driver.device import LEGACY_STREAM, checked, get_device
from subcuber.runtime.driver.memory import DeviceBuffer, fill_bytes, read_into
from subcuber.spec.problem import ALIGNMENT

# DLPack's numbers.
CPU, CUDA = 1, 2
NO_STREAM = -1


class _Export(NamedTuple):
    """A producer may export a copy of an array, whose memory lasts only as long as `view` holds its capsule."""

    source: Any
    view: Any
    address: int
    description: ArrayInfo

    @property
    def nbytes(self) -> int:
        return math.prod(self.description.shape) * self.description.dtype.itemsize


@contextmanager
def _producer_errors(array: Any, failure: str) -> Iterator[None]:
    """Another library may raise anything, and has no common type for lack of memory: JAX's varies by version."""
    try:
        yield
    except SubcuberError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in reason or "out of memory" in reason.lower():
            raise DeviceMemoryError(f"the library of a {type(array).__name__} ran out of memory: {reason}") from error
        raise OperandError(f"a {type(array).__name__} {failure}: {reason}") from error


class DlpackArrays(Library):
    refusals = (DeviceMemoryError,)

    def device_of(self, array: Any) -> int | None:
        with _producer_errors(array, "does not tell its device through DLPack"):
            kind, number = map(int, array.__dlpack_device__())
        if kind not in (CPU, CUDA):
            raise OperandError(f"a {type(array).__name__} is on DLPack device type {kind}: use CUDA or the CPU")
        return number if kind == CUDA else None

    def _exported(self, array: Any) -> _Export:
        if type(array) is _Export:
            return array
        ordinal = self.device_of(array)
        with _producer_errors(array, "does not share its memory through DLPack"):
            view = StridedMemoryView.from_dlpack(array, NO_STREAM if ordinal is None else LEGACY_STREAM)
            strides = view.strides or row_major_strides(view.shape)
            description = ArrayInfo(view.shape, strides, view.dtype, ordinal, view.ptr % ALIGNMENT)
        if not view.ptr and 0 not in view.shape:
            raise OperandError(f"a {type(array).__name__} exports elements that have no memory")
        if ordinal is not None:
            self.finish(LEGACY_STREAM, ordinal)
        return _Export(array, view, view.ptr, description)

    def read(self, array: Any) -> tuple[_Export, int, ArrayInfo]:
        export = self._exported(array)
        return export, export.address, export.description

    def transposed(self, array: _Export, conjugates: bool) -> _Export:
        return array._replace(description=array.description.transposed)

    def clear(self, array: _Export) -> None:
        """Only ever called on a new result, which is dense."""
        if (ordinal := array.description.device) is None:
            ctypes.memset(array.address, 0, array.nbytes)
        else:
            fill_bytes(get_device(ordinal), array.address, array.nbytes, 0)
            self.finish(LEGACY_STREAM, ordinal)

    def check_output(self, out: Any) -> None:
        raise OperandError(f"out must be a NumPy, PyTorch or CuPy array: a {type(out).__name__} may be immutable")

    def finish(self, stream: int, ordinal: int) -> None:
        with get_device(ordinal).current():
            checked(driver.cuStreamSynchronize(stream))


class ArrayApiArrays(DlpackArrays):
    """Arrays with a namespace, such as JAX's, which makes the result and the workspace."""

    def returned(self, result: _Export) -> Any:
        if not result.nbytes or self._exported(result.source).address == result.address:
            return result.source
        # The product was written into an exported copy, so that is what the library must take back.
        with _producer_errors(result.source, "exports copies, and its library cannot import one"):
            return result.source.__array_namespace__().from_dlpack(result.view)

    def empty(self, shape: Shape, like: _Export) -> tuple[_Export, int]:
        model = like.source
        with _producer_errors(model, "cannot be made by its namespace"):
            array = self._exported(model.__array_namespace__().empty(shape, dtype=model.dtype, device=model.device))
        return array, array.address

    def allocate(self, size: int, like: _Export) -> tuple[_Export, int]:
        with _producer_errors(like.source, "cannot be made by its namespace"):
            namespace = like.source.__array_namespace__()
            array = self._exported(namespace.empty((size,), dtype=namespace.uint8, device=like.source.device))
        return array, array.address

    def spare_bytes(self, like: _Export) -> int | None:
        """The standard has no such count, but JAX's devices do."""
        counts: dict[str, int] = getattr(like.source.device, "memory_stats", dict)() or {}
        return counts["bytes_limit"] - counts["bytes_in_use"] if counts.get("bytes_limit") else None

    def dense_copy(self, array: Any, shape: Shape) -> _Export:
        source = array.source if type(array) is _Export else array
        with _producer_errors(source, "cannot be copied by its namespace"):
            namespace = source.__array_namespace__()
            # The standard has no way to ask for an order in memory, except to go through one dimension.
            flat = namespace.reshape(namespace.broadcast_to(source, shape), (math.prod(shape),))
            return self._exported(namespace.reshape(namespace.asarray(flat, copy=True), shape))


class BareDlpackArrays(DlpackArrays):
    """Arrays with no way to make more of their kind. The result is another that speaks DLPack."""

    def returned(self, result: _Export) -> Any:
        if type(result.source) is not DeviceBuffer:
            return result.source
        buffer = Buffer.from_handle(result.address, result.nbytes, owner=result.source)
        return StridedMemoryView.from_buffer(buffer, result.description.shape, dtype=result.description.dtype)

    def empty(self, shape: Shape, like: _Export) -> tuple[_Export, int]:
        dtype, ordinal = like.description.dtype, like.description.device
        memory: Any
        if ordinal is None:
            memory = np.empty(shape, dtype)
            address = memory.ctypes.data
        else:
            memory, address = self.allocate(math.prod(shape) * dtype.itemsize, like)
        description = ArrayInfo(shape, row_major_strides(shape), dtype, ordinal, address % ALIGNMENT)
        return _Export(memory, None, address, description), address

    def allocate(self, size: int, like: _Export) -> tuple[DeviceBuffer, int]:
        memory = DeviceBuffer(get_device(like.description.device), size)
        return memory, memory.address

    def spare_bytes(self, like: _Export) -> int:
        return get_device(like.description.device).free_bytes()

    def dense_copy(self, array: Any, shape: Shape) -> _Export:
        """On a GPU, an array that is not dense already is rearranged on the host, which needs no kernel."""
        array, shape = self._exported(array), tuple(shape)
        copy, _ = self.empty(shape, array)
        if not copy.nbytes:
            return copy
        if (ordinal := array.description.device) is None:
            copy.source[...] = _on_host(array)
        elif array.description[:2] == copy.description[:2]:
            copy.source.copy_from(array.address)
            self.finish(LEGACY_STREAM, ordinal)
        else:
            copy.source.fill_with(np.ascontiguousarray(np.broadcast_to(_on_host(array), shape)))
            self.finish(LEGACY_STREAM, ordinal)
        return copy


def _on_host(array: _Export) -> np.ndarray:
    """A view of the array's own memory, or of a copy of all that lies between its elements on a GPU."""
    shape, strides, dtype, ordinal, *_ = array.description
    steps = [stride * dtype.itemsize for stride in strides]
    reaches = [(size - 1) * step for size, step in zip(shape, steps, strict=True)]
    before, size = -sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + dtype.itemsize
    if ordinal is None:
        memory = np.frombuffer((ctypes.c_byte * size).from_address(array.address - before), np.uint8)
    else:
        memory = np.empty(size, np.uint8)
        read_into(memory, get_device(ordinal), array.address - before)
    return np.ndarray(shape, dtype, memory, before, steps)


ARRAY_API, BARE_DLPACK = ArrayApiArrays(), BareDlpackArrays()
