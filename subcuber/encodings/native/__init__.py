"""The numbers as they are stored. A scheme's sums round, and the guard keeps one line from spoiling another."""

from subcuber.codegen.code import Code
from subcuber.encodings.native.cublas import CublasLeaf
from subcuber.encodings.native.direct import SQUARE, Direct, SmallTiles
from subcuber.encodings.native.hopper import Dmma, Ffma, Wgmma
from subcuber.encodings.native.integers import IntegerCode, IntegerMachine
from subcuber.encodings.native.portable import portable_engine
from subcuber.plan.check.accuracy import floating_variances
from subcuber.plan.check.arrays import ArrayMachine, Inputs, RoundingMachine
from subcuber.plan.derive.chained import derive_chained
from subcuber.plan.derive.streamed import derive_streamed
from subcuber.plan.guard import Guard, floating_guard
from subcuber.plan.ir import Plan
from subcuber.spec import (
    Accuracy,
    DType,
    Encoding,
    Engine,
    Family,
    Kernel,
    Layouts,
    Planes,
    Precision,
    Priority,
    Profile,
    Rates,
    Request,
)
from subcuber.spec.stability import check_coefficients

HOPPER_ENGINES: dict[int, type[Engine]] = {2: Wgmma, 4: Ffma, 8: Dmma}  # by the operands' size


class Native(Encoding):
    def precision(self, dtype: DType) -> Precision:
        return Precision(dtype, dtype, dtype.accumulator, dtype)

    def accuracies(self, kernel: Kernel) -> tuple[Accuracy, ...]:
        return (Accuracy.NORM, Accuracy.ROW) if kernel.level else (Accuracy.ELEMENT,)

    def error_variances(self, kernel: Kernel, k: int) -> tuple[float, float]:
        return (0, 0) if kernel.dtype.is_integer else floating_variances(kernel, k)

    def guard(self, kernel: Kernel) -> Guard | None:
        if kernel.accuracy is not Accuracy.ROW:
            return None
        # In wider types, a pass of its own costs little beside the products.
        is_whole = kernel.level == 1 and kernel.variant.split_k == 1 and not kernel.variant.packed_b
        suits = kernel.schedule.family is Family.INTERLEAVED_PRESUM and isinstance(kernel.engine, Wgmma)
        return floating_guard(kernel)._replace(may_measure_on_the_side=is_whole and suits)

    def engine(self, kernel: Kernel) -> Engine:
        schedule = kernel.schedule
        if schedule.dtype.is_integer or (schedule.tile, schedule.family) == (SQUARE, Family.PLAIN):
            return SmallTiles(kernel)
        if schedule.dtype.is_complex:
            return Direct(kernel)
        if schedule.family is Family.CUBLAS_LEAF:
            return CublasLeaf(kernel)
        if schedule.gpu != "hopper" or schedule.family.sums_while_loading:
            return portable_engine(kernel)
        return HOPPER_ENGINES[schedule.dtype.size](kernel)

    def planes(self, kernel: Kernel) -> Planes:
        return Planes()

    def priority(self, dtype: DType, request: Request, profile: Profile | None) -> Priority:
        return Priority.USUAL

    def rates(self, kernel: Kernel, profile: Profile) -> Rates:
        is_small, peak = kernel.engine.is_for_small_products, profile.native_peak(kernel.dtype)
        rates = profile.rates[f"small_{kernel.dtype.accumulator}"] if is_small else profile.native_rates(kernel.dtype)
        return rates._replace(engine=peak) if peak else rates  # at an H100's rate, slow f64 would seem to win

    def lower(self, kernel: Kernel, layouts: Layouts) -> Plan:
        check_coefficients(kernel.schemes, kernel.precision.operand)
        return (derive_chained if kernel.schedule.family.is_chained else derive_streamed)(kernel, layouts)

    def machine(self, plan: Plan, inputs: Inputs, plane: int) -> ArrayMachine:
        return (IntegerMachine if plan.kernel.dtype.is_integer else RoundingMachine)(plan, inputs)

    def code(self, plan: Plan) -> Code:
        return (IntegerCode if plan.kernel.dtype.is_integer else Code)(plan)

    def describe(self, kernel: Kernel) -> str:
        return f"{kernel.dtype} as it is stored"


NATIVE = Native("native", "")
