"""Runs a kernel on a small ragged product with a known result. self_check.py starts this module as a program."""

import math
import pickle
import sys
from contextlib import ExitStack

import numpy as np

from subcuber.errors import DeviceError, DeviceMemoryError, NoDeviceError
from subcuber.kernels.catalog import classical_kernel, find_kernel
from subcuber.plan.check.accuracy import error_limits
from subcuber.runtime.driver.device import Device, device_count, device_name, get_device
from subcuber.runtime.driver.memory import DeviceBuffer
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.params import Pointers
from subcuber.runtime.self_check import VERDICT_MARK
from subcuber.spec import C128, F64, Kernel, Layout, Layouts, Problem, Strides

M, N, K = 328, 280, 616  # several tiles and a part of one; multiples of 8, as aligned layouts need
MOST_FACTOR = 2**20  # in B under a modulus, so that the true sums fit in 64 bits


def fault_in(kernel: Kernel, layouts: Layouts, device: Device) -> str:
    """Says what is wrong with the kernel, or returns "". A GPU that has no room for the check raises."""
    a, b = _operands(kernel)
    shapes = ((M, K), b.shape, (M, b.shape[1]))
    of_a, of_b, of_c = (
        Strides(1, rows) if layout is Layout.COL else Strides(cols, 1, aligned=layout is Layout.ROW)
        for layout, (rows, cols) in zip(layouts, shapes, strict=True)
    )
    if kernel.variant.gram:
        of_b = of_b._replace(row=of_a.col, col=of_a.row)
    problem = Problem(kernel.dtype, M, b.shape[1], K, 1, of_a, of_b, of_c)
    with ExitStack() as buffers:

        def holding(matrix: np.ndarray, layout: Layout) -> int:
            return buffers.enter_context(
                DeviceBuffer.holding(device, matrix.T if layout is Layout.COL else matrix)
            ).address

        def spoiled(size: int) -> DeviceBuffer:
            (buffer := buffers.enter_context(DeviceBuffer(device, size))).fill_with_nan()
            return buffer

        left = holding(a, layouts.a)
        right, result = left if kernel.variant.gram else holding(b, layouts.b), spoiled(problem.result_bytes)
        try:
            launcher = Launcher(kernel, problem, device)
            workspace, pack = spoiled(launcher.workspace_bytes).address, spoiled(launcher.pack_bytes).address
            if kernel.variant.packed_b:
                launcher.pack(right, pack)
            launcher(Pointers(left, right, result.address, workspace, pack=pack), 0, 1, 0)
            found = result.read(kernel.dtype.numpy, shapes[2])
        except DeviceMemoryError:
            raise
        except DeviceError as error:
            return f"it does not run, as {error}"
    wrong = np.count_nonzero(~_are_right(found, a, b, kernel))
    return f"{wrong} of {found.size} elements are wrong" if wrong else ""


def _operands(kernel: Kernel) -> tuple[np.ndarray, np.ndarray]:
    random, dtype, modulus = np.random.default_rng(0), kernel.dtype, kernel.variant.modulus
    if modulus:
        a, b = random.integers(modulus, size=(M, K)), random.integers(min(modulus, MOST_FACTOR), size=(K, N))
    elif dtype.is_integer:
        a, b = (random.integers(-(2**63), 2**63, shape) for shape in ((M, K), (K, N)))
    else:
        wide = (C128 if dtype.is_complex else F64).numpy
        a, b = (random.standard_normal((rows, cols * dtype.parts)).view(wide) for rows, cols in ((M, K), (K, N)))
        a[1, 1:] = 0  # a guard gives a one-hot line special treatment
    a = a.astype(dtype.numpy)
    return a, a.T if kernel.variant.gram else b.astype(dtype.numpy)


def _are_right(found: np.ndarray, a: np.ndarray, b: np.ndarray, kernel: Kernel) -> np.ndarray:
    if kernel.dtype.is_integer:
        true, modulus = a.astype(np.int64) @ b.astype(np.int64), kernel.variant.modulus
        return found == (true % modulus if modulus else true).astype(found.dtype)
    wide = C128 if kernel.dtype.is_complex else F64
    true = a.astype(wide.numpy) @ b.astype(wide.numpy)
    limit = sum(error_limits(each, K, found.size).worst for each in (kernel, classical_kernel(wide)))
    with np.errstate(invalid="ignore"):
        return abs(found.astype(wide.numpy) - true) <= limit * (math.sqrt(K) * wide.parts + abs(true))


def _device_named(name: str, likely: int) -> Device:
    """The other process may number its GPUs otherwise. Any of that name will do."""
    for ordinal in sorted(range(device_count()), key=lambda each: each != likely):
        if device_name(ordinal) == name:
            return get_device(ordinal)
    raise NoDeviceError(f"no {name} is visible")


def main() -> None:
    name, schemes, variant, layouts, card, ordinal = pickle.load(sys.stdin.buffer)
    kernel = find_kernel(name, schemes).using(**variant._asdict())
    print(f"{VERDICT_MARK}{fault_in(kernel, layouts, _device_named(card, ordinal))}", flush=True)


if __name__ == "__main__":
    main()
