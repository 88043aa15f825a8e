"""A cubin on a device, and launches of its functions."""

import ctypes
import struct
import threading
from functools import cache
from typing import Any

from cuda.bindings import driver

from subcuber.runtime.driver.device import Device, checked, entry_point, outside_capture

SHARED_LIMIT = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES

_LOADING = threading.Lock()
_SHARED_LIMITS: dict[tuple[Device, int], int] = {}  # by function: the most dynamic shared memory asked for so far


@cache
def _load(cubin: bytes) -> Any:
    """A CUlibrary, which the driver loads into each context that uses it. Never unloaded: a graph may need it."""
    return checked(driver.cuLibraryLoadData(cubin, [], [], 0, [], [], 0))


@cache
def load_function(device: Device, cubin: bytes, name: str, shared_bytes: int = 0) -> int:
    """The handle of a CUkernel, which can be launched in every context of the device."""
    with _LOADING, device.current(), outside_capture():
        kernel = checked(driver.cuLibraryGetKernel(_load(cubin), name.encode()))
        if shared_bytes > _SHARED_LIMITS.get((device, int(kernel)), 0):
            checked(driver.cuKernelSetAttribute(SHARED_LIMIT, shared_bytes, kernel, device.handle))
            _SHARED_LIMITS[device, int(kernel)] = shared_bytes
        checked(driver.cuKernelGetFunction(kernel))  # loads the code now, so that no launch fails for lack of memory
    return int(kernel)


@cache
def resident_ctas(device: Device, function: int, threads: int, shared_bytes: int = 0) -> int:
    """How many CTAs the whole device runs at once."""
    with device.current():
        loaded = checked(driver.cuKernelGetFunction(function))
        each = checked(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(loaded, threads, shared_bytes))
    return device.multiprocessors * max(each, 1)


class _Launch(threading.local):
    CONFIG = struct.Struct("7I2PI4x")  # CUlaunchConfig; setting its fields one by one takes longer than a launch

    def __init__(self) -> None:
        self._pdl = driver.CUlaunchAttribute()
        self._pdl.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        self._pdl.value.programmaticStreamSerializationAllowed = 1
        self._addresses = ctypes.create_string_buffer(self.CONFIG.size), self._pdl.getPtr()

    def __call__(
        self, function: int, ctas: int, threads: int, shared_bytes: int, stream: int, arguments: int, pdl: bool = False
    ) -> None:
        """`arguments` is the address of the arguments' addresses.

        With `pdl` the kernel may start before the one ahead of it ends, and must wait for it itself.
        """
        config, attribute = self._addresses
        self.CONFIG.pack_into(config, 0, ctas, 1, 1, threads, 1, 1, shared_bytes, stream, attribute, pdl)
        if status := entry_point(b"cuLaunchKernelEx", "PPPP")(config, function, arguments, None):
            checked((driver.CUresult(status),))


launch = _Launch()
