"""The guard in NumPy, for the interpreter. It finds exactly the GPU's scales, and the same marks but for ties."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from subcuber.plan.guard import (
    EVEN_GAP,
    LARGEST_NORM,
    LEAST_LENGTH,
    REPAIRED_PARTS,
    SAMPLE_PERIOD,
    SAMPLE_RUN,
    PairLimits,
    large_whole_norm,
    largest_unit,
    least_rms,
    pair_limits,
    repaired_parts,
    row_error,
    scaled_norm,
)
from subcuber.spec.schedule import Kernel

DIGIT_BITS = 8  # guard/measure.cuh describes digits and windows
LOWEST_WINDOWS = {4: 4, 8: 9}  # by the size of a scalar: a smaller line's scale would not be a finite number
SLACK = 2.0**-18  # for the roundings of a measure, each of which must err to the safe side


class Measures(NamedTuple):
    scaled: np.ndarray  # each line times 2^exponent, and zeros in place of an untrusted one
    exponents: np.ndarray
    norms: np.ndarray  # not below the 2-norms of the scaled lines
    # Not below the angle between a line's magnitudes and a constant line; -inf for zeros, and inf if untrusted.
    tilts: np.ndarray
    # These two are found before scaling, in which an element may underflow.
    has_parts: tuple[np.ndarray, ...] = ()  # for the real part, and for the imaginary one: whether it is not all zeros
    smallest: np.ndarray = np.zeros(())  # the least magnitude that is not zero


class Marks(NamedTuple):
    rows: np.ndarray
    cols: np.ndarray

    @property
    def elements(self) -> np.ndarray:
        return self.rows[..., :, None] | self.cols[..., None, :]

    @property
    def refuse_all(self) -> bool:
        m, n = self.rows.shape[-1], self.cols.shape[-1]
        return bool(self.rows.sum() * n + self.cols.sum() * m > self.rows.size * n // REPAIRED_PARTS)


def times_power_of_two(values: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    if not np.iscomplexobj(values):
        return np.ldexp(values, exponents)
    result = np.ldexp(values.real, exponents).astype(values.dtype)
    result.imag = np.ldexp(values.imag, exponents)
    return result


def measure_lines(lines: np.ndarray, kernel: Kernel) -> Measures:
    """Lines run along the last axis."""
    # A complex line is measured as a real one of twice the length. That understates how even its magnitudes are.
    sizes = np.abs(np.concatenate([lines.real, lines.imag], axis=-1) if np.iscomplexobj(lines) else lines)
    k, bias = sizes.shape[-1], 1 - np.finfo(sizes.dtype).minexp
    largest = sizes.max(axis=-1, initial=0)
    windows = (np.frexp(largest)[1] - 1 + bias) // DIGIT_BITS
    is_usual = np.isfinite(largest) & (largest > 0) & (windows >= LOWEST_WINDOWS[sizes.dtype.itemsize])
    shifts = np.where(is_usual, bias + DIGIT_BITS * (1 - windows), 0)
    digits = np.ldexp(np.where(is_usual[..., None], sizes, 0), shifts[..., None]).astype(np.uint64)
    total = digits.sum(axis=-1)
    squares = (np.square(digits).sum(axis=-1) + 2 * total + np.uint64(max(k, 1))).astype(np.float64)
    growth = (np.frexp(scaled_norm(kernel) ** 2 / squares)[1] - 1) // 2
    if not kernel.moduli:
        is_usual &= shifts + growth >= -largest_unit(kernel)
    norms = (np.ldexp(np.sqrt(squares), growth) * (1 + SLACK)).astype(np.float32)
    if kernel.moduli and pair_limits(kernel):  # guard/contents.cuh says why these lines are not trusted
        is_rounded = (shifts + growth < 0) & (norms < np.ldexp(large_whole_norm(kernel), shifts + growth))
        is_usual &= (np.count_nonzero(sizes, axis=-1) > 1) & ~(is_rounded & (sizes == np.rint(sizes)).all(axis=-1))
    exponents = np.where(is_usual, shifts + growth, 0)
    tilts = np.arccos(total / np.sqrt(squares * max(k, 1))) + SLACK
    return Measures(
        times_power_of_two(np.where(is_usual[..., None], lines, 0), exponents[..., None]),
        exponents,
        norms,
        np.where(is_usual, tilts, np.where(largest == 0, -np.inf, np.inf)),
        tuple(np.any(part, axis=-1) for part in np.split(sizes, kernel.schedule.dtype.parts, axis=-1)),
        sizes.min(axis=-1, initial=np.inf, where=sizes > 0),
    )


def balance_lines(lines: np.ndarray, kernel: Kernel, apart: int) -> Measures:
    """The measures of a Plan that takes them on the side. Lines `apart` from each other are summed together."""
    norms = np.linalg.norm(lines.astype(np.float64), axis=-1)
    firsts = norms.copy()
    for start in range(apart, norms.shape[-1], apart):
        own = firsts[..., start : start + apart]
        earlier = firsts[..., start - apart : start][..., : own.shape[-1]]
        own[...] = np.where(earlier == 0, own, earlier)
    with np.errstate(divide="ignore"):
        gaps = np.log2(firsts) - np.log2(norms)
        room = np.maximum(np.floor(np.log2(kernel.schedule.precision.result.largest / norms) - SLACK), 0)
    exponents = np.where(np.abs(gaps) <= EVEN_GAP, 0, np.minimum(np.rint(gaps), room))
    least = least_rms(kernel) * math.sqrt(max(lines.shape[-1], LEAST_LENGTH))
    is_usual = (norms >= least) & (norms <= LARGEST_NORM) & (gaps - exponents <= 1)
    exponents = np.where(is_usual, exponents, 0).astype(np.int32)
    tilts = np.where(is_usual, 0, np.where(norms == 0, -np.inf, np.inf))
    return Measures(np.ldexp(lines, exponents[..., None]), exponents, np.ldexp(norms, exponents), tilts)


def mark_lines(rows: Measures, cols: Measures, kernel: Kernel) -> Marks:
    marks = Marks(rows.tilts == np.inf, cols.tilts == np.inf)
    batch = np.broadcast_shapes(rows.tilts.shape[:-1], cols.tilts.shape[:-1])
    found = [marks, Marks(np.zeros((*batch, 1), bool), np.zeros((*batch, 1), bool))]
    if limits := pair_limits(kernel):
        found.append(_blamed(_failed_pairs(rows, cols, kernel, limits)))
    if not kernel.schedule.precision.is_exact:
        found.append(_too_large(rows, cols, kernel))
    marks = Marks._make(reduce(np.logical_or, side) for side in zip(*found, strict=True))
    is_refused = not repaired_parts(kernel) and (marks.rows.any() or marks.cols.any())
    return Marks(marks.rows | is_refused, marks.cols | is_refused)


def _failed_pairs(rows: Measures, cols: Measures, kernel: Kernel, limits: PairLimits) -> np.ndarray:
    """Those whose cosine neither the tilts nor the sample show to be large enough, in each part that has terms."""
    k = rows.scaled.shape[-1]
    needed, tilts = limits.needed_cosine(k), rows.tilts[..., :, None] + cols.tilts[..., None, :]
    in_doubt = np.isfinite(tilts) & (tilts > math.acos(min(max(needed, limits.least_cosine), 1)) - SLACK)
    if kernel.is_tf32:
        lossy_rows, lossy_cols = (np.ldexp(x.smallest, x.exponents) < 2.0**-14 for x in (rows, cols))
        in_doubt &= lossy_rows[..., :, None] | lossy_cols[..., None, :]
    if not in_doubt.any():
        return in_doubt
    least = max(needed, limits.least_cosine * SAMPLE_RUN / SAMPLE_PERIOD) * limits.magnitude_steps**2 * k
    a, b = _sampled_parts(rows, limits), _sampled_parts(cols, limits)
    failed = np.zeros_like(in_doubt)
    for part in range(len(a)):
        pairs = [(a[of_a], b[of_a ^ part]) for of_a in range(len(a))]
        has_terms = sum(x_exists[..., :, None] & y_exists[..., None, :] for (_, x_exists), (_, y_exists) in pairs) > 0
        failed |= in_doubt & has_terms & (sum(x @ y.mT for (x, _), (y, _) in pairs) <= least)
    return failed


def _sampled_parts(lines: Measures, limits: PairLimits) -> list[tuple[np.ndarray, np.ndarray]]:
    """For the real part, and for the imaginary one: its sampled magnitudes, and which lines have it at all."""
    position = np.arange(k := lines.scaled.shape[-1])
    is_sampled = position % SAMPLE_PERIOD // SAMPLE_RUN == position // SAMPLE_PERIOD % (SAMPLE_PERIOD // SAMPLE_RUN)
    steps = limits.magnitude_steps * math.sqrt(k) * (1 - SLACK) / lines.norms[..., None].astype(np.float64)
    parts = (lines.scaled.real, lines.scaled.imag) if np.iscomplexobj(lines.scaled) else (lines.scaled,)
    return [
        (np.minimum(np.floor(np.abs(part[..., is_sampled]) * steps), 255), exists)
        for part, exists in zip(parts, lines.has_parts, strict=True)
    ]


def _blamed(failures: np.ndarray) -> Marks:
    """Of each pair that failed, the line that failed with the larger share of its partners."""
    m, n = failures.shape[-2:]
    blames_row = failures.sum(axis=-1, keepdims=True) * m >= failures.sum(axis=-2, keepdims=True) * n
    return Marks((failures & blames_row).any(axis=-1), (failures & ~blames_row).any(axis=-2))


def _too_large(rows: Measures, cols: Measures, kernel: Kernel) -> Marks:
    """Where the largest row and column could have an error that overflows C, each side gives up half of the excess."""
    precision, error = kernel.schedule.precision, row_error(kernel, rows.scaled.shape[-1])
    a, b = (
        np.where(np.isfinite(x.tilts), np.log2(x.norms + (x.norms == 0)) - x.exponents, -np.inf) for x in (rows, cols)
    )
    a_top, b_top = a.max(axis=-1, keepdims=True), b.max(axis=-1, keepdims=True)
    excess = a_top + b_top - (math.log2(precision.result.largest) - math.log2(error))
    return Marks(a > a_top - excess / 2, b > b_top - excess / 2)
