"""What a call needs from an array library."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from subcuber.errors import OperandError
from subcuber.runtime.driver.device import LEGACY_STREAM, Device
from subcuber.spec import DType, Problem
from subcuber.spec.dtypes import DTYPES

Shape = tuple[int, ...]
NUMPY_DTYPES = {dtype.numpy: dtype for dtype in DTYPES}


def row_major_strides(shape: Shape) -> tuple[int, ...]:
    """The strides count elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def refuse_own_arithmetic(kind: type, *plain_kinds: type) -> None:
    """A subclass for finite fields or for units means another product by `@` than that of the numbers in its memory."""
    for hook in ("__array_ufunc__", "__matmul__", "__rmatmul__"):
        if all(getattr(kind, hook, None) is not getattr(plain, hook, None) for plain in plain_kinds):
            raise OperandError(
                f"a {kind.__name__} has arithmetic of its own, which the product would ignore: pass a plain array, "
                "with modulus= for a prime field"
            )


class ArrayInfo(NamedTuple):
    """All of an array but its address, in its library's own terms, so that it is quick to make and to hash."""

    shape: Shape
    strides: tuple[int, ...]
    dtype: Any
    device: Any
    misalignment: int  # the address modulo ALIGNMENT
    is_conjugated: bool = False  # a view whose values are the conjugates of those in memory

    @property
    def transposed(self) -> "ArrayInfo":
        shape, strides = ((*each[:-2], each[-1], each[-2]) for each in self[:2])
        return self._replace(shape=shape, strides=strides)


class Library(ABC):
    """Each method that takes an array, but for `read`, `device_of` and `dense_copy`, takes one that `read` gave.

    `like` is an array whose dtype and device a new one takes. Memory and copies are ordered by the current stream.
    """

    dtypes: dict[Any, DType] = NUMPY_DTYPES
    strides_are_bytes = False
    refusals: tuple[type[Exception], ...] = (MemoryError,)  # what `allocate` raises when memory is full

    @abstractmethod
    def read(self, array: Any) -> tuple[Any, int, ArrayInfo]:
        """An array whose memory holds this one's values while it is kept, its first element's address, and the rest.

        It is usually the same array. Raises OperandError if there are no such values.
        """

    def returned(self, result: Any) -> Any:
        """What the caller gets for an array that `empty` made."""
        return result

    def address(self, array: Any) -> int:
        return self.read(array)[1]

    @abstractmethod
    def device_of(self, array: Any) -> Any:
        """The array's device, as its ArrayInfo would have it."""

    def ordinal(self, device: Any) -> int | None:
        """The number of an ArrayInfo's GPU, or None for the host."""
        return device

    @abstractmethod
    def empty(self, shape: Shape, like: Any) -> tuple[Any, int]:
        """A new aligned array in row-major order, and its address."""

    @abstractmethod
    def allocate(self, size: int, like: Any) -> tuple[Any, int]:
        """An owner of `size` bytes, and their address. On a GPU, that is a multiple of 256."""

    def wants_determinism(self) -> bool:
        """Whether the program has asked for equal bits even at the price of an error."""
        return False

    def spare_bytes(self, like: Any) -> int | None:
        """The most that `allocate` could give now, if the library can tell without waiting for the GPU."""
        return None

    @abstractmethod
    def dense_copy(self, array: Any, shape: Shape) -> Any:
        """A new array in row-major order: `array`, broadcast to `shape`."""

    def transposed(self, array: Any, conjugates: bool) -> Any:
        """A view with the last two axes swapped. Only a library that has conjugated views is asked for one."""
        return array.swapaxes(-1, -2)

    def product(self, a: Any, b: Any, out: Any, tf32: bool) -> Any:
        """Returns the library's own product in row-major order: in `out`, which overlaps neither, or in a new array.

        Returns None if it has none that is as fast as cuBLAS's and rounds as much as is asked for.
        """
        return None

    def add_product(self, problem: Problem, a: Any, b: Any, out: Any, alpha: complex, beta: complex) -> bool:
        """out = alpha a b + beta out, by the library's own product at full precision. False if it has none."""
        return False

    def assign(self, target: Any, values: Any) -> None:
        target[...] = values

    def clear(self, array: Any) -> None:
        """Sets every element to zero, whatever it was."""
        array[...] = 0

    def scale(self, array: Any, factor: complex) -> None:
        """Multiplies in place as a kernel would: in f32 or f64, with one rounding to the array's dtype."""
        array *= factor

    def check_output(self, out: Any) -> None:  # noqa: B027 (most arrays can always be written)
        """Raises OperandError unless `out` may be written. It changes nothing."""

    def mark_written(self, out: Any) -> None:  # noqa: B027 (most libraries keep no account of writes)
        """Called once a product has been enqueued into the caller's `out`."""

    def current_stream(self, ordinal: int) -> int:
        """Returns a handle, in which 0 stands for the legacy stream."""
        return 0

    def on_stream(self, stream: int, ordinal: int) -> AbstractContextManager[Any]:
        """Makes `stream` the current one for a while."""
        return nullcontext()

    def entering(self, stream: int, array: Any) -> AbstractContextManager[Any]:
        """Copies and allocations must be ordered by the stream that the kernels run on."""
        if (ordinal := self.ordinal(self.device_of(array))) is None:
            raise OperandError("a stream was given, but the arrays are on the host")
        return self.on_stream(stream, ordinal)

    def enqueue(self, device: Device, stream: int | None, launch: Callable[[int], None]) -> None:
        """Calls `launch` in the context of `stream`, or of the current stream, with that stream's handle."""
        stream = (self.current_stream(device.ordinal) if stream is None else stream) or LEGACY_STREAM
        with device.current(stream):
            launch(stream)
            self.finish(stream, device.ordinal)

    def finish(self, stream: int, ordinal: int) -> None:  # noqa: B027 (most libraries order their work by stream)
        """Called after the launches, while the operands and the workspace are still held."""
