"""Outliers and equilibration in NumPy, for the interpreter. They follow guard/measure.cuh and guard/equilibrate.cuh."""

import math

import numpy as np

from subcuber.plan.check.marking import Measures, measure_lines
from subcuber.plan.guard import MOST_OUTLIERS, TERMS_PER_OUTLIER, WIDEST_K_SPANS, Guard

THREADS = 32  # that share a line
OUTLIER_BITS = 3  # by which an outlier passes the ninth largest of the threads' largest elements
NO_SIZE = -(2**30)


def find_outliers(lines: np.ndarray, guard: Guard) -> np.ndarray:
    """Whether each element is one. Lines run along the last axis."""
    sizes, k = _larger_parts(lines), lines.shape[-1]
    keys = (sizes.view(f"u{sizes.itemsize}") >> (8 * sizes.itemsize - 16)).astype(np.int32)
    padded = np.pad(keys, [(0, 0)] * (keys.ndim - 1) + [(0, THREADS - k % THREADS)])
    tops = np.sort(padded.reshape(*keys.shape[:-1], -1, THREADS).max(axis=-2))
    per_exponent = 2 ** (15 - np.finfo(sizes.dtype).nexp)
    outliers = keys > tops[..., -1 - MOST_OUTLIERS, None] + OUTLIER_BITS * per_exponent
    most = min(max(k * (1 + np.iscomplexobj(lines)) // TERMS_PER_OUTLIER, 1), MOST_OUTLIERS)
    outliers &= (np.isfinite(sizes).all(axis=-1) & (outliers.sum(axis=-1) <= most))[..., None]
    if outliers.any():
        outliers &= (measure_lines(np.where(outliers, 0, lines), guard).angles < np.inf)[..., None]
    return outliers


def outlier_terms(a: np.ndarray, rest_of_a: np.ndarray, b: np.ndarray, rest_of_b: np.ndarray) -> np.ndarray:
    """What the product of the rests lacks. It is of no use in a line that is not finite."""
    return (a - rest_of_a) @ b + rest_of_a @ (b - rest_of_b)


def k_exponents(rows: Measures, cols: Measures, guard: Guard) -> np.ndarray:
    """For each k, the power of two that evens out A's column and B's row, where one of them is unusually small."""
    k, real = rows.scaled.shape[-1], rows.scaled.real
    largest = (_larger_parts(lines.scaled).reshape(-1, k).max(axis=0) for lines in (rows, cols))
    a, b = (np.where(each > 0, np.frexp(each)[1] - 1, NO_SIZE) for each in largest)
    usual = (math.frexp(guard.scaled_norm**2 / (k * (1 + np.iscomplexobj(rows.scaled))))[1] - 1) // 2 - 2
    least, span = np.minimum(a, b), WIDEST_K_SPANS[real.itemsize]
    return np.where((least > NO_SIZE) & (least < usual), np.trunc((b - a) / 2).clip(-span, span), 0).astype(np.int32)


def _larger_parts(lines: np.ndarray) -> np.ndarray:
    return np.maximum(abs(lines.real), abs(lines.imag))
