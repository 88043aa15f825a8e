"""A stand-in for the CUDA driver and cuBLAS, which runs no kernel and records what is enqueued.

It models what the order of work depends on: each thread's stack of contexts, the context of each stream and event,
the default streams, and graph capture. A call that the real driver would refuse returns the same error here.
Device memory is host memory. Use it through the `fake_gpu` fixture.
"""

import ctypes
import itertools
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from cuda.bindings import driver
from nvmath.bindings import cublas
from runtime.fake_arguments import encode_tensor_map, read_arguments

from subcuber.calls import plan_cache
from subcuber.runtime import cublas as our_cublas
from subcuber.runtime import launcher, mirror
from subcuber.runtime.compiling import compiler
from subcuber.runtime.driver import device, module, streams, tensor_maps
from subcuber.spec.gpus import gpu_with_capability

Result, Mode = driver.CUresult, driver.CUstreamCaptureMode
SUCCESS = Result.CUDA_SUCCESS
_HANDLES = itertools.count(0x1000, 0x10)


@dataclass(eq=False)
class Work:
    """A kernel launch or a cuBLAS call. `after` holds all the work that must finish before this starts."""

    name: str
    stream: int
    context: int
    after: frozenset
    details: dict = field(default_factory=dict)


class Refusal(Exception):
    """Carries the status that a driver call returns."""


class CublasError(Exception):
    def __init__(self, status):
        super().__init__(status.name)
        self.status = status


class _ThreadState(threading.local):
    def __init__(self):
        self.contexts, self.capture_mode = [], Mode.CU_STREAM_CAPTURE_MODE_GLOBAL


class FakeDriver:
    """Two GPUs, H100s unless `capability` is changed before the first `get_device`."""

    def __init__(self):
        self.capability, self.free_bytes, self.init_status = 90, 2**36, SUCCESS
        self.name, self.multiprocessors, self.f64_ratio = "Fake H100", 132, 2
        self.cublas_create_status = None  # set it to make cublasCreate fail
        self.calls = Counter()  # by the name of the driver's or cuBLAS's function
        self.work = []  # in the order of enqueueing
        self.compiled = []  # the sources that NVRTC would have been given
        self.capturing = set()  # streams
        self.memory = {}  # by address
        self._thread = _ThreadState()
        self._devices, self._owners, self._names, self._shared_limits, self._cublas = {}, {}, {}, {}, {}
        self._histories = defaultdict(frozenset)  # of a stream or an event: the work that it has waited for
        self._captured_events, self._sources = set(), {}
        self._launch = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)(self._launch_with_config)
        self.primary = [self.new_context(ordinal) for ordinal in range(2)]

    def install(self, monkeypatch):
        for name in dir(self):
            if name.startswith("cublas_") and callable(getattr(self, name)):
                monkeypatch.setattr(cublas, name.removeprefix("cublas_"), self._counted(name))
            elif name.startswith("cu") and name[2].isupper():
                monkeypatch.setattr(driver, name, self._returning_status(name))
        monkeypatch.setattr(cublas, "cuBLASError", CublasError)
        monkeypatch.setattr(compiler, "compile_source", self._compile)
        monkeypatch.setattr(mirror, "compile_source", self._compile)
        monkeypatch.setattr(our_cublas, "_HANDLES", {})
        monkeypatch.setattr(streams, "_THREAD", streams._ThisThread(defaultdict(list)))
        self.forget()

    def forget(self):
        """Empties the caches that hold handles, so that none passes between this driver and the real one."""
        for cached in (
            device.get_device,
            module._load,
            module.load_function,
            module.resident_ctas,
            plan_cache.plan_call,
            launcher.load_plan,
            device.entry_point,
            tensor_maps.tensor_map,
        ):
            cached.cache_clear()

    def new_context(self, ordinal=0):
        """Such as a green context."""
        self._devices[context := next(_HANDLES)] = ordinal
        return context

    def new_stream(self, context=None):
        self._owners[stream := next(_HANDLES)] = context or self.primary[0]
        return stream

    def enqueue(self, name, stream, **details):
        """Also for a test to put work of the caller's own before or after a call."""
        queue = self._queue(stream)
        work = Work(name, int(stream), self._owner(stream), self._histories[queue], details)
        self._histories[queue] |= {work}
        self.work.append(work)
        return work

    @property
    def context_stack(self):
        """Of the calling thread."""
        return self._thread.contexts

    def _counted(self, name):
        def call(*arguments):
            self.calls[name] += 1
            return getattr(self, name)(*arguments)

        return call

    def _returning_status(self, name):
        def call(*arguments):
            try:
                values = self._counted(name)(*arguments)
            except Refusal as refusal:
                return (refusal.args[0],) if name == "cuInit" else (refusal.args[0], None)
            return (SUCCESS,) if values is None else (SUCCESS, *values) if type(values) is tuple else (SUCCESS, values)

        return call

    def _compile(self, source, target, *options):
        compiler.find_toolchain().check_target(target)
        self.compiled.append(source)
        return compiler.Binary(source.encode(), "", was_cached=False)

    def _context(self):
        if not self.context_stack:
            raise Refusal(Result.CUDA_ERROR_INVALID_CONTEXT)
        return self.context_stack[-1]

    def _owner(self, stream):
        assert int(stream), "stream 0 is the legacy or the per-thread stream, as the environment has it"
        return self._owners.get(int(stream)) or self._context()

    def _queue(self, stream):
        """Each context has its own default streams."""
        return self._owner(stream), int(stream), int(stream) == device.PER_THREAD_STREAM and threading.get_ident()

    def _is_allocation_forbidden(self):
        return self.capturing and self._thread.capture_mode != Mode.CU_STREAM_CAPTURE_MODE_RELAXED

    # Devices and contexts.

    def cuInit(self, flags):
        if self.init_status:
            raise Refusal(self.init_status)

    def cuDriverGetVersion(self):
        return 13000

    def cuDeviceGetCount(self):
        return len(self.primary)

    def cuDeviceGet(self, ordinal):
        return driver.CUdevice(ordinal)

    def cuDeviceGetName(self, length, handle):
        return f"{self.name}\0".encode()

    def cuDeviceGetAttribute(self, attribute, handle):
        return {
            "COMPUTE_CAPABILITY_MAJOR": self.capability // 10,
            "COMPUTE_CAPABILITY_MINOR": self.capability % 10,
            "MULTIPROCESSOR_COUNT": self.multiprocessors,
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": gpu_with_capability(self.capability).shared_bytes,
            "MEMORY_CLOCK_RATE": 2_619_000,
            "GLOBAL_MEMORY_BUS_WIDTH": 5120,
            "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": self.f64_ratio,
        }[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def cuDevicePrimaryCtxRetain(self, handle):
        return driver.CUcontext(self.primary[int(handle)])

    def cuCtxPushCurrent(self, context):
        self.context_stack.append(int(context))

    def cuCtxPopCurrent(self):
        return driver.CUcontext(self.context_stack.pop())

    def cuCtxGetCurrent(self):
        return driver.CUcontext(self.context_stack[-1] if self.context_stack else 0)

    def cuCtxGetDevice(self):
        return driver.CUdevice(self._devices[self._context()])

    def cuCtxGetId(self, context):
        return int(context)

    def cuThreadExchangeStreamCaptureMode(self, mode):
        previous, self._thread.capture_mode = self._thread.capture_mode, mode
        return previous

    # Streams and events.

    def cuStreamCreate(self, flags):
        return driver.CUstream(self.new_stream(self._context()))

    def cuStreamGetCtx(self, stream):
        return driver.CUcontext(self._owner(stream))

    def cuStreamIsCapturing(self, stream):
        return driver.CUstreamCaptureStatus(int(stream) in self.capturing)

    def cuStreamSynchronize(self, stream):
        self._queue(stream)

    def cuEventCreate(self, flags):
        self._owners[event := next(_HANDLES)] = self._context()
        return driver.CUevent(event)

    def cuEventRecord(self, event, stream):
        if self._owners[int(event)] != self._owner(stream):
            raise Refusal(Result.CUDA_ERROR_INVALID_HANDLE)
        self._histories[int(event)] = self._histories[self._queue(stream)]
        (self._captured_events.add if int(stream) in self.capturing else self._captured_events.discard)(int(event))

    def cuStreamWaitEvent(self, stream, event, flags):
        if int(event) in self._captured_events:
            self.capturing.add(int(stream))
        elif int(stream) in self.capturing:
            raise Refusal(Result.CUDA_ERROR_STREAM_CAPTURE_ISOLATION)
        self._histories[self._queue(stream)] |= self._histories[int(event)]

    # Kernels.

    def cuLibraryLoadData(self, cubin, *options):
        self._sources[library := next(_HANDLES)] = cubin.decode()  # `_compile` passes a source off as its cubin
        return driver.CUlibrary(library)

    def cuLibraryGetKernel(self, library, name):
        known = (kernel for kernel, each in self._names.items() if each == (int(library), name.decode()))
        kernel = next(known, None) or next(_HANDLES)
        self._names[kernel] = int(library), name.decode()
        return driver.CUkernel(kernel)

    def cuKernelSetAttribute(self, attribute, value, kernel, handle):
        self._shared_limits[int(kernel), int(handle)] = value

    def cuKernelGetFunction(self, kernel):
        return driver.CUfunction(int(kernel) + self._context())

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, function, threads, shared_bytes):
        return 2048 // threads

    def cuLaunchKernel(self, kernel, ctas, y, z, threads, ty, tz, shared_bytes, stream, arguments, extra):
        if shared_bytes > self._shared_limits.get((int(kernel), self._devices[self._owner(stream)]), 48 * 1024):
            raise Refusal(Result.CUDA_ERROR_INVALID_VALUE)
        if not 0 < ctas < 2**31:
            raise Refusal(Result.CUDA_ERROR_INVALID_VALUE)
        library, name = self._names[int(kernel)]
        source = self._sources[library]
        grid = {"ctas": ctas, "threads": threads, "shared_bytes": shared_bytes}
        self.enqueue(name, stream, source=source, **grid, **read_arguments(source, arguments))

    def _launch_with_config(self, address, kernel, arguments, extra):
        config = driver.CUlaunchConfig(_ptr=address)
        grid = (config.gridDimX, config.gridDimY, config.gridDimZ, config.blockDimX, config.blockDimY, config.blockDimZ)
        stream = ctypes.c_uint64.from_address(address + 32).value
        self.calls["cuLaunchKernelEx"] += 1
        try:
            self.cuLaunchKernel(kernel, *grid, config.sharedMemBytes, stream, arguments, extra)
            if config.numAttrs:
                self.make_early(self.work[-1])
        except Exception as error:  # ctypes would swallow it
            return int(error.args[0] if isinstance(error, Refusal) else Result.CUDA_ERROR_UNKNOWN)
        return 0

    def make_early(self, work):
        """Only a kernel that waits for the one ahead of it may be launched early."""
        work.details["uses_pdl"] = True
        assert work.details["source"].partition(f"{work.name}(")[2].splitlines()[1].strip() == "await_turn();"

    def cuGetProcAddress(self, name, version, flags):
        function = {b"cuTensorMapEncodeTiled": encode_tensor_map, b"cuLaunchKernelEx": self._launch}[name]
        return ctypes.cast(function, ctypes.c_void_p).value, 0

    # Memory.

    def cuMemGetInfo(self):
        self._context()
        return self.free_bytes, 2**36

    def cuMemAlloc(self, size):
        self._context()
        if size > self.free_bytes:
            raise Refusal(Result.CUDA_ERROR_OUT_OF_MEMORY)
        block = np.empty(size + 256, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % 256
        self.memory[address] = block
        return driver.CUdeviceptr(address)

    def cuMemFree(self, address):
        self.memory.pop(int(address), None)

    def cuMemsetD8Async(self, address, value, size, stream):
        self._queue(stream)
        ctypes.memset(address, value, size)

    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        self._queue(stream)
        ctypes.memmove(target, source, size)

    cuMemcpyHtoDAsync = cuMemcpyDtoHAsync = cuMemcpyDtoDAsync

    # cuBLAS.

    def cublas_create(self):
        if self.cublas_create_status or self._is_allocation_forbidden():
            raise CublasError(self.cublas_create_status or cublas.Status.NOT_INITIALIZED)
        self._cublas[handle := next(_HANDLES)] = {"context": self._context(), "stream": 0, "workspace": None}
        return handle

    def cublas_set_math_mode(self, handle, mode):
        pass

    def cublas_set_stream(self, handle, stream):
        self._cublas[handle].update(stream=stream, workspace=None)

    def cublas_set_workspace(self, handle, address, size):
        self._cublas[handle]["workspace"] = address, size

    def cublas_gemm_ex(self, handle, *arguments):
        names = "transa transb m n k alpha a a_type lda b b_type ldb beta c c_type ldc compute algorithm"
        self._gemm(handle, dict(zip(names.split(), arguments, strict=True)))

    def cublas_gemm_strided_batched_ex(self, handle, *arguments):
        names = "transa transb m n k alpha a a_type lda stride_a b b_type ldb stride_b beta c c_type ldc stride_c"
        self._gemm(handle, dict(zip(f"{names} batch compute algorithm".split(), arguments, strict=True)))

    def _gemm(self, handle, arguments):
        state = self._cublas[handle]
        if state["context"] != self._context():
            raise CublasError(cublas.Status.EXECUTION_FAILED)
        self.enqueue("cublas", state["stream"], workspace=state["workspace"], **arguments)
