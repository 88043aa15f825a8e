"""The guard, which makes a fast kernel keep its accuracy: its constants, and the names of its buffers and tasks.

A *line* is a row of A or a column of B. The guard measures every line, scales it by a power of two, and marks those
that the fast kernel cannot be trusted with. A classical kernel then computes the marked lines of C, or all of C.
It measures in a launch of its own (derive/guarded.py), or in presum jobs on the side (derive/balanced.py).
docs/accuracy.md derives the thresholds, and the headers in include/subcuber/guard/ are the device's side.
"""

import math
from enum import StrEnum
from typing import NamedTuple

from subcuber.spec.dtypes import F16
from subcuber.spec.precision import Accuracy
from subcuber.spec.schedule import Kernel

VERDICT = "verdict"  # how much of C is marked, and whether pairs of lines were checked
ROW_MEASURES, COLUMN_MEASURES = "row_measures", "column_measures"
MARKS = "marks"  # for each entry of the batch: a flag and a count of failures for each line, and lists of lines
A_MAGNITUDES, B_MAGNITUDES = "a_magnitudes", "b_magnitudes"
FAILURES = "failures"  # a bit for each element of C
UNITS = "row_units", "column_units"  # in floating point: the power of two that each line is divided by, or 0
SQUARES = "row_squares", "column_squares"  # what jobs on the side have measured

VERDICT_WORDS, MEASURE_WORDS, MARK_ROWS = 12, 4, 6  # the sizes of the structs in guard/state.cuh


class Task(StrEnum):
    """What a launch of the guard does, in the order in which they run."""

    MEASURE = "measure"
    SAMPLE = "sample"  # stores a sample of each line's magnitudes, if the measures leave any pair of lines in doubt
    PAIR = "pair"  # multiplies those, to find the pairs of a row and a column that meet too little
    MARK = "mark"
    BALANCE = "balance"  # takes the place of all the above where the lines were measured on the side
    REPAIR = "repair"


PAIR_TILE = 128  # lines, and sampled values of k
SAMPLE_RUN, SAMPLE_PERIOD = 32, 128  # of each period of k, one run is sampled
# The cosine between two lines' magnitudes, under which residues would err far more than a classical product.
LEAST_COSINE = 1 / 64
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


def pair_limits(kernel: Kernel) -> PairLimits | None:
    """None where the guard checks no pairs of lines."""
    precision, norm = kernel.schedule.precision, scaled_norm(kernel)
    if kernel.is_tf32 and not kernel.level:  # f16's subnormals are whole multiples of 2^-24
        return PairLimits(2.01 * 2.0**-24 / (norm * precision.roundoff), 0.0, 0.25, 0.0, 256)
    if kernel.accuracy is not Accuracy.ELEMENT:
        return None
    loss = 2.01 * math.sqrt(precision.stored.parts) / (norm * precision.roundoff)
    return PairLimits(loss, 1.0, -3.0, LEAST_COSINE, 16)


def large_whole_norm(kernel: Kernel) -> float:
    """From this norm on, a line of whole numbers passes the check only with a sum too large to be exact anyway."""
    return SAMPLE_PERIOD / SAMPLE_RUN / LEAST_COSINE / (2 * kernel.schedule.precision.roundoff)


def least_rms(kernel: Kernel) -> float:
    """Of a line that keeps its scale: f16's sums must stay clear of its subnormals, and bf16's products of f32's."""
    return 2.0**-12 if kernel.schedule.precision.operand is F16 else 2.0**-57


def repaired_parts(kernel: Kernel) -> int:
    """0 where one marked line refuses the whole product: a repair has no use of the 16-bit tensor cores."""
    return REPAIRED_PARTS if kernel.is_guarded and kernel.schedule.dtype.size != 2 else 0


def scaled_norm(kernel: Kernel) -> float:
    """Each line is scaled to a 2-norm between half of this and this."""
    if kernel.moduli:
        return kernel.moduli.largest_norm
    # No element then overflows, and few come near the subnormals.
    return 2.0**15 if kernel.schedule.precision.operand is F16 else 1.0


def largest_unit(kernel: Kernel) -> int:
    """As a power of two. A result times its row's unit is then still finite."""
    scaled_result = scaled_norm(kernel) ** 2 if kernel.is_tf32 else 1
    return math.frexp(kernel.schedule.precision.scalar.largest / scaled_result)[1] - 8


def row_constant(kernel: Kernel) -> float:
    """c in the bound of accuracy="row"."""
    return 2 if kernel.schedule.precision.is_exact else 16 * math.prod(scheme.stability for scheme in kernel.schemes)


def row_error(kernel: Kernel, k: int) -> float:
    """That bound for a floating-point kernel, and lines of norm 1."""
    precision = kernel.schedule.precision
    return row_constant(kernel) * (precision.operand.roundoff + k * precision.accumulator.roundoff)


def marked_share(marked: int, limit: int) -> float:
    """The share of C that was computed classically, from the two counts that start guard/state.cuh's Verdict."""
    return 1.0 if marked > limit else marked / max(limit * REPAIRED_PARTS, 1)
