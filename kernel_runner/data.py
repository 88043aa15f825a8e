"""Launches the kernels of data.cuh, on the default stream."""

from ctypes import addressof, c_double, c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from kernel_runner.oracles import Errors
from subcuber.runtime.compiling.compiler import Binary, compile_source
from subcuber.runtime.driver.device import LEGACY_STREAM, Device
from subcuber.runtime.driver.memory import DeviceBuffer
from subcuber.runtime.driver.module import launch, load_function
from subcuber.spec import BF16, C128, F16, F32, F64, DType, Problem

SOURCE = Path(__file__).with_name("data.cuh")
CUDA_TYPES = {F16: "__half", BF16: "__nv_bfloat16"}  # where they are not the kernels' own
THREADS = 256  # the elements of a tile of `multiply_whole`
WARP_THREADS = 32
CTAS_PER_MULTIPROCESSOR = 8
SUMMARY_FIELDS = 4


def reference_dtype(dtype: DType) -> DType:
    if dtype.is_integer:
        return dtype
    return C128 if dtype.is_complex else F32 if dtype.size == 2 else F64


def compile_data_kernels(dtype: DType, target: str) -> Binary:
    element, wide = (CUDA_TYPES.get(each.real, each.real.cuda_name) for each in (dtype, reference_dtype(dtype)))
    macros = {"ELEMENT": element, "WIDE": wide, "PARTS": dtype.parts, "IS_WHOLE": int(dtype.is_integer)}
    return compile_source(SOURCE.read_text(), target, [f"-D{name}={value}" for name, value in macros.items()])


class DataKernels:
    """Each takes whole buffers of one dtype. The two parts of a complex number are drawn and compared apart."""

    def __init__(self, dtype: DType, device: Device) -> None:
        self._dtype, self._device = dtype, device
        self._cubin = compile_data_kernels(dtype, device.target).cubin
        self._ctas = device.multiprocessors * CTAS_PER_MULTIPROCESSOR
        self._warps = self._ctas * THREADS // WARP_THREADS
        self._summaries = DeviceBuffer(device, self._warps * SUMMARY_FIELDS * F64.size)

    def fill_normal(self, data: DeviceBuffer, seed: int) -> None:
        self._launch("fill_normal", data, self._count(data), seed)

    def fill_integers(self, data: DeviceBuffer, seed: int, density: float) -> None:
        self._launch("fill_integers", data, self._count(data), seed, float(density))

    def fill_whole(self, data: DeviceBuffer, seed: int, least: int, mask: int) -> None:
        self._launch("fill_whole", data, self._count(data), seed, least, mask)

    def multiply_whole(
        self, problem: Problem, a: DeviceBuffer, b: DeviceBuffer, c: DeviceBuffer, modulus: int | None
    ) -> None:
        sizes = (problem.m, problem.n, problem.k, problem.batch)
        self._launch("multiply_whole", a, *problem.a[:3], b, *problem.b[:3], c, *sizes, modulus or 0)

    def mirror_lower(self, data: DeviceBuffer, n: int) -> None:
        self._launch("mirror_lower", data, self._count(data), n)

    def count_asymmetric(self, data: DeviceBuffer, n: int) -> int:
        with DeviceBuffer.holding(self._device, np.zeros(1, np.uint64)) as total:
            self._launch("count_asymmetric", data, self._count(data), n, total)
            return int(total.read(np.uint64, 1)[0])

    def widen(self, data: DeviceBuffer, widened: DeviceBuffer) -> None:
        self._launch("widen", data, self._count(data), widened)

    def gather(self, data: DeviceBuffer, row_offsets: np.ndarray, col_offsets: np.ndarray) -> np.ndarray:
        """The elements at each sum of a row's offset and a column's."""
        rows, cols, parts = len(row_offsets), len(col_offsets), self._dtype.parts
        row_offsets, col_offsets = parts * row_offsets, np.add.outer(parts * col_offsets, np.arange(parts)).ravel()
        with (
            DeviceBuffer.holding(self._device, np.concatenate([row_offsets, col_offsets], dtype=np.int64)) as offsets,
            DeviceBuffer(self._device, rows * cols * self._dtype.size) as sample,
        ):
            self._launch("gather", data, offsets, rows, cols * parts, sample)
            return sample.read(self._dtype.numpy, (rows, cols))

    def compare(self, output: DeviceBuffer, reference: DeviceBuffer, scale: float) -> Errors:
        count = self._count(output)
        self._launch("compare", output, reference, count, float(scale), self._summaries)
        errors, references, unequal, worst = self._summaries.read(np.float64, (self._warps, SUMMARY_FIELDS)).T
        return Errors(
            count, scale, float(errors.sum()), float(references.sum()), int(unequal.sum()), float(worst.max())
        )

    def _count(self, data: DeviceBuffer) -> int:
        return data.size // self._dtype.real.size

    def _launch(self, name: str, *values: DeviceBuffer | int | float) -> None:
        function = load_function(self._device, self._cubin, name)
        arguments = list(map(_argument, values))
        addresses = (c_void_p * len(arguments))(*map(addressof, arguments))
        with self._device.current():
            launch(function, self._ctas, THREADS, 0, LEGACY_STREAM, addressof(addresses))


def _argument(value: DeviceBuffer | int | float) -> Any:
    if isinstance(value, DeviceBuffer):
        return c_void_p(value.address)
    return c_double(value) if isinstance(value, float) else c_int64(value)
