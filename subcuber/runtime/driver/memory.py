"""Plain device allocations and copies, for callers that have no array library."""

import weakref
from typing import Self

import numpy as np
from cuda.bindings import driver

from subcuber.runtime.driver.device import LEGACY_STREAM, Device, checked

NAN_BYTE = 0xFF  # a NaN in every floating-point type


class DeviceBuffer:
    """Freed by `free`, at the end of a `with`, or when it is dropped. Fills and copies use the legacy stream."""

    def __init__(self, device: Device, size: int) -> None:
        self.device, self.size = device, size
        with device.current():
            self.address = int(checked(driver.cuMemAlloc(max(size, 1))))
        self.free = weakref.finalize(self, _free, device, self.address)

    @classmethod
    def holding(cls, device: Device, array: np.ndarray) -> Self:
        """A copy of the array's elements, in row-major order."""
        contiguous = np.ascontiguousarray(array)
        buffer = cls(device, contiguous.nbytes)
        buffer._write(contiguous, contiguous.nbytes)
        return buffer

    def read(self, dtype: np.dtype | type, shape: int | tuple[int, ...]) -> np.ndarray:
        """The buffer's start as a row-major array, once the legacy stream's work is done."""
        array = np.empty(shape, dtype)
        assert array.nbytes <= self.size
        read_into(array, self.device, self.address)
        return array

    def copy_from(self, address: int) -> None:
        """Fills the buffer from other memory of its device."""
        with self.device.current():
            checked(driver.cuMemcpyDtoDAsync(self.address, address, self.size, LEGACY_STREAM))

    def fill_with(self, pattern: np.ndarray) -> None:
        """Repeats a contiguous array through the buffer."""
        filled = min(pattern.nbytes, self.size)
        self._write(pattern, filled)
        with self.device.current():
            while more := min(filled, self.size - filled):
                checked(driver.cuMemcpyDtoDAsync(self.address + filled, self.address, more, LEGACY_STREAM))
                filled += more

    def fill_with_nan(self) -> None:
        fill_bytes(self.device, self.address, max(self.size, 1), NAN_BYTE)

    def _write(self, array: np.ndarray, size: int) -> None:
        with self.device.current():
            checked(driver.cuMemcpyHtoDAsync(self.address, array.ctypes.data, size, LEGACY_STREAM))
            checked(driver.cuStreamSynchronize(LEGACY_STREAM))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()


def read_into(array: np.ndarray, device: Device, address: int) -> None:
    """Fills a contiguous host array from the device, after the legacy stream's work."""
    with device.current():
        checked(driver.cuMemcpyDtoHAsync(array.ctypes.data, address, array.nbytes, LEGACY_STREAM))
        checked(driver.cuStreamSynchronize(LEGACY_STREAM))


def fill_bytes(device: Device, address: int, size: int, value: int) -> None:
    """The fill runs on the legacy stream."""
    with device.current():
        checked(driver.cuMemsetD8Async(address, value, size, LEGACY_STREAM))


def _free(device: Device, address: int) -> None:
    """Unchecked: after a kernel's fault every call fails, and the fault is the error to report."""
    driver.cuCtxPushCurrent(device.context)
    driver.cuMemFree(address)
    driver.cuCtxPopCurrent()
