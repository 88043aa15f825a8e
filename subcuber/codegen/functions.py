"""The kernel functions of a generated source: which one runs each launch, and what it calls in the headers."""

from subcuber.plan.guard import PAIR_TILE
from subcuber.plan.ir import Kind, Launch, Plan
from subcuber.spec import KernelFunction
from subcuber.spec.engine import BY_CUBLAS


def _guard(kind: Kind, threads: int, shared_bytes: int = 0, attributes: str = "") -> KernelFunction:
    headers = (f"subcuber/guard/{kind}.cuh",)
    return KernelFunction(f"subcuber_{kind}", headers, f"guard::{kind}<Plan>", threads, shared_bytes, attributes)


GUARD_FUNCTIONS = {
    **{kind: _guard(kind, 1024) for kind in (Kind.MEASURE, Kind.SAMPLE, Kind.MARK, Kind.BALANCE)},
    Kind.PAIR: _guard(Kind.PAIR, 256, 3 * 2 * PAIR_TILE**2, "__launch_bounds__(256, 2)"),
    Kind.REPAIR: _guard(Kind.REPAIR, 128),
}


def function_of(plan: Plan, launch: Launch) -> KernelFunction:
    if launch.kind is Kind.PRODUCT:
        return plan.kernel.engine.function(plan)
    if plan.kernel.guard and not launch.jobs:
        return GUARD_FUNCTIONS[launch.kind]
    return plan.kernel.encoding.code(plan).job_function(launch)


def uses_pdl(plan: Plan) -> bool:
    """Whether, from Hopper on, each function may be launched while the one ahead still runs, and waits for it itself.

    A guard brings several launches that usually find nothing to do, and their latency would show in small products.
    """
    return plan.is_guarded or plan.kernel.variant.is_fallback


def functions_of(plan: Plan) -> list[KernelFunction]:
    """Returns each generated function once."""
    functions = (function_of(plan, launch) for launch in (*plan.packing, *plan.launches))
    return list({function.name: function for function in functions if function is not BY_CUBLAS}.values())
