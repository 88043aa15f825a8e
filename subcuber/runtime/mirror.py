"""Makes a Gram matrix that cuBLAS has computed exactly symmetric, or Hermitian.

cuBLAS's own `syrk` takes no batch or 16-bit type, and does not split a long k.
"""

import ctypes
import struct
from functools import lru_cache, partial
from pathlib import Path

from subcuber.runtime.compiling.compiler import Binary, compile_source
from subcuber.runtime.driver.device import Device
from subcuber.runtime.driver.module import launch, load_function, resident_ctas
from subcuber.runtime.params import MATRIX
from subcuber.spec import DType, Problem, Strides

SOURCE = Path(__file__).with_name("mirror.cuh")
THREADS, TILE_SIDE = 256, 32
ARGUMENT = struct.Struct(f"<{2 * MATRIX}4d2i")


def compile_mirror(dtype: DType, target: str) -> Binary:
    types = [f"-DELEMENT={dtype.cuda_name}", f"-DACC={dtype.accumulator.cuda_name}"]
    return compile_source(SOURCE.read_text(), target, types)


class Mirror:
    def __init__(self, problem: Problem, device: Device) -> None:
        self._argument = lru_cache(maxsize=4)(partial(_packed, problem))  # an allocator repeats its addresses
        self._function = load_function(device, compile_mirror(problem.dtype, device.target).cubin, "subcuber_mirror")
        tiles = (-(-problem.m // TILE_SIDE)) ** 2 * problem.batch
        self._ctas = min(tiles, 8 * resident_ctas(device, self._function, THREADS))

    def __call__(
        self, product: int, strides: Strides, c: int, stream: int, alpha: complex = 1, beta: complex = 0
    ) -> None:
        """C = alpha product + beta C, from the product's lower triangle. The device must be current."""
        argument = self._argument(product, strides, c, alpha, beta)
        launch(self._function, self._ctas, THREADS, 0, stream, ctypes.addressof(argument))


def _packed(problem: Problem, product: int, strides: Strides, c: int, alpha: complex, beta: complex) -> ctypes.c_char_p:
    matrices = (product, *strides[:3], problem.m, problem.n, c, *problem.c[:3], problem.m, problem.n)
    return ctypes.c_char_p(
        ARGUMENT.pack(*matrices, alpha.real, alpha.imag, beta.real, beta.imag, problem.batch, problem.flags)
    )
