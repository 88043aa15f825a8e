"""The kernel functions of a generated source: which one runs each launch, and what it calls in the headers."""

from subcuber.codegen.classical import tile_product
from subcuber.plan.guard import PAIR_TILE
from subcuber.plan.ir import Kind, Launch, Plan
from subcuber.spec import KernelFunction
from subcuber.spec.engine import BY_CUBLAS


def _guard(kind: Kind, threads: int, shared_bytes: int = 0, attributes: str = "") -> KernelFunction:
    headers = (f"subcuber/guard/{kind}.cuh",)
    return KernelFunction(f"subcuber_{kind}", headers, f"guard::{kind}<Plan>", threads, shared_bytes, attributes)


GUARD_FUNCTIONS = {
    **{
        kind: _guard(kind, 1024)
        for kind in (Kind.MEASURE, Kind.EQUILIBRATE, Kind.REMEASURE, Kind.SAMPLE, Kind.MARK, Kind.BALANCE)
    },
    Kind.PAIR: _guard(Kind.PAIR, 256, 3 * 2 * PAIR_TILE**2, "__launch_bounds__(256, 2)"),
    Kind.OUTLIERS: _guard(Kind.OUTLIERS, 128),
}
REPAIR = _guard(Kind.REPAIR, 0)


def function_of(plan: Plan, launch: Launch) -> KernelFunction:
    if launch.kind is Kind.PRODUCT:
        return plan.kernel.engine.function(plan)
    if not plan.kernel.guard or launch.jobs:
        return plan.kernel.encoding.code(plan).job_function(launch)
    if launch.kind is not Kind.REPAIR:
        return GUARD_FUNCTIONS[launch.kind]
    product = tile_product(plan.kernel, warp_rows=2, stages=3)
    headers, callee = (*REPAIR.headers, f"subcuber/{product.header}.cuh"), f"guard::repair<Plan, {product.type}>"
    return KernelFunction(REPAIR.name, headers, callee, product.threads, product.shared_bytes)


def is_gated(plan: Plan, function: KernelFunction) -> bool:
    """Whether the guard's status may leave it nothing to do. The guard's own functions decide that themselves."""
    is_guards = function.name == REPAIR.name or function in GUARD_FUNCTIONS.values()
    return bool(plan.kernel.guard or plan.kernel.variant.is_fallback) and not is_guards


def uses_pdl(plan: Plan) -> bool:
    """Whether, from Hopper on, each function may be launched while the one ahead still runs, and waits for it itself.

    A guard brings several launches that usually find nothing to do, and their latency would show in small products.
    """
    return plan.is_guarded or plan.kernel.variant.is_fallback


def functions_of(plan: Plan) -> list[KernelFunction]:
    """Returns each generated function once."""
    functions = (function_of(plan, launch) for launch in (*plan.packing, *plan.launches))
    return list({function.name: function for function in functions if function is not BY_CUBLAS}.values())
