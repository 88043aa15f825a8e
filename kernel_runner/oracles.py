"""The two verdicts on an output: on sparse integers, and on normal data. The GPU and the interpreter share them.

An integer product must be exact on both of its own kinds of data.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from subcuber.plan.check.accuracy import MAX_DENSITY, can_be_exact, error_limits, exact_density
from subcuber.plan.guard import row_error
from subcuber.spec import Accuracy, DType, Kernel

SAMPLE_LINES = 32  # rows, and columns, of an f64 product that are checked in longdouble
LEAST_TRUSTED_K = 128  # in a shorter sum, even random lines may meet too little for accuracy="element"
NORM_MARGIN = 2  # the 2-norms of a row and a column of normal data multiply to k, or by chance to this many times k


class Errors(NamedTuple):
    """An output against its reference. Each part of a complex number counts as an element."""

    elements: int
    scale: float  # the size of a typical element
    error_squares: float
    reference_squares: float
    unequal: int
    worst: float  # the largest |error| / (scale + |reference|)

    @classmethod
    def between(cls, output: np.ndarray, reference: np.ndarray, scale: float) -> "Errors":
        if np.iscomplexobj(reference):
            output, reference = (np.stack([each.real, each.imag]) for each in (output, reference))
        errors = np.abs(output.astype(reference.dtype) - reference)
        if reference.dtype.kind == "i":  # the difference may wrap around, but never to 0
            errors, reference = np.abs(errors.astype(float)), reference.astype(float)
        squares = (float(np.square(values).sum()) for values in (errors, reference))
        worst = float(np.max(errors / (scale + np.abs(reference))))
        return cls(errors.size, scale, next(squares), next(squares), int(np.count_nonzero(errors)), worst)

    @property
    def relative(self) -> float:
        """The relative error by norm."""
        return math.sqrt(self.error_squares / (self.reference_squares or 1))


class WholeData(NamedTuple):
    """Operands of an integer product: each is `least` plus the random bits in `mask`, wrapping around."""

    name: str
    least: int
    mask: int


def whole_data(dtype: DType, modulus: int | None) -> tuple[WholeData, WholeData]:
    """The second kind makes the longest sums that the moduli must hold."""
    largest = modulus - 1 if modulus else 2 ** (8 * dtype.size - 1)
    return WholeData("integers of the full range", 0, -1), WholeData("integers at the range's end", -largest, 3)


def common_density(kernels: Iterable[Kernel], k: int) -> float:
    """The share of nonzeros in integer operands that serve all of these kernels."""
    return min((exact_density(kernel, k) for kernel in kernels if can_be_exact(kernel)), default=MAX_DENSITY)


def normal_scale(dtype: DType, k: int) -> float:
    return math.sqrt(dtype.parts * k)


def integer_scale(density: float, dtype: DType, k: int) -> float:
    return max(density * normal_scale(dtype, k), 1.0)


def sample_lines(extent: int) -> np.ndarray:
    """Evenly spread, so that they cross every block of a scheme, and both edges."""
    return np.linspace(0, extent - 1, min(extent, SAMPLE_LINES)).round().astype(np.int64)


def integer_fault(errors: Errors, kernel: Kernel, k: int) -> str | None:
    if not can_be_exact(kernel):
        return _beyond_limits(errors, kernel, k, "integers")
    return exact_fault(errors, "integers")


def exact_fault(errors: Errors, data: str) -> str | None:
    return f"on {data}, {errors.unequal} of {errors.elements} elements differ" if errors.unequal else None


def symmetry_fault(asymmetric: int, data: str) -> str | None:
    return (
        f"on {data}, {asymmetric} elements of the Gram matrix differ from their mirror images" if asymmetric else None
    )


def normal_fault(errors: Errors, kernel: Kernel, k: int) -> str | None:
    return _beyond_limits(errors, kernel, k, "normal data")


def guard_fault(marked_share: float | None, kernel: Kernel, k: int, data: str) -> str | None:
    """A call that falls back leaves a right output, which says nothing about the fast kernel."""
    if marked_share != 1 or _may_fall_back(kernel, k):
        return None
    return f"on {data}, the guard fell back for the whole product, so the fast kernel did not run"


def _may_fall_back(kernel: Kernel, k: int) -> bool:
    """Whether the kernel's promise can rule it out even on the oracles' data."""
    if not kernel.guard or kernel.guard.largest_scale is None:
        return kernel.accuracy is Accuracy.ELEMENT and k < max(LEAST_TRUSTED_K, kernel.engine.shortest_k)
    # The error alone could overflow C.
    return row_error(kernel, kernel.guard, k) * NORM_MARGIN * k > kernel.dtype.largest


def _beyond_limits(errors: Errors, kernel: Kernel, k: int, data: str) -> str | None:
    limits = error_limits(kernel, k, errors.elements)
    # A few elements may by chance be far smaller than a typical one, or far larger.
    norm = math.sqrt(errors.error_squares / max(errors.reference_squares, errors.elements * errors.scale**2))
    if not math.isfinite(norm):
        return f"on {data}, the output has a NaN or an infinity"
    if norm > limits.norm:
        return f"on {data}, the error by norm is {norm:.1e} and the limit is {limits.norm:.1e}"
    if errors.worst > limits.worst:
        return f"on {data}, the worst element's error is {errors.worst:.1e} and the limit is {limits.worst:.1e}"
    return None
