"""Lines scaled to integers, and taken modulo each of several numbers up to 256. A scheme is exact on them."""

import math
from functools import partial

import numpy as np

from subcuber.codegen.code import Code
from subcuber.encodings.residues.code import ResidueCode
from subcuber.encodings.residues.engines import ResidueCublas, ResidueMma, ResidueWgmma
from subcuber.encodings.residues.lowering import derive_encoded, in_groups
from subcuber.encodings.residues.model import ResidueMachine
from subcuber.encodings.residues.moduli import moduli_for, moduli_of
from subcuber.plan.check.arrays import ArrayMachine, Inputs
from subcuber.plan.guard import SAMPLE_PERIOD, SAMPLE_RUN, Guard, PairCheck, PairLimits, fast_time
from subcuber.plan.ir import Plan
from subcuber.spec import I32, U8, Accuracy, DType, Encoding, Engine, Layouts, Planes, Precision, Priority, Request
from subcuber.spec.profile import FAST_CLOCK, H100, PEAK_MARGIN, Profile, Rates, profile_for
from subcuber.spec.schedule import LONG_K, Family, Kernel
from subcuber.spec.stability import RMS_ROUNDOFF

# The cosine between two lines' magnitudes, under which residues would err far more than a classical product.
LEAST_COSINE = 1 / 64
REACHED_SHARE = 0.5  # of a card's 8-bit peak, by our engine


class Residues(Encoding):
    def precision(self, dtype: DType) -> Precision:
        return Precision(dtype, U8, I32, dtype)

    def accuracies(self, kernel: Kernel) -> tuple[Accuracy, ...]:
        """Scaling to integers gives "row" in any case."""
        return (Accuracy.ELEMENT,) if kernel.dtype.is_integer else (Accuracy.ELEMENT, Accuracy.ROW)

    def error_variances(self, kernel: Kernel, k: int) -> tuple[float, float]:
        if kernel.dtype.is_integer:
            return 0, 0
        # Both lines are rounded to integers, at a norm that is at worst half of the largest.
        to_integers = math.sqrt(2 * k * kernel.dtype.parts / 12) / (moduli_of(kernel).largest_norm / 2)
        return to_integers**2 + 2 * (RMS_ROUNDOFF * kernel.dtype.roundoff) ** 2, 0

    def guard(self, kernel: Kernel) -> Guard | None:
        if (dtype := kernel.dtype).is_integer:
            return None
        norm = moduli_of(kernel).largest_norm
        limits = PairLimits(2.01 * math.sqrt(dtype.parts) / (norm * dtype.roundoff), 1.0, -4.0, LEAST_COSINE, 16)
        # From this norm on, a line of whole numbers passes the check only with a sum too large to be exact anyway.
        large = round(SAMPLE_PERIOD / SAMPLE_RUN / LEAST_COSINE / (2 * dtype.roundoff))
        contents = f"residues::Contents<Plan, {large.bit_length() - 1}>"
        pairs = PairCheck(limits, partial(_inspect, float(large)), contents, "subcuber/residues/contents.cuh")
        checks = kernel.accuracy is Accuracy.ELEMENT
        # Only Hopper's repair is fast enough for a fringe.
        has_fringes = kernel.schedule.gpu == "hopper" and not kernel.variant.gram
        return Guard(norm, 2, None, fast_time(kernel), pairs if checks else None, checks, repairs_fringes=has_fringes)

    def engine(self, kernel: Kernel) -> Engine:
        if kernel.schedule.family is Family.CUBLAS_LEAF:
            return ResidueCublas(kernel)
        return ResidueWgmma(kernel) if kernel.schedule.gpu == "hopper" else ResidueMma(kernel)

    def planes(self, kernel: Kernel) -> Planes:
        moduli = moduli_of(kernel)
        is_bounded = kernel.dtype.is_integer and len(moduli.planes) > 1  # a longer sum may pass the moduli's range
        longest_k = kernel.variant.longest_k if is_bounded else LONG_K
        decoding_f64 = 0 if kernel.dtype.is_integer else moduli.decoding_f64
        return Planes(len(moduli.planes), len(moduli.values), longest_k, decoding_f64)

    def priority(self, dtype: DType, request: Request, profile: Profile | None) -> Priority:
        if profile and request.level is not None:  # what a level means follows the architecture, and not the card
            profile = profile_for(H100.name, profile.gpu)
        may_win = profile is None or _may_win(dtype, profile)
        if request.is_classical:
            return Priority.USUAL if dtype.is_integer else Priority.UNUSED
        if request.level is not None and (may_win or request.accuracy is Accuracy.ELEMENT):
            return Priority.PREFERRED
        return Priority.USUAL if may_win else Priority.UNUSED

    def rates(self, kernel: Kernel, profile: Profile) -> Rates:
        if not profile.peaks:
            return profile.rates["int8"]
        engine = REACHED_SHARE * profile.peaks.int8 * FAST_CLOCK / profile.skeleton_share(kernel.engine.uses_tma)
        return profile.rates["int8"]._replace(engine=engine, small_tile=1, unpaired=1, idle=1)

    def lower(self, kernel: Kernel, layouts: Layouts) -> Plan:
        return in_groups(derive_encoded(kernel.using(plane_groups=1, accuracy=None), layouts), kernel)

    def machine(self, plan: Plan, inputs: Inputs, plane: int) -> ArrayMachine:
        return ResidueMachine(plan, inputs, plane)

    def code(self, plan: Plan) -> Code:
        return ResidueCode(plan)

    def describe(self, kernel: Kernel) -> str:
        planes = "two planes" if kernel.dtype.is_complex else "a plane"
        return f"residues, in {planes} for each of {', '.join(map(str, moduli_of(kernel).values))}"


def _may_win(dtype: DType, profile: Profile) -> bool:
    """On a card that has neither measurements nor known peaks, residues run only once they have been timed."""
    if dtype.is_integer or not (profile.peaks and (peak := profile.native_peak(dtype))):
        return dtype.is_integer or profile.is_measured
    planes_for_each_product = len(moduli_for(dtype).planes) / dtype.parts**2
    return REACHED_SHARE * profile.peaks.int8 * FAST_CLOCK / planes_for_each_product > PEAK_MARGIN * peak


def _inspect(
    large: float, sizes: np.ndarray, exponents: np.ndarray, norms: np.ndarray, span: int
) -> tuple[np.ndarray, np.ndarray]:
    """residues/contents.cuh says why one-hot lines, and some lines of whole numbers, are not trusted."""
    is_whole = (sizes == np.rint(sizes)).all(axis=-1)
    rounds_whole = is_whole & (exponents < span) & (norms < np.ldexp(large, exponents + span))
    return (np.count_nonzero(sizes, axis=-1) > 1) & ~rounds_whole, np.ones((), bool)


RESIDUES = Residues("residues", "residue")
