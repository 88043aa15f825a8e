"""The planner's entry: a proved Plan for a kernel and its operands' layouts."""

from dataclasses import replace
from functools import lru_cache

from subcuber.errors import ScheduleError
from subcuber.plan.buffers import CUBLAS_SCRATCH, Buffer, Extent, Length, Lifetime
from subcuber.plan.check.proof import prove
from subcuber.plan.derive.balanced import balanced, may_measure_on_the_side
from subcuber.plan.derive.chained import derive_chained
from subcuber.plan.derive.encoded import derive_encoded, in_groups
from subcuber.plan.derive.guarded import guarded, standby_kernel, standing_by
from subcuber.plan.derive.streamed import derive_streamed
from subcuber.plan.ir import Plan, Scope
from subcuber.spec.dtypes import U8
from subcuber.spec.engines import engine_for
from subcuber.spec.gpus import AMPERE, gpu_named
from subcuber.spec.problem import Layouts
from subcuber.spec.rules import check_kernel
from subcuber.spec.schedule import Family, Kernel
from subcuber.spec.stability import check_coefficients, check_digits

ROW_MAJOR = Layouts()

_encoded = lru_cache(maxsize=64)(derive_encoded)  # one derivation serves every number of groups


@lru_cache(maxsize=512)
def draft_plan(kernel: Kernel, layouts: Layouts) -> Plan:
    """Not yet proved: for the cost model, which weighs many Plans and runs none."""
    check_kernel(kernel)
    schedule = kernel.schedule
    if kernel.is_guarded and may_measure_on_the_side(kernel):
        unguarded, standby = (
            draft_plan(each, layouts) for each in (kernel.using(accuracy=None), standby_kernel(kernel))
        )
        if cheaper := balanced(unguarded, kernel, standby):
            return cheaper
    if kernel.moduli:
        plan = in_groups(_encoded(kernel.using(groups=1, accuracy=None), layouts), kernel)
    else:
        check_coefficients(kernel.schemes, schedule.precision.operand)
        plan = (derive_chained if schedule.family.is_chained else derive_streamed)(kernel, layouts)
    _check_register_slots(plan)
    if schedule.family is Family.CUBLAS_LEAF:
        plan = replace(plan, buffers=plan.buffers | {CUBLAS_SCRATCH: _cublas_scratch(kernel)})
    if kernel.is_guarded:
        return guarded(plan, draft_plan(standby_kernel(kernel), layouts))
    return standing_by(plan) if schedule.stands_by else plan


@lru_cache(maxsize=256)
def derive_plan(kernel: Kernel, layouts: Layouts = ROW_MAJOR) -> Plan:
    """Raises ScheduleError, with the reason, where these schemes cannot have this schedule."""
    plan = draft_plan(kernel, layouts)
    for part in plan.parts:
        prove(part)
    if kernel.level and not kernel.schedule.precision.is_exact:
        check_digits(kernel.schemes, kernel.schedule.precision.operand)
    return plan


def _cublas_scratch(kernel: Kernel) -> Buffer:
    """A row for each stream, of the size that cuBLAS's manual recommends: Ampere's, where there are several."""
    streams = kernel.schedule.streams
    size = (gpu_named(kernel.schedule.gpu) if streams == 1 else AMPERE).cublas_workspace_bytes
    return Buffer(U8, Length(streams, Extent.ONE), Length(size, Extent.ONE), Lifetime.PRODUCT, None)


def _check_register_slots(plan: Plan) -> None:
    needed, available = plan.slot_count(Scope.REGISTER), engine_for(plan.kernel.schedule).register_slots
    if needed > available:
        remedy = "use stream" if plan.kernel.moduli else "use a smaller tile, or fused_presum"
        raise ScheduleError(
            f"{plan.kernel.name} has {needed} live sums beside the accumulator, and only {available} fit in "
            f"registers: {remedy}"
        )
