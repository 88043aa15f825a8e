"""One problem's operands, output and reference, on the GPU. Every implementation uses these same buffers."""

from collections.abc import Callable

import numpy as np

from kernel_runner.data import DataKernels, reference_dtype
from kernel_runner.oracles import Errors, WholeData, integer_scale, normal_scale, sample_lines, whole_data
from subcuber.errors import DeviceMemoryError
from subcuber.plan.guard import marked_share
from subcuber.runtime.cublas import CublasGemm
from subcuber.runtime.driver.device import RESERVE_BYTES, Device
from subcuber.runtime.driver.memory import DeviceBuffer
from subcuber.runtime.params import Pointers
from subcuber.spec import F32, F64, Flag, Problem, Strides

SEEDS = (1, 2)  # of A and B

Judge = Callable[[], Errors]  # compares what is now in C with the reference


def buffer_sizes(problem: Problem, gram: bool = False) -> list[int]:
    """C, the reference and the operands, of which a Gram matrix has one; for f32 and c64, also the operands widened."""
    a, b, c = (problem.batch * count for count in (problem.m * problem.k, problem.k * problem.n, problem.m * problem.n))
    own, wide = problem.dtype.size, reference_dtype(problem.dtype).size
    sizes = (own, wide) if problem.dtype.real is F32 else (own,)
    return [c * own, c * wide, *(count * size for size in sizes for count in ((a,) if gram else (a, b)))]


def check_fits(problem: Problem, device: Device, gram: bool = False) -> None:
    needed, free = sum(buffer_sizes(problem, gram)) + RESERVE_BYTES, device.free_bytes()
    if needed > free:
        raise DeviceMemoryError(
            f"m={problem.m} n={problem.n} k={problem.k} is too large: with its reference it needs "
            f"{needed / 2**30:.1f} GiB of memory, and {device.name} has {free / 2**30:.1f} GiB free"
        )


class Bench:
    """The problem's matrices must be dense. With `gram`, B is A's memory. Close it to free its memory."""

    def __init__(self, problem: Problem, device: Device, gram: bool = False, modulus: int | None = None) -> None:
        check_fits(problem, device, gram)
        self.problem, self.device, self.modulus = problem, device, modulus
        self._kernels = DataKernels(problem.dtype, device)
        self._buffers = [DeviceBuffer(device, size) for size in buffer_sizes(problem, gram)]
        self.c, self._reference, *operands = self._buffers
        count = 1 if gram else 2
        self._operands, self._widened = operands[:count], operands[count:]
        self.a, self.b = self._operands[0], self._operands[-1]
        self.workspace = DeviceBuffer(device, 0)

    def close(self) -> None:
        for buffer in (*self._buffers, self.workspace):
            buffer.free()

    @property
    def pointers(self) -> Pointers:
        return Pointers(self.a.address, self.b.address, self.c.address, self.workspace.address)

    def allocate_workspace(self, size: int) -> None:
        self.workspace.free()
        self.workspace = DeviceBuffer(self.device, size)

    def marked_share(self) -> float:
        """The share of C that the last call's guard left to a classical kernel: 1 if it fell back.

        That call must have been a guarded kernel's, on this workspace. If it had panels, this is of the last one.
        """
        return marked_share(*self.workspace.read(np.uint64, 3).tolist())

    def count_asymmetric(self) -> int:
        """The elements of a square C that differ from its conjugate transpose's."""
        return self._kernels.count_asymmetric(self.c, self.problem.n)

    def mirror_lower(self) -> None:
        self._kernels.mirror_lower(self.c, self.problem.n)

    def draw_usual(self) -> None:
        """The data that is raced on."""
        if self.problem.dtype.is_integer:
            self._draw_whole(whole_data(self.problem.dtype, self.modulus)[0])
        else:
            self.draw_normal()

    def draw_normal(self) -> None:
        for operand, seed in zip(self._operands, SEEDS, strict=False):
            self._kernels.fill_normal(operand, seed)

    def use_normal_data(self) -> Judge:
        self.draw_normal()
        scale = normal_scale(self.problem.dtype, self.problem.k)
        return self._sampled_judge(scale) if self.problem.dtype.real is F64 else self._whole_judge(scale)

    def use_integers(self, density: float) -> Judge:
        for operand, seed in zip(self._operands, SEEDS, strict=False):
            self._kernels.fill_integers(operand, seed, density)
        return self._whole_judge(integer_scale(density, self.problem.dtype, self.problem.k))

    def use_whole_data(self, data: WholeData) -> Judge:
        """For an integer product, which cuBLAS does not have."""
        self._draw_whole(data)
        self._kernels.multiply_whole(self.problem, self.a, self.b, self._reference, self.modulus)
        return lambda: self._kernels.compare(self.c, self._reference, 1)

    def _draw_whole(self, data: WholeData) -> None:
        for operand, seed in zip(self._operands, SEEDS, strict=True):
            self._kernels.fill_whole(operand, seed, data.least, data.mask)

    def _whole_judge(self, scale: float) -> Judge:
        """cuBLAS's classical product, which takes 16-bit operands as they are."""
        problem, operands = self.problem, self._operands
        if self._widened:
            for operand, widened in zip(operands, self._widened, strict=True):
                self._kernels.widen(operand, widened)
            problem, operands = problem._replace(dtype=reference_dtype(problem.dtype)), self._widened
        gemm = CublasGemm(problem, self.device, reference_dtype(self.problem.dtype))
        gemm(Pointers(operands[0].address, operands[-1].address, self._reference.address))
        return lambda: self._kernels.compare(self.c, self._reference, scale)

    def _sampled_judge(self, scale: float) -> Judge:
        """The GPU has nothing wider than f64, so the host sums a sample, from the batch's first and last."""
        problem = self.problem
        rows, cols, depth = sample_lines(problem.m), sample_lines(problem.n), np.arange(problem.k)

        def sample(matrix: DeviceBuffer, strides: Strides, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
            starts = sorted({0, (problem.batch - 1) * strides.batch})
            parts = [self._kernels.gather(matrix, start + rows * strides.row, cols * strides.col) for start in starts]
            return np.array(parts, np.clongdouble if problem.dtype.is_complex else np.longdouble)

        a, b = sample(self.a, problem.a, rows, depth), sample(self.b, problem.b, depth, cols)
        a, b = (
            each.conj() if problem.flags & flag else each
            for each, flag in ((a, Flag.CONJUGATE_A), (b, Flag.CONJUGATE_B))
        )
        reference = a @ b
        return lambda: Errors.between(sample(self.c, problem.c, rows, cols), reference, scale)
