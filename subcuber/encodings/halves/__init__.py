"""Each f32 as the sum of two f16, and three of the four products of those halves. docs/internals.md has the bound."""

from subcuber.codegen.code import Code
from subcuber.encodings.halves.code import HalvesCode
from subcuber.encodings.halves.engines import CHUNK, HalvesMma, HalvesWgmma
from subcuber.encodings.halves.lowering import derive_halves
from subcuber.encodings.halves.model import HalvesMachine
from subcuber.plan.check.accuracy import scheme_variance
from subcuber.plan.check.arrays import ArrayMachine, Inputs
from subcuber.plan.guard import Guard, floating_guard
from subcuber.plan.ir import Plan
from subcuber.spec import Accuracy, DType, Encoding, Engine, Kernel, Layouts, Planes, Precision, Priority, Request
from subcuber.spec.dtypes import F16X2
from subcuber.spec.profile import FAST_CLOCK, Profile, Rates
from subcuber.spec.stability import RMS_ROUNDOFF

CHUNK_ERROR = 2.5  # the RMS of one chunk's relative error on normal data, in u, as measured
REACHED_SHARE = 0.6  # of a card's 16-bit peak, by our engine
PORTABLE_SMALL_TILE = 0.75  # `Rates.small_tile` of the mma engine, whose warps also load and split


class Halves(Encoding):
    def precision(self, dtype: DType) -> Precision:
        return Precision(dtype, F16X2, dtype, dtype)

    def accuracies(self, kernel: Kernel) -> tuple[Accuracy, ...]:
        """Under a scheme no element is checked, so the lines' scales must keep every sum in range."""
        return (Accuracy.ROW,) if kernel.level else (Accuracy.ELEMENT,)

    def error_variances(self, kernel: Kernel, k: int) -> tuple[float, float]:
        growth, roundoff = scheme_variance(kernel), kernel.dtype.roundoff
        additions = k * kernel.dtype.parts / CHUNK / 2 + 2 * kernel.level
        return growth * (CHUNK_ERROR * roundoff) ** 2, growth * additions * (RMS_ROUNDOFF * roundoff) ** 2

    def guard(self, kernel: Kernel) -> Guard | None:
        """With no scheme, the product checks its own elements, and no line is measured ahead."""
        return floating_guard(kernel) if kernel.level else None

    def engine(self, kernel: Kernel) -> Engine:
        return HalvesWgmma(kernel) if kernel.schedule.gpu == "hopper" else HalvesMma(kernel)

    def planes(self, kernel: Kernel) -> Planes:
        return Planes()

    def priority(self, dtype: DType, request: Request, profile: Profile | None) -> Priority:
        is_known = profile is None or profile.is_measured or profile.peaks
        is_asked_for = request.is_classical or request.level is not None
        return Priority.USUAL if is_known and not is_asked_for else Priority.UNUSED

    def rates(self, kernel: Kernel, profile: Profile) -> Rates:
        rates = profile.rates["halves"]
        if profile.peaks:
            engine = REACHED_SHARE * profile.peaks.f16 * FAST_CLOCK / 3 / profile.skeleton_share(kernel.engine.uses_tma)
            rates = rates._replace(engine=engine, small_tile=1, unpaired=1, idle=1)
        elif not kernel.engine.uses_tma:
            widest = rates.engine * rates.small_tile  # its widest tile is half of Hopper's
            rates = rates._replace(engine=widest / PORTABLE_SMALL_TILE, small_tile=PORTABLE_SMALL_TILE)
        # A complex term is four real ones, from twice the bytes.
        return rates._replace(engine=rates.engine / 4, load=rates.load / 2) if kernel.dtype.is_complex else rates

    def lower(self, kernel: Kernel, layouts: Layouts) -> Plan:
        return derive_halves(kernel, layouts)

    def machine(self, plan: Plan, inputs: Inputs, plane: int) -> ArrayMachine:
        return HalvesMachine(plan, inputs)

    def code(self, plan: Plan) -> Code:
        return HalvesCode(plan)

    def describe(self, kernel: Kernel) -> str:
        ahead, other = "AB" if kernel.engine.is_transposed else "BA"
        return f"each f32 as two f16 halves: {ahead} is split ahead, and {other} as it is read"


HALVES = Halves("halves", "halves")
