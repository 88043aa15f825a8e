"""The guard, which makes a fast kernel keep its accuracy: its constants, and the names of its buffers.

A *line* is a row of A or a column of B. The guard measures every line, scales it by a power of two, and marks those
that the fast kernel cannot be trusted with. A classical kernel then computes the marked lines of C, or all of C.
It measures in a launch of its own (derive/guarded.py), or in presum jobs on the side (derive/balanced.py).
docs/internals.md derives the thresholds, and the headers in include/subcuber/guard/ are the device's side.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from subcuber.spec import F16, Kernel
from subcuber.spec.profile import H100

STATUS = "status"  # how much of C is marked, and whether pairs of lines were checked
MEASURES = ROW_MEASURES, COLUMN_MEASURES = "row_measures", "column_measures"
MARKS = "marks"  # for each entry of the batch: a flag and a count of failures for each line, and lists of lines
A_MAGNITUDES, B_MAGNITUDES = "a_magnitudes", "b_magnitudes"
FAILURES = "failures"  # a bit for each element of C, or for each few
SCALES = "row_scales", "column_scales"  # in floating point: the power of two that each line is divided by, or 0
OUTLIERS = "row_outliers", "column_outliers"  # the values of k at which each line has one
K_EXPONENTS = "k_exponents"  # the power of two that each column of A is multiplied by, and that row of B divided by
REPAIR_PARTS, REPAIR_COUNTS = "repair_parts", "repair_counts"  # tiles' sums over parts of k, and how many are finished
SQUARES = "row_squares", "column_squares"  # what jobs on the side have measured

STATUS_WORDS, MEASURE_WORDS, MARK_ROWS = 18, 4, 6  # the sizes of the structs in guard/state.cuh

PAIR_TILE = 128  # lines, and sampled values of k
SAMPLE_RUN, SAMPLE_PERIOD = 32, 128  # of each period of k, one run is sampled

MOST_OUTLIERS = 8  # in a line
TERMS_PER_OUTLIER = 512  # a line has one at most for so many real numbers, since it may cost half as many terms
WIDEST_K_SPANS = {4: 30, 8: 127}  # the largest exponent along k, by the size of a real number

PER_REPAIRED_TERM = 1.1  # its time, where that of a term in a whole classical product is 1
LEAST_REPAIRED = 1 / 8  # this share of C is always repaired, since a prediction may be off by as much
REPAIR_TILE = 128 * 128  # the most real numbers in a tile of the repair
STREAMING_SHARE = 0.7  # of the memory's rate
# A fringe is one row of the repair's warps. It pays where it saves this much padding, and is a small share of its side.
WIDEST_FRINGE, LEAST_SAVED_LINES, LEAST_FRINGED_SIDE = 64, 512, 4096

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
    # Takes the lines' magnitudes, exponents and scaled norms, and the span of the exponents along k. Gives the lines
    # that it trusts, and those that lose digits.
    inspect: Callable[[np.ndarray, np.ndarray, np.ndarray, int], tuple[np.ndarray, np.ndarray]]
    contents: str  # the C++ type that does the same
    header: str


class FastTime(NamedTuple):
    """What a fast kernel takes once the marks are known, where one term of a classical product takes 1."""

    per_term: float
    per_operand: float  # for each element of A and of B
    per_result: float
    per_repaired_term: float
    least_repaired: float

    def repaired_share(self, m: int, n: int, k: int) -> float:
        """The share of C up to which the fast kernel and a repair are predicted to beat a classical product."""
        fast = self.per_term + self.per_operand * (1 / m + 1 / n) + self.per_result / max(k, 1)
        return max((1 - fast) / self.per_repaired_term, self.least_repaired)


class Guard(NamedTuple):
    scaled_norm: float  # each line is scaled to a 2-norm between half of this and this
    row_constant: float  # c in the bound of accuracy="row"
    # Where jobs sum the lines in floating point: the exponent of the largest scale that leaves a result finite.
    # With None the encoding applies the measures itself, and no sum can overflow.
    largest_scale: int | None
    fast_time: FastTime | None  # None where nothing is repaired, and one marked line leaves all of C to the fallback
    pairs: PairCheck | None = None
    takes_outliers: bool = False  # and equilibrates along k, where the call has both operands to itself
    may_measure_on_the_side: bool = False
    repairs_fringes: bool = False  # whether a few lines past whole blocks are marked, in place of padding every block


def floating_guard(kernel: Kernel) -> Guard:
    """The guard of a kernel whose operands are floating-point numbers."""
    precision = kernel.precision
    norm = 2.0**15 if precision.operand is F16 else 1.0  # no element then overflows, and few come near the subnormals
    largest_scale = math.frexp(precision.scalar.largest / (norm**2 if precision.converts else 1))[1] - 8
    time = None if kernel.dtype.size == 2 else fast_time(kernel)  # a repair has no use of the 16-bit tensor cores
    return Guard(norm, 16 * math.prod(scheme.stability for scheme in kernel.schemes), largest_scale, time)


def fast_time(kernel: Kernel) -> FastTime:
    """It has an H100's rates on every card, so that a kernel's results do not depend on a profile."""
    dtype, planes = kernel.dtype, kernel.planes.total
    m, k, n = kernel.dims
    products = planes * math.prod(scheme.rank for scheme in kernel.schemes)
    classical = H100.native_rates(dtype).cublas / dtype.parts**2
    per_byte = classical / 2 * H100.multiprocessors / (STREAMING_SHARE * H100.memory_rate)
    size, mirrors = kernel.precision.operand.size, 1 + kernel.variant.gram  # a Gram matrix's marks count twice
    return FastTime(
        round(products / (m * k * n) * classical / kernel.encoding.rates(kernel, H100).engine, 2),
        round(per_byte * (dtype.size + size * products / (min(m, n) * k)), 0),
        round(per_byte * (dtype.size + 2 * size * (planes - 1)), 0),
        PER_REPAIRED_TERM * mirrors,
        LEAST_REPAIRED,
    )


def least_rms(kernel: Kernel) -> float:
    """An unscaled line needs this RMS, to keep f16's sums, and bf16's products, clear of the subnormals."""
    return 2.0**-12 if kernel.precision.operand is F16 else 2.0**-57


def row_error(kernel: Kernel, guard: Guard, k: int) -> float:
    """The bound of accuracy="row" for a floating-point kernel, and lines of norm 1."""
    return guard.row_constant * (kernel.precision.operand.roundoff + k * kernel.precision.accumulator.roundoff)


def marked_share(marked: int, limit: int, elements: int) -> float:
    """The share of C that was computed classically, from the three counts that start guard/state.cuh's Status."""
    return 1.0 if marked > limit else marked / max(elements, 1)
