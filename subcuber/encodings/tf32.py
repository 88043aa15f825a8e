"""f32 that is scaled into the range of f16, and rounded to it. f16 and TF32 have the same digits."""

import numpy as np

from subcuber.encodings.native import Native
from subcuber.encodings.native.hopper import Wgmma
from subcuber.errors import ScheduleError
from subcuber.plan.guard import Guard, PairCheck, PairLimits, floating_guard
from subcuber.spec import (
    F16,
    F32,
    Accuracy,
    DType,
    Engine,
    Family,
    Kernel,
    Precision,
    Priority,
    Profile,
    Rates,
    Request,
)


class Tf32(Native):
    """It is lowered, interpreted and spelled as any floating-point product is."""

    def precision(self, dtype: DType) -> Precision:
        return Precision(dtype, F16, F32, F16)

    def accuracies(self, kernel: Kernel) -> tuple[Accuracy, ...]:
        return (Accuracy.ROW,)  # its lines must be scaled in any case

    def guard(self, kernel: Kernel) -> Guard:
        guard = floating_guard(kernel)
        # f16's subnormals are whole multiples of 2^-24.
        limits = PairLimits(2.01 * 2.0**-24 / (guard.scaled_norm * F16.roundoff), 0.0, 0.25, 0.0, 256)
        pairs = PairCheck(limits, _inspect, "tf32::Contents", "subcuber/tf32/contents.cuh")
        return guard if kernel.level else guard._replace(pairs=pairs)

    def engine(self, kernel: Kernel) -> Engine:
        schedule = kernel.schedule
        stores_sums = not schedule.family.sums_while_loading and schedule.family is not Family.CUBLAS_LEAF
        if schedule.dtype is not F32 or schedule.gpu != "hopper" or not stores_sums:
            raise ScheduleError("the encoding tf32 is for f32 on hopper, in a family that stores its sums for WGMMA")
        return Wgmma(kernel)

    def priority(self, dtype: DType, request: Request, profile: Profile | None) -> Priority:
        return Priority.ASKED_FOR if request.allows_tf32(dtype) else Priority.UNUSED

    def rates(self, kernel: Kernel, profile: Profile) -> Rates:
        return profile.rates["tf32"]

    def describe(self, kernel: Kernel) -> str:
        return "f32 rounded to f16, which has the digits of TF32"


def _inspect(sizes: np.ndarray, exponents: np.ndarray, norms: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
    """An element keeps its digits unless it is scaled into the subnormals of f16."""
    return np.ones((), bool), np.ldexp(sizes.min(axis=-1, initial=np.inf, where=sizes > 0), exponents) < 2.0**-14


TF32 = Tf32("tf32", "tf32")
