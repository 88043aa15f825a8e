"""Both checks of one Plan, on the NumPy interpreter."""

from collections.abc import Callable

import numpy as np

from kernel_runner.oracles import (
    Errors,
    WholeData,
    common_density,
    exact_fault,
    guard_fault,
    integer_fault,
    integer_scale,
    normal_fault,
    normal_scale,
    sample_lines,
    whole_data,
)
from subcuber.plan.check.interpreter import interpret_with_marks
from subcuber.plan.ir import Plan
from subcuber.spec import F64, Kernel

Draw = Callable[[tuple[int, int]], np.ndarray]  # takes a shape
HALF_BITS = 16


def interpreted_checks(plan: Plan, m: int, n: int, k: int) -> tuple[str | None, list[float | None]]:
    """The first fault, and the share of C that the guard marked in each check."""
    kernel, dtype, random = plan.kernel, plan.kernel.dtype, np.random.default_rng(0)
    if dtype.is_integer:
        faults = (_whole_fault(plan, data, m, n, k) for data in whole_data(dtype, kernel.variant.modulus))
        return next(filter(None, faults), None), []
    shares: list[float | None] = []

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        output, marks = interpret_with_marks(plan, a, b, is_hermitian=dtype.is_complex)
        shares.append(None if marks is None else 1.0 if marks.fall_back else float(marks.elements.mean()))
        return output.astype(dtype.numpy)

    density = common_density([kernel], k)
    odds = (density / 2, 1 - density, density / 2)
    a, b = drawn_operands(kernel, lambda shape: random.choice((-1.0, 0.0, 1.0), shape, p=odds), m, n, k)
    errors = Errors.between(product(a, b), widened(a) @ widened(b), integer_scale(density, dtype, k))
    if fault := integer_fault(errors, kernel, k) or guard_fault(shares[-1], kernel, k, "integers"):
        return fault, shares

    a, b = drawn_operands(kernel, random.standard_normal, m, n, k)
    output, real = product(a, b), np.longdouble if dtype.real is F64 else np.float64
    if dtype.real is F64:
        rows, cols = sample_lines(m), sample_lines(n)
        a, b, output = a[rows], b[:, cols], output[rows][:, cols]
    errors = Errors.between(output, widened(a, real) @ widened(b, real), normal_scale(dtype, k))
    return normal_fault(errors, kernel, k) or guard_fault(shares[-1], kernel, k, "normal data"), shares


def drawn_operands(kernel: Kernel, draw: Draw, m: int, n: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Draws A and B in the kernel's dtype, with each part of a complex number drawn by itself."""

    def matrix(rows: int, cols: int) -> np.ndarray:
        parts = draw((rows, cols * kernel.dtype.parts)).astype(kernel.dtype.real.numpy)
        return parts.view(kernel.dtype.numpy)

    a = matrix(m, k)
    if not kernel.variant.gram:
        return a, matrix(k, n)
    return a, a.T.conj() if kernel.dtype.is_complex else a.T


def widened(array: np.ndarray, real: type = np.float64) -> np.ndarray:
    return array.astype(np.promote_types(real, np.complex64) if np.iscomplexobj(array) else real)


def _whole_fault(plan: Plan, data: WholeData, m: int, n: int, k: int) -> str | None:
    kernel, random = plan.kernel, np.random.default_rng(0)
    a, b = drawn_operands(
        kernel, lambda shape: data.least + (random.integers(-(2**63), 2**63, shape) & data.mask), m, n, k
    )
    output, _ = interpret_with_marks(plan, a, b)
    return exact_fault(Errors.between(output, _whole_product(a, b, kernel.variant.modulus), 1), data.name)


def _whole_product(a: np.ndarray, b: np.ndarray, modulus: int | None) -> np.ndarray:
    """NumPy's own, which wraps around. Under a modulus, A is taken in halves so that nothing does, for k < 2^15."""
    if not modulus:
        return a @ b
    a, b = (each.astype(np.int64) % modulus for each in (a, b))
    high, low = np.divmod(a, 2**HALF_BITS)
    return (high @ b % modulus * 2**HALF_BITS + low @ b) % modulus
