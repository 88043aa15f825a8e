"""The guard, which makes a fast kernel keep its accuracy: its constants, and the names of its buffers.

A *line* is a row of A or a column of B. The guard measures every line, scales it by a power of two, and marks those
that the fast kernel cannot be trusted with. A classical kernel then computes the marked lines of C, or all of C.
It measures in a launch of its own (derive/guarded.py), or in presum jobs on the side (derive/balanced.py).
docs/accuracy.md derives the thresholds, and the headers in include/subcuber/guard/ are the device's side.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from subcuber.spec import F16, Kernel

STATUS = "status"  # how much of C is marked, and whether pairs of lines were checked
MEASURES = ROW_MEASURES, COLUMN_MEASURES = "row_measures", "column_measures"
MARKS = "marks"  # for each entry of the batch: a flag and a count of failures for each line, and lists of lines
A_MAGNITUDES, B_MAGNITUDES = "a_magnitudes", "b_magnitudes"
FAILURES = "failures"  # a bit for each element of C, or for each few
SCALES = "row_scales", "column_scales"  # in floating point: the power of two that each line is divided by, or 0
SQUARES = "row_squares", "column_squares"  # what jobs on the side have measured

STATUS_WORDS, MEASURE_WORDS, MARK_ROWS = 12, 4, 6  # the sizes of the structs in guard/state.cuh


PAIR_TILE = 128  # lines, and sampled values of k
SAMPLE_RUN, SAMPLE_PERIOD = 32, 128  # of each period of k, one run is sampled
REPAIRED_PARTS = 4  # once more than one part in this many of C is marked, all of it is computed classically

# For lines that are measured on the side.
LONG_STRIP, SHORT_STRIP = 512, 64  # values of k: where they are contiguous, and where they are not
EVEN_GAP = 0.6  # lines whose norms differ by no more than 2 to this power are summed as they are
LARGEST_NORM = 2.0**50  # so that no product of two lines overflows in f32
LEAST_LENGTH = 2**14  # a shorter line is held to the least norm of one this long


class PairLimits(NamedTuple):
    """The digits that two lines lose cost `loss` sqrt(k) u times their norms. A classical product's bound has room for
    `roundoffs_per_term` k + `spare_roundoffs` times u times the dot product of their magnitudes."""

    loss: float
    roundoffs_per_term: float
    spare_roundoffs: float
    least_cosine: float
    magnitude_steps: int  # of a sampled magnitude, in the RMS of its line

    def needed_cosine(self, k: int) -> float:
        roundoffs = self.roundoffs_per_term * k + self.spare_roundoffs
        return min(self.loss * math.sqrt(k) / roundoffs, 2) if roundoffs > 0 else 2


class PairCheck(NamedTuple):
    """The check that a row and a column meet enough for the digits that they lose."""

    limits: PairLimits
    # Takes the lines' magnitudes, exponents and scaled norms. Gives those that it trusts, and those that lose digits.
    inspect: Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    contents: str  # the C++ type that does the same
    header: str


class Guard(NamedTuple):
    scaled_norm: float  # each line is scaled to a 2-norm between half of this and this
    row_constant: float  # c in the bound of accuracy="row"
    # Where jobs sum the lines in floating point: the exponent of the largest scale that leaves a result finite.
    # With None the encoding applies the measures itself, and no sum can overflow.
    largest_scale: int | None
    repaired_parts: int  # 0 where one marked line leaves all of C to the fallback
    pairs: PairCheck | None = None
    may_measure_on_the_side: bool = False


def floating_guard(kernel: Kernel) -> Guard:
    """The guard of a kernel whose operands are floating-point numbers."""
    precision = kernel.precision
    norm = 2.0**15 if precision.operand is F16 else 1.0  # no element then overflows, and few come near the subnormals
    largest_scale = math.frexp(precision.scalar.largest / (norm**2 if precision.converts else 1))[1] - 8
    repaired_parts = 0 if kernel.dtype.size == 2 else REPAIRED_PARTS  # a repair has no use of the 16-bit tensor cores
    return Guard(norm, 16 * math.prod(scheme.stability for scheme in kernel.schemes), largest_scale, repaired_parts)


def least_rms(kernel: Kernel) -> float:
    """An unscaled line needs this RMS, to keep f16's sums, and bf16's products, clear of the subnormals."""
    return 2.0**-12 if kernel.precision.operand is F16 else 2.0**-57


def row_error(kernel: Kernel, guard: Guard, k: int) -> float:
    """The bound of accuracy="row" for a floating-point kernel, and lines of norm 1."""
    return guard.row_constant * (kernel.precision.operand.roundoff + k * kernel.precision.accumulator.roundoff)


def marked_share(kernel: Kernel, marked: int, limit: int) -> float:
    """The share of C that was computed classically, from the two counts that start guard/state.cuh's Status."""
    return 1.0 if marked > limit else marked / max(limit * (REPAIRED_PARTS if kernel.guard else 1), 1)
