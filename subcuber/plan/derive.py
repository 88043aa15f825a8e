"""The planner's entry: a proved Plan for a kernel and its operands' layouts."""

from functools import lru_cache

from subcuber.plan.chained import derive_chained
from subcuber.plan.ir import Plan
from subcuber.plan.problem import Layouts
from subcuber.plan.proof import prove
from subcuber.plan.rules import check_kernel
from subcuber.plan.schedule import Kernel
from subcuber.plan.streamed import derive_streamed

ROW_MAJOR = Layouts()


@lru_cache(maxsize=256)
def derive_plan(kernel: Kernel, layouts: Layouts = ROW_MAJOR) -> Plan:
    """Raises ScheduleError, with the reason, where these schemes cannot have this schedule."""
    check_kernel(kernel)
    plan = (derive_chained if kernel.schedule.family.is_chained else derive_streamed)(kernel, layouts)
    prove(plan)
    return plan
