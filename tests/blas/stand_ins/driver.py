"""The driver, over one H100 that runs nothing.

A method's arguments are 64-bit words, of which a 32-bit argument fills the low half.
"""

import ctypes
import itertools
import struct
from collections import defaultdict
from threading import get_ident

from runtime.fake_arguments import encode_tensor_map, read_arguments

OUT_OF_MEMORY, INVALID_VALUE, RELAXED, CAPTURE_UNSUPPORTED = 2, 1, 2, 900
CONTEXT, GRAPH = 0xC0, 0x60
ATTRIBUTES = {75: 9, 76: 0, 16: 132, 36: 2_619_000, 37: 5120, 87: 2}
BUFFER_ID, NOT_READY = 7, 600
CUBLAS_STATUS = 77  # of the calls that reach the stand-in for cuBLAS


def low(word):
    return ctypes.c_int(word).value


def store(address, value, kind=ctypes.c_int64):
    kind.from_address(address).value = value


class Driver:
    """A method gives an error's number, or nothing. Tests set the public attributes."""

    def __init__(self, events):
        self.free_bytes, self.context, self.context_id = 2**36, CONTEXT, 1
        self.capturing = {}  # the number of the capture, by stream
        self.cublas_status, self.scalar_places = CUBLAS_STATUS, {}  # those are recorded, by routine
        self.failing_launch, self.refuses_modules, self.refuses_pool = None, False, False
        self.pool_bytes, self.blocks, self.is_busy = 0, {}, False
        self._events, self._launches, self._capture_modes = events, 0, defaultdict(int)
        self._objects, self._destructors, self._addresses = [None], [], itertools.count(2**44, 2**40)

    def destroy_graphs(self):
        while self._destructors:
            function, argument = self._destructors.pop()
            ctypes.CFUNCTYPE(None, ctypes.c_int64)(function)(argument)

    def _new(self, result, value=None):
        store(result, len(self._objects))
        self._objects.append(value)

    def cuCtxGetCurrent(self, result):
        store(result, self.context)

    def cuCtxGetId(self, context, result):
        store(result, self.context_id)

    def cuCtxGetDevice(self, result):
        store(result, 0, ctypes.c_int)

    def cuStreamGetCtx(self, stream, result):
        store(result, CONTEXT)

    def cuDeviceGetAttribute(self, result, attribute):
        store(result, ATTRIBUTES[low(attribute)], ctypes.c_int)

    def cuDeviceGetName(self, result):
        ctypes.memmove(result, b"Fake H100\0", 10)

    def cuThreadExchangeStreamCaptureMode(self, mode):
        cell = ctypes.c_int.from_address(mode)
        cell.value, self._capture_modes[get_ident()] = self._capture_modes[get_ident()], cell.value

    def cuStreamGetCaptureInfo_v2(self, stream, status, number, graph):
        store(status, stream in self.capturing, ctypes.c_int)
        if stream in self.capturing:
            store(number, self.capturing[stream])
            store(graph, GRAPH)

    def cuUserObjectCreate(self, result, argument, destructor):
        self._new(result, (destructor, argument))

    def cuGraphRetainUserObject(self, graph, owner):
        self._destructors.append(self._objects[owner])

    def cuModuleLoadData(self, result, image):
        """The tests pass a source off as its cubin."""
        self._events.append(("load",))
        return OUT_OF_MEMORY if self.refuses_modules else self._new(result, ctypes.string_at(image).decode())

    def cuModuleGetFunction(self, result, module, name):
        self._new(result, {"source": self._objects[module], "name": ctypes.string_at(name).decode()})

    def cuFuncSetAttribute(self, function, attribute, value):
        self._objects[function]["shared_limit"] = low(value)

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, result, function, threads):
        store(result, 2048 // low(threads), ctypes.c_int)

    def cuTensorMapEncodeTiled(self, a, b, c, d, e, f, g, h, i, j, k, m):
        return encode_tensor_map(a, low(b), low(c), d, e, f, g, h, *map(low, (i, j, k, m)))

    def cuLaunchKernelEx(self, config, function, arguments):
        ctas, _, _, threads, _, _, shared_bytes, stream, _, uses_pdl = struct.unpack(
            "7I2PI", ctypes.string_at(config, 52)
        )
        function = self._objects[function]
        is_watch, is_small = "watch" in function["name"], "shared_limit" not in function
        self._launches += not is_watch
        if (self._launches == self.failing_launch and not is_watch) or shared_bytes > function.get("shared_limit", 0):
            return OUT_OF_MEMORY
        if is_small:
            details = {"bytes": ctypes.string_at(ctypes.c_int64.from_address(arguments).value, 160)}
            return self._events.append(("watch" if is_watch else "launch", function["name"], stream, details))
        details = {"source": function["source"], "ctas": ctas, "threads": threads, "shared_bytes": shared_bytes}
        details |= read_arguments(function["source"], arguments) | ({"uses_pdl": True} if uses_pdl else {})
        self._events.append(("launch", function["name"], stream, details))

    def cuMemGetInfo_v2(self, free, total):
        store(free, self.free_bytes - self.pool_bytes - sum(self.blocks.values()))

    def cuMemPoolCreate(self, result):
        self._new(result)

    def cuMemPoolGetAttribute(self, pool, attribute, result):
        store(result, self.pool_bytes)

    def cuMemPoolTrimTo(self, pool, size):
        if not self.is_busy:
            self.pool_bytes = size

    def cuEventQuery(self):
        return NOT_READY * self.is_busy

    def cuEventSynchronize(self):
        self.is_busy = False
        self._events.append(("wait",))

    def cuMemCreate(self, result, size):
        return OUT_OF_MEMORY if size > self.free_bytes - self.pool_bytes else 0

    def cuMemHostGetDevicePointer_v2(self, result, address):
        store(result, address)

    def cuMemAllocFromPoolAsync(self, result, size, pool, stream):
        if self.refuses_pool:
            return OUT_OF_MEMORY
        self.pool_bytes = max(self.pool_bytes, size)
        store(result, address := next(self._addresses))
        self._events.append(("allocate", address, size, stream))

    def cuMemFreeAsync(self, address, stream):
        self._events.append(("free", address, stream))

    def cuMemAlloc_v2(self, result, size):
        if self.capturing and self._capture_modes[get_ident()] != RELAXED:
            return CAPTURE_UNSUPPORTED
        store(result, address := next(self._addresses))
        self.blocks[address] = size

    def cuMemFree_v2(self, address):
        del self.blocks[address]

    def cuPointerGetAttribute(self, result, attribute, address):
        if address not in self.blocks:
            return INVALID_VALUE
        store(result, address if low(attribute) == BUFFER_ID else CONTEXT)

    def _nothing(self):
        pass

    cuCtxPushCurrent_v2 = cuCtxPopCurrent_v2 = cuMemPoolSetAttribute = cuUserObjectRelease = _nothing
    cuStreamCreate = cuStreamDestroy_v2 = cuStreamWaitEvent = _nothing
    cuEventCreate = cuEventDestroy_v2 = cuEventRecord = _nothing
    cuGetProcAddress_v2 = cuMemHostRegister_v2 = cuMemRelease = _nothing
    cuMemAlloc = cuMemCreate
