"""The planner's entry: a proved Plan for a kernel and its operands' layouts."""

from functools import lru_cache

from subcuber.plan.chained import derive_chained
from subcuber.plan.ir import Plan
from subcuber.plan.problem import Layouts
from subcuber.plan.proof import prove
from subcuber.plan.rules import check_kernel, check_register_slots
from subcuber.plan.schedule import Kernel
from subcuber.plan.streamed import derive_streamed

ROW_MAJOR = Layouts()


@lru_cache(maxsize=512)
def draft_plan(kernel: Kernel, layouts: Layouts) -> Plan:
    """Not yet proved: for the cost model, which weighs many Plans and runs none."""
    check_kernel(kernel)
    plan = (derive_chained if kernel.schedule.family.is_chained else derive_streamed)(kernel, layouts)
    check_register_slots(plan)
    return plan


@lru_cache(maxsize=256)
def derive_plan(kernel: Kernel, layouts: Layouts = ROW_MAJOR) -> Plan:
    """Raises ScheduleError, with the reason, where these schemes cannot have this schedule."""
    plan = draft_plan(kernel, layouts)
    prove(plan)
    return plan
