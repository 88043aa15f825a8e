"""NumPy's arrays."""

from typing import Any

import numpy as np

from subcuber.errors import OperandError
from subcuber.runtime.arrays.base import ArrayInfo, Library, Shape, refuse_own_arithmetic
from subcuber.spec.problem import ALIGNMENT


class NumpyArrays(Library):
    strides_are_bytes = True

    def read(self, array: np.ndarray) -> tuple[np.ndarray, int, ArrayInfo]:
        if type(array) is not np.ndarray:
            if np.ma.is_masked(array):
                raise OperandError("a masked array's hidden values would enter the product: pass its .filled(0)")
            refuse_own_arithmetic(type(array), np.ndarray, np.ma.MaskedArray)
        address = array.ctypes.data
        return array, address, ArrayInfo(array.shape, array.strides, array.dtype, None, address % ALIGNMENT)

    def device_of(self, array: np.ndarray) -> None:
        return None

    def empty(self, shape: Shape, like: np.ndarray) -> tuple[np.ndarray, int]:
        array = np.empty(shape, like.dtype)
        return array, array.ctypes.data

    def allocate(self, size: int, like: Any) -> tuple[np.ndarray, int]:
        array = np.empty(size, np.uint8)
        return array, array.ctypes.data

    def dense_copy(self, array: np.ndarray, shape: Shape) -> np.ndarray:
        return np.broadcast_to(self.read(array)[0], shape).copy()

    def scale(self, array: np.ndarray, factor: complex) -> None:
        wide = self.dtypes[array.dtype].accumulator.numpy
        with np.errstate(over="ignore", invalid="ignore"):
            array[...] = np.multiply(array.astype(wide, copy=False), wide.type(factor)).astype(array.dtype)

    def check_output(self, out: np.ndarray) -> None:
        if not out.flags.writeable:
            raise OperandError("out is read-only")


NUMPY = NumpyArrays()
