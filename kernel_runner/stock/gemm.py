"""A stock kernel, built, loaded and called."""

import ctypes
import tempfile
from functools import cache
from typing import Any

from kernel_runner.stock.catalog import StockKernel, WarpSpecialized
from kernel_runner.stock.nvcc import build_library
from kernel_runner.stock.source import pitch, stock_source
from subcuber.errors import DeviceError, ScheduleError
from subcuber.runtime.driver.device import Device
from subcuber.runtime.params import Pointers
from subcuber.spec import Problem
from subcuber.spec.gpus import HOPPER


class StockOperand(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("pitch", ctypes.c_int64), ("batch_stride", ctypes.c_int64))


class StockCall(ctypes.Structure):
    _fields_ = (
        *((name, StockOperand) for name in "abc"),
        *((name, ctypes.c_int) for name in ("m", "n", "k", "batch", "multiprocessors")),
    )


def build_stock(kernel: StockKernel, problem: Problem, target: str) -> bytes:
    """Compiles the kernel into a shared library. Raises a SubcuberError, with the reason, where there can be none."""
    if isinstance(kernel.shape, WarpSpecialized):
        runs = target == HOPPER.target
    else:
        runs = int(target.removeprefix("sm_").rstrip("a")) >= kernel.shape.capability
    if not runs:
        raise ScheduleError(f"{kernel.name} does not run on {target}")
    return build_library(kernel.name, stock_source(kernel, problem), target)


@cache
def load_launcher(library: bytes) -> Any:
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(library)
        file.flush()
        launcher = ctypes.CDLL(file.name).stock_gemm
    launcher.argtypes, launcher.restype = (ctypes.POINTER(StockCall), ctypes.c_void_p), ctypes.c_char_p
    return launcher


class StockGemm:
    workspace_bytes = 0

    def __init__(self, kernel: StockKernel, problem: Problem, device: Device) -> None:
        self._device = device
        self._launcher = load_launcher(build_stock(kernel, problem, device.target))
        operands = (StockOperand(None, pitch(strides), strides.batch) for strides in (problem.a, problem.b, problem.c))
        self._call = StockCall(*operands, problem.m, problem.n, problem.k, problem.batch, device.multiprocessors)

    def prepare(self, pointers: Pointers, stream: int) -> None:
        """CUTLASS takes its operands as they are."""

    def __call__(self, pointers: Pointers, stream: int) -> None:
        call = self._call
        call.a.data, call.b.data, call.c.data = pointers.a, pointers.b, pointers.c
        with self._device.current():
            if complaint := self._launcher(call, stream):
                raise DeviceError(f"CUTLASS reports: {complaint.decode()}")
