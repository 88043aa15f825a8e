"""The planner's entry: a proved Plan for a kernel and its operands' layouts."""

from dataclasses import replace
from functools import lru_cache

from subcuber.errors import ScheduleError
from subcuber.kernels.catalog import fallback_kernel
from subcuber.plan.buffers import CUBLAS_SCRATCH, Buffer, Extent, Length, Lifetime
from subcuber.plan.check.proof import prove
from subcuber.plan.derive.balanced import balanced
from subcuber.plan.derive.guarded import STATUS_BUFFER, guarded
from subcuber.plan.guard import STATUS
from subcuber.plan.ir import Plan, Scope
from subcuber.spec import U8, Family, Kernel, Layouts
from subcuber.spec.gpus import AMPERE, gpu_named
from subcuber.spec.rules import check_kernel
from subcuber.spec.stability import check_digits

ROW_MAJOR = Layouts()


@lru_cache(maxsize=512)
def draft_plan(kernel: Kernel, layouts: Layouts) -> Plan:
    """The Plan before its proof: for the cost model, which weighs many Plans and runs none."""
    check_kernel(kernel)
    if not (guard := kernel.guard):
        plan = _lowered(kernel, layouts)
        return replace(plan, buffers=plan.buffers | {STATUS: STATUS_BUFFER}) if kernel.variant.is_fallback else plan
    classical = fallback_kernel(kernel.schedule.gpu, kernel.dtype)
    fallback = draft_plan(classical.using(gram=kernel.variant.gram), layouts) if classical else None
    cheaper = None
    if fallback and guard.may_measure_on_the_side:
        cheaper = balanced(draft_plan(kernel.using(accuracy=None), layouts), kernel, fallback)
    return cheaper or guarded(_lowered(kernel, layouts), guard, fallback)


@lru_cache(maxsize=256)
def derive_plan(kernel: Kernel, layouts: Layouts = ROW_MAJOR) -> Plan:
    """Raises ScheduleError, with the reason, where these schemes cannot have this schedule."""
    plan = draft_plan(kernel, layouts)
    for part in plan.parts:
        prove(part)
    if kernel.rounds_sums:
        check_digits(kernel.schemes, kernel.precision.operand)
    return plan


def _lowered(kernel: Kernel, layouts: Layouts) -> Plan:
    plan, family = kernel.encoding.lower(kernel, layouts), kernel.schedule.family
    if (needed := plan.slot_count(Scope.REGISTER)) > (available := kernel.engine.register_slots):
        remedy = "use a smaller tile, or fused_presum" if family is Family.TILE else "use stream"
        raise ScheduleError(
            f"{kernel.name} has {needed} live sums beside the accumulator, and only {available} fit in "
            f"registers: {remedy}"
        )
    if family is not Family.CUBLAS_LEAF:
        return plan
    # cuBLAS gets a row for each stream, of the size that its manual recommends: Ampere's, where there are several.
    streams = kernel.variant.streams
    size = (gpu_named(kernel.schedule.gpu) if streams == 1 else AMPERE).cublas_workspace_bytes
    scratch = Buffer(U8, Length(streams, Extent.ONE), Length(size, Extent.ONE), Lifetime.PRODUCT, None)
    return replace(plan, buffers=plan.buffers | {CUBLAS_SCRATCH: scratch})
