"""The GPUs of this machine, and which of their contexts a call runs in."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from cuda.bindings import driver

from subcuber.choice.calibrations import card_profile
from subcuber.errors import DeviceError, DeviceMemoryError, NoDeviceError
from subcuber.spec.gpus import gpu_with_capability, memory_rate, target_for

# Stream 0 means either of these two, depending on how a library was built and on an environment variable of the
# driver's bindings. So it is never passed on: `stream or LEGACY_STREAM` says what PyTorch and CuPy mean by it.
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2

RESERVE_BYTES = 256 * 2**20  # left to cuBLAS, graphs and the kernels' code
ContextKey = tuple[int, int]
_STAY = nullcontext()
_getenv = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))  # quicker than os.environ
FIRST_VERSION = 12000  # of the driver's interface


def checked(result: tuple[Any, ...]) -> Any:
    """The value of a driver call, whose status comes first."""
    if status := result[0]:
        error = DeviceMemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else DeviceError
        raise error(f"the CUDA driver reports {status.name}")
    return result[-1]


@cache
def entry_point(name: bytes, parameters: str) -> Callable[..., int]:
    """A driver function for the warm path, since the bindings' wrappers take about as long as the calls.

    `parameters` has a P for each pointer and an i for each int.
    """
    status, address, _ = driver.cuGetProcAddress(name, FIRST_VERSION, 0)
    types = ({"P": ctypes.c_void_p, "i": ctypes.c_int}[letter] for letter in parameters)
    return ctypes.CFUNCTYPE(ctypes.c_int, *types)(checked((status, address)))


def is_tf32_forced() -> bool:
    """Whether the environment makes NVIDIA's libraries turn plain f32 into TF32."""
    return _getenv(b"NVIDIA_TF32_OVERRIDE") not in (None, b"0")


def device_name(ordinal: int) -> str:
    """It makes no context."""
    return checked(driver.cuDeviceGetName(256, int(checked(driver.cuDeviceGet(ordinal))))).split(b"\0")[0].decode()


class Device:
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.handle = int(checked(driver.cuDeviceGet(ordinal)))
        self.name = device_name(ordinal)
        self.capability = 10 * self._attribute("COMPUTE_CAPABILITY_MAJOR") + self._attribute("COMPUTE_CAPABILITY_MINOR")
        self.multiprocessors = self._attribute("MULTIPROCESSOR_COUNT")
        self.shared_bytes = self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.gpu = gpu_with_capability(self.capability)
        rate = memory_rate(self._attribute("MEMORY_CLOCK_RATE"), self._attribute("GLOBAL_MEMORY_BUS_WIDTH"))
        f64_ratio = self._attribute("SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO")
        self.profile = card_profile(self.name, self.gpu, self.multiprocessors, rate, f64_ratio)
        self.target = target_for(self.capability)
        self.context = checked(driver.cuDevicePrimaryCtxRetain(self.handle))

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return checked(driver.cuDeviceGetAttribute(attribute, self.handle))

    def current(self, stream: int = LEGACY_STREAM) -> AbstractContextManager[None]:
        """Makes this device current for a `with` block. Afterwards, the thread's context is what it was.

        The block runs in the context that `stream` was created in. A default stream belongs to the thread's
        current context, which is kept if it is one of this device's (a green context, say). Otherwise the
        device's primary context is used.
        """
        is_current = _is_current(self)
        if stream > PER_THREAD_STREAM:
            status, owner = driver.cuStreamGetCtx(stream)  # early drivers refuse this for a green context's stream
            if not status and not (is_current and int(owner) == int(driver.cuCtxGetCurrent()[1])):
                return self._entering(owner)
        return _STAY if is_current else self._entering(self.context)

    @contextmanager
    def _entering(self, context: Any) -> Iterator[None]:
        checked(driver.cuCtxPushCurrent(context))
        try:
            if not _is_current(self):
                raise DeviceError(f"the stream belongs to another GPU than cuda:{self.ordinal}")
            yield
        finally:
            driver.cuCtxPopCurrent()

    def free_bytes(self) -> int:
        with self.current(), outside_capture():
            result = driver.cuMemGetInfo()
        checked(result)
        return result[1]

    def spare_bytes(self) -> int:
        """What a race may fill with its workspace."""
        return max(self.free_bytes() - RESERVE_BYTES, 0)


def _is_current(device: Device) -> bool:
    status, handle = driver.cuCtxGetDevice()
    return not status and int(handle) == device.handle


def context_key() -> ContextKey:
    """Identifies the current context. Its handle alone does not: a new context may reuse a destroyed one's."""
    context = checked(driver.cuCtxGetCurrent())
    return int(context), driver.cuCtxGetId(context)[1]


@contextmanager
def outside_capture() -> Iterator[None]:
    """Keeps calls out of graphs. While any thread captures one, CUDA would otherwise fail those that allocate."""
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    previous = checked(driver.cuThreadExchangeStreamCaptureMode(relaxed))
    try:
        yield
    finally:
        driver.cuThreadExchangeStreamCaptureMode(previous)


def device_count() -> int:
    """Starts the driver. Raises as `get_device` does."""
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError:  # the bindings could not load the driver's library
        raise NoDeviceError("no NVIDIA driver is installed") from None
    if status == driver.CUresult.CUDA_ERROR_STUB_LIBRARY:
        raise NoDeviceError("no NVIDIA driver is installed, only the toolkit's stub of one")
    if status == driver.CUresult.CUDA_ERROR_NO_DEVICE:
        raise NoDeviceError("the NVIDIA driver finds no GPU")
    if status:
        raise DeviceError(f"the NVIDIA driver cannot start ({status.name})")
    return checked(driver.cuDeviceGetCount())


@cache
def get_device(ordinal: int = 0) -> Device:
    """Raises NoDeviceError where there is no such GPU, and DeviceError where there is one that cannot be used."""
    if ordinal >= device_count():
        raise NoDeviceError(f"the NVIDIA driver finds no GPU number {ordinal}")
    return Device(ordinal)


def present_device() -> Device | None:
    """The first GPU, or None on a machine that has none. A busy or broken GPU still raises."""
    try:
        return get_device()
    except NoDeviceError:
        return None
