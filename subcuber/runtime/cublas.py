"""cuBLAS's GEMM on a Problem: the baseline, the choice for small products, and the engine of `cublas_leaf`."""

import ctypes
import threading
from typing import Any

from nvmath import CudaDataType
from nvmath.bindings import cublas

from subcuber.errors import DeviceError, DeviceMemoryError, OperandError, ToolchainError
from subcuber.runtime.compiling.toolchain import INSTALL_HINT
from subcuber.runtime.driver.device import (
    LEGACY_STREAM,
    ContextKey,
    Device,
    context_key,
    is_tf32_forced,
    outside_capture,
)
from subcuber.runtime.params import Pointers
from subcuber.spec import BF16, C64, C128, F16, F32, F64, I32, DType, Problem
from subcuber.spec.blas import as_blas_call
from subcuber.spec.dtypes import I8

DATA_TYPES = {
    F16: CudaDataType.CUDA_R_16F,
    BF16: CudaDataType.CUDA_R_16BF,
    F32: CudaDataType.CUDA_R_32F,
    F64: CudaDataType.CUDA_R_64F,
    C64: CudaDataType.CUDA_C_32F,
    C128: CudaDataType.CUDA_C_64F,
    I8: CudaDataType.CUDA_R_8I,
    I32: CudaDataType.CUDA_R_32I,
}
COMPUTE_TYPES = {
    F32: cublas.ComputeType.COMPUTE_32F,
    F64: cublas.ComputeType.COMPUTE_64F,
    I32: cublas.ComputeType.COMPUTE_32I,
}
SCALAR_TYPES: dict[DType, Any] = {F32: ctypes.c_float, F64: ctypes.c_double, I32: ctypes.c_int32}
ANY_ALGORITHM = int(cublas.GemmAlgo.DEFAULT)
STARTUP_BYTES = 512 * 2**20  # ample for cuBLAS's code and a handle


def compute_type(dtype: DType, tf32: bool = False) -> int:
    """NVIDIA_TF32_OVERRIDE=1 turns plain f32 into TF32, but not the pedantic type."""
    if tf32:
        return cublas.ComputeType.COMPUTE_32F_FAST_TF32
    if dtype.real is F32 and is_tf32_forced():
        return cublas.ComputeType.COMPUTE_32F_PEDANTIC
    return COMPUTE_TYPES[dtype.accumulator.real]


class Handle:
    """One handle serves a whole context: each call sets its stream and workspace, and enqueues, under the lock.

    So no thread owns anything that its end would leak, and one warm-up call prepares every thread for graph capture.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.value = 0

    def create(self, device: Device) -> None:
        try:
            with outside_capture():
                value = cublas.create()
        except RuntimeError:  # the bindings could not load the library
            raise ToolchainError(f"cuBLAS was not found: {INSTALL_HINT}") from None
        except cublas.cuBLASError as error:
            # Most allocations that fail inside cublasCreate are reported as NOT_INITIALIZED.
            if error.status == cublas.Status.NOT_INITIALIZED and device.free_bytes() < STARTUP_BYTES:
                raise _out_of_memory(device) from None
            raise
        cublas.set_math_mode(value, cublas.Math.DISALLOW_REDUCED_PRECISION_REDUCTION)
        self.value = value


_HANDLES: dict[ContextKey, Handle] = {}


class CublasGemm:
    """Called like a Launcher, but takes no bias. It accumulates in f32 or f64, and uses TF32 only if `compute` says so.

    With `workspace_bytes`, cuBLAS works in that many bytes at `Pointers.workspace`, aligned to 256, and in no other
    memory. Without, it uses a pool of its own, and calls that overlap on several streams may differ in their bits.
    `compute` and `handle` take the place of the usual compute type and of the context's shared handle.
    """

    def __init__(
        self,
        problem: Problem,
        device: Device,
        result_dtype: DType | None = None,
        workspace_bytes: int | None = None,
        *,
        compute: int | None = None,
        handle: Handle | None = None,
    ) -> None:
        call = as_blas_call(problem)
        if call is None:
            raise OperandError(
                "cuBLAS needs each matrix to have contiguous rows or columns, and conjugates only a transpose"
            )
        dtype = problem.dtype
        self.name = f"cublas_{dtype.name}"
        self.workspace_bytes, self._is_lent_workspace = workspace_bytes or 0, workspace_bytes is not None
        self._device, self._swapped, self._handle = device, call.swapped, handle
        self._scalar = SCALAR_TYPES[dtype.accumulator.real] * 2  # a real type reads only the first
        # The arguments that never change, in the runs in which they lie between the addresses.
        in_type = DATA_TYPES[dtype]
        out_type = DATA_TYPES[result_dtype] if result_dtype else in_type
        self._sizes = (call.first.operation, call.second.operation, call.m, call.n, call.k)
        self._is_batch = problem.batch > 1
        count = 3 if self._is_batch else 2
        self._first = (in_type, call.first.leading, call.first.batch_stride)[:count]
        self._second = (in_type, call.second.leading, call.second.batch_stride)[:count]
        self._result = (out_type, call.result.leading, call.result.batch_stride)[:count]
        self._method = (problem.batch, compute or compute_type(dtype), ANY_ALGORITHM)[-count:]

    def __call__(self, pointers: Pointers, stream: int = 0, alpha: complex = 1, beta: complex = 0) -> None:
        first, second = (pointers.b, pointers.a) if self._swapped else (pointers.a, pointers.b)
        scalars = self._scalar(alpha.real, alpha.imag), self._scalar(beta.real, beta.imag)
        gemm = cublas.gemm_strided_batched_ex if self._is_batch else cublas.gemm_ex
        with self._device.current():
            context = context_key()
            handle = self._handle or _HANDLES.get(context) or _HANDLES.setdefault(context, Handle())
            try:
                with handle.lock:
                    if not handle.value:
                        handle.create(self._device)
                    cublas.set_stream(handle.value, stream or LEGACY_STREAM)  # this also resets the workspace
                    if self._is_lent_workspace:
                        cublas.set_workspace(handle.value, pointers.workspace, self.workspace_bytes)
                    gemm(
                        handle.value,
                        *self._sizes,
                        *(ctypes.addressof(scalars[0]), first, *self._first, second, *self._second),
                        *(ctypes.addressof(scalars[1]), pointers.c, *self._result),
                        *self._method,
                    )
            except cublas.cuBLASError as error:
                if error.status == cublas.Status.ALLOC_FAILED:
                    raise _out_of_memory(self._device) from None
                raise DeviceError(f"cuBLAS reports {error}") from None


def _out_of_memory(device: Device) -> DeviceMemoryError:
    return DeviceMemoryError(f"cuBLAS needs more memory of its own than is free on cuda:{device.ordinal}")
