"""The guard in NumPy, for the interpreter. It finds exactly the GPU's scales, and the same marks but for ties."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from subcuber.plan.geometry import fringes
from subcuber.plan.guard import (
    EVEN_GAP,
    LARGEST_NORM,
    LEAST_LENGTH,
    SAMPLE_PERIOD,
    SAMPLE_RUN,
    Guard,
    PairLimits,
    least_rms,
    row_error,
)
from subcuber.spec import Kernel

DIGIT_BITS = 8  # guard/digit_sums.cuh describes digits and windows
LOWEST_WINDOWS = {4: 4, 8: 9}  # by the size of a scalar: a smaller line's scale would not be a finite number
SLACK = 2.0**-18  # for the roundings of a measure, each of which must err to the safe side


class Measures(NamedTuple):
    scaled: np.ndarray  # each line times 2^exponent, and zeros in place of an untrusted one
    exponents: np.ndarray
    norms: np.ndarray  # not below the 2-norms of the scaled lines
    # Not below the angle between a line's magnitudes and a constant line; -inf for zeros, and inf if untrusted.
    angles: np.ndarray
    # These two are found before scaling, in which an element may underflow.
    has_parts: tuple[np.ndarray, ...] = ()  # for the real part, and for the imaginary one: whether it is not all zeros
    loses_digits: np.ndarray = np.zeros((), bool)


class Samples(NamedTuple):
    in_doubt: np.ndarray  # for each pair of lines
    least_product: float  # of two lines' samples, above which they pass
    # For each part of A's lines, and of B's: its sampled magnitudes, and which lines have it at all.
    rows: list[tuple[np.ndarray, np.ndarray]]
    cols: list[tuple[np.ndarray, np.ndarray]]


class Marks(NamedTuple):
    rows: np.ndarray
    cols: np.ndarray
    fall_back: bool = False

    @property
    def elements(self) -> np.ndarray:
        return self.rows[..., :, None] | self.cols[..., None, :]


def times_power_of_two(values: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    if not np.iscomplexobj(values):
        return np.ldexp(values, exponents)
    result = np.ldexp(values.real, exponents).astype(values.dtype)
    result.imag = np.ldexp(values.imag, exponents)
    return result


def _sizes(lines: np.ndarray) -> np.ndarray:
    """A complex line is measured as a real one of twice the length. That understates how even its magnitudes are."""
    return np.abs(np.concatenate([lines.real, lines.imag], axis=-1) if np.iscomplexobj(lines) else lines)


def measure_lines(lines: np.ndarray, guard: Guard, k_exponents: np.ndarray | None = None) -> Measures:
    """Lines run along the last axis. `k_exponents` first scale each place in them."""
    span = 0 if k_exponents is None else int(abs(k_exponents).max())
    contents = _sizes(lines)
    sizes = _sizes(times_power_of_two(lines, k_exponents)) if k_exponents is not None else contents
    k, bias = sizes.shape[-1], 1 - np.finfo(sizes.dtype).minexp
    largest = sizes.max(axis=-1, initial=0)
    windows = (np.frexp(largest)[1] - 1 + bias) // DIGIT_BITS
    is_usual = np.isfinite(largest) & (largest > 0) & (windows >= LOWEST_WINDOWS[sizes.dtype.itemsize])
    shifts = np.where(is_usual, bias + DIGIT_BITS * (1 - windows), 0)
    digits = np.ldexp(np.where(is_usual[..., None], sizes, 0), shifts[..., None]).astype(np.uint64)
    total = digits.sum(axis=-1)
    squares = (np.square(digits).sum(axis=-1) + 2 * total + np.uint64(max(k, 1))).astype(np.float64)
    loses_digits = np.zeros((), bool)
    growth = (np.frexp(guard.scaled_norm**2 / squares)[1] - 1) // 2
    if guard.largest_scale is not None:
        is_usual &= shifts + growth >= -guard.largest_scale
    if span:
        is_usual &= abs(shifts + growth) + span < bias
    norms = (np.ldexp(np.sqrt(squares), growth) * (1 + SLACK)).astype(np.float32)
    if guard.pairs:
        is_trusted, loses_digits = guard.pairs.inspect(contents, shifts + growth, norms, span)
        is_usual &= is_trusted
    exponents = np.where(is_usual, shifts + growth, 0)
    angles = np.arccos(total / np.sqrt(squares * max(k, 1))) + SLACK
    return Measures(
        times_power_of_two(
            np.where(is_usual[..., None], lines, 0), exponents[..., None] + (k_exponents if span else 0)
        ),
        exponents,
        norms,
        np.where(is_usual, angles, np.where(contents.any(axis=-1), np.inf, -np.inf)),
        tuple(np.any(part, axis=-1) for part in np.split(contents, 1 + np.iscomplexobj(lines), axis=-1)),
        np.broadcast_to(loses_digits, largest.shape),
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
        room = np.maximum(np.floor(np.log2(kernel.precision.stored.largest / norms) - SLACK), 0)
    exponents = np.where(np.abs(gaps) <= EVEN_GAP, 0, np.minimum(np.rint(gaps), room))
    least = least_rms(kernel) * math.sqrt(max(lines.shape[-1], LEAST_LENGTH))
    is_usual = (norms >= least) & (norms <= LARGEST_NORM) & (gaps - exponents <= 1)
    exponents = np.where(is_usual, exponents, 0).astype(np.int32)
    angles = np.where(is_usual, 0, np.where(norms == 0, -np.inf, np.inf))
    return Measures(np.ldexp(lines, exponents[..., None]), exponents, np.ldexp(norms, exponents), angles)


def pairs_in_doubt(rows: Measures, cols: Measures, limits: PairLimits) -> np.ndarray:
    """The pairs whose cosine the angles do not show to be large enough."""
    cosine = max(limits.needed_cosine(rows.scaled.shape[-1]), limits.least_cosine)
    angles = rows.angles[..., :, None] + cols.angles[..., None, :]
    is_wide = np.isfinite(angles) & (angles > math.acos(min(cosine, 1)) - SLACK)
    return is_wide & (rows.loses_digits[..., :, None] | cols.loses_digits[..., None, :])


def sample_lines(rows: Measures, cols: Measures, limits: PairLimits) -> Samples:
    k, in_doubt = rows.scaled.shape[-1], pairs_in_doubt(rows, cols, limits)
    needed = limits.needed_cosine(k)
    least = max(needed, limits.least_cosine * SAMPLE_RUN / SAMPLE_PERIOD) * limits.magnitude_steps**2 * k
    a, b = (_sampled_parts(lines, limits) if in_doubt.any() else [] for lines in (rows, cols))
    return Samples(in_doubt, least, a, b)


def failed_pairs(samples: Samples) -> np.ndarray:
    """A pair in doubt must pass in each part of its element that has terms."""
    in_doubt, least, a, b = samples
    failed = np.zeros_like(in_doubt)
    for part in range(len(a)):
        pairs = [(a[of_a], b[of_a ^ part]) for of_a in range(len(a))]
        has_terms = sum(x_exists[..., :, None] & y_exists[..., None, :] for (_, x_exists), (_, y_exists) in pairs) > 0
        failed |= in_doubt & has_terms & (sum(x @ y.mT for (x, _), (y, _) in pairs) <= least)
    return failed


def mark_lines(rows: Measures, cols: Measures, failures: np.ndarray | None, kernel: Kernel) -> Marks:
    guard = kernel.guard
    assert guard
    batch = np.broadcast_shapes(rows.angles.shape[:-1], cols.angles.shape[:-1])
    none = np.zeros((*batch, 1), bool)
    m, n, k = rows.angles.shape[-1], cols.angles.shape[-1], rows.scaled.shape[-1]
    last_rows, last_cols = fringes(kernel, m, n)
    fringe = Marks(none | (np.arange(m) >= m - last_rows), none | (np.arange(n) >= n - last_cols))
    found = [Marks(rows.angles == np.inf, cols.angles == np.inf), fringe]
    if failures is not None:
        found.append(_blamed(failures))
    if guard.largest_scale is not None:
        found.append(_too_large(rows, cols, kernel, guard))
    of_a, of_b = reduce(np.logical_or, (x.rows for x in found)), reduce(np.logical_or, (x.cols for x in found))
    share = guard.fast_time.repaired_share(m, n, k) if guard.fast_time else 0
    falls_back = bool(of_a.sum() * n + of_b.sum() * m > int(of_a.size * n * share))
    marks_all = falls_back and not guard.fast_time
    return Marks(of_a | marks_all, of_b | marks_all, falls_back)


def _sampled_parts(lines: Measures, limits: PairLimits) -> list[tuple[np.ndarray, np.ndarray]]:
    position = np.arange(k := lines.scaled.shape[-1])
    is_sampled = position % SAMPLE_PERIOD // SAMPLE_RUN == position // SAMPLE_PERIOD % (SAMPLE_PERIOD // SAMPLE_RUN)
    to_steps = limits.magnitude_steps * math.sqrt(k) * (1 - SLACK) / lines.norms[..., None].astype(np.float64)
    parts = (lines.scaled.real, lines.scaled.imag) if np.iscomplexobj(lines.scaled) else (lines.scaled,)
    return [
        (np.minimum(np.floor(np.abs(part[..., is_sampled]) * to_steps), 255), exists)
        for part, exists in zip(parts, lines.has_parts, strict=True)
    ]


def _blamed(failures: np.ndarray) -> Marks:
    """Marks, of each pair that failed, the line that failed with the larger share of its partners."""
    m, n = failures.shape[-2:]
    blames_row = failures.sum(axis=-1, keepdims=True) * m >= failures.sum(axis=-2, keepdims=True) * n
    return Marks((failures & blames_row).any(axis=-1), (failures & ~blames_row).any(axis=-2))


def _too_large(rows: Measures, cols: Measures, kernel: Kernel, guard: Guard) -> Marks:
    """Where the largest row and column could have an error that overflows C, each side gives up half of the excess."""
    precision, error = kernel.precision, row_error(kernel, guard, rows.scaled.shape[-1])
    a, b = (
        np.where(np.isfinite(x.angles), np.log2(x.norms + (x.norms == 0)) - x.exponents, -np.inf) for x in (rows, cols)
    )
    a_top, b_top = a.max(axis=-1, keepdims=True), b.max(axis=-1, keepdims=True)
    excess = a_top + b_top - (math.log2(precision.stored.largest) - math.log2(error))
    return Marks(a > a_top - excess / 2, b > b_top - excess / 2)
