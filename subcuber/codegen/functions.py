"""The kernel functions of a generated source: which one runs each launch, and what it calls in the headers."""

from collections.abc import Sequence
from typing import NamedTuple

from subcuber.codegen.engines import engine_code
from subcuber.plan.buffers import A, B, C
from subcuber.plan.guard import PAIR_TILE, Task
from subcuber.plan.ir import Job, Launch, Plan
from subcuber.spec.engines import engine_for

PRODUCTS, SUMS, ENCODE, DECODE = "subcuber_products", "subcuber_sums", "subcuber_encode", "subcuber_decode"
CUBLAS = "cublas"  # stands for the products of a cublas_leaf kernel, which no generated function runs


class Function(NamedTuple):
    name: str
    headers: tuple[str, ...]
    callee: str
    threads: int
    shared_bytes: int = 0
    attributes: str = ""  # where they are more than the launch bounds
    job_elements: int = 0  # of the jobs' blocks, for each CTA; with 0, as many CTAs as fit share them out


def _guard(task: Task, threads: int, shared_bytes: int = 0) -> Function:
    return Function(f"subcuber_{task}", (f"subcuber/guard/{task}.cuh",), f"guard::{task}<Plan>", threads, shared_bytes)


GUARD_FUNCTIONS = {
    Task.MEASURE: _guard(Task.MEASURE, 1024),
    Task.SAMPLE: _guard(Task.SAMPLE, 1024),
    Task.PAIR: _guard(Task.PAIR, 256, shared_bytes=3 * 2 * PAIR_TILE**2)._replace(
        attributes="__launch_bounds__(256, 2)"
    ),
    Task.MARK: _guard(Task.MARK, 1024),
    Task.BALANCE: _guard(Task.BALANCE, 1024),
    Task.REPAIR: _guard(Task.REPAIR, 128),
}


def function_of(plan: Plan, launch: Launch) -> Function:
    if launch.guard:
        return GUARD_FUNCTIONS[launch.guard.task]
    if launch.programs:
        engine, code = engine_for(plan.kernel.schedule), engine_code(plan)
        if code is None:
            return Function(CUBLAS, (), "", 0)
        callee = f"{code.skeleton}<Plan, {code.type}>"
        return Function(PRODUCTS, code.headers, callee, engine.threads, engine.shared_bytes, code.attributes)
    if not plan.kernel.moduli and plan.kernel.schedule.dtype.is_integer:
        return Function(SUMS, ("subcuber/programs/small_tiles.cuh",), "small_tiles::sum_parts<Plan>", 256)
    if not plan.kernel.moduli:
        return Function(SUMS, ("subcuber/jobs/sums.cuh",), "run_sums<Plan>", 256)
    return _residue_function(launch.jobs, plan.kernel.planes)


def _residue_function(jobs: Sequence[Job], planes: int) -> Function:
    """Encoding, summing and decoding differ widely in the registers that they need, so each is a function of its own.

    CTAs that each take a little, in order, keep to fewer pages of memory than persistent ones, and are 8% faster.
    """
    is_light = all(len(job.body.inputs) == 1 for job in jobs)
    if jobs[0].sources[0].source.buffer in (A, B):
        name, header, callee, elements = ENCODE, "encode", "encode", 4096 if is_light else 1024
    else:
        name, callee = (DECODE, "decode") if jobs[0].target.buffer == C else (SUMS, "sum_products")
        header, elements = "decode", 2048 if is_light else 512
    # Left to itself, ptxas takes more registers than pay.
    light_ctas = 8 if planes <= 16 else 4
    bounds = f"__launch_bounds__(128, {light_ctas if is_light and name == DECODE else 3})"
    return Function(name, (f"subcuber/residues/{header}.cuh",), f"residues::{callee}<Plan>", 128, 0, bounds, elements)


def launches_early(plan: Plan) -> bool:
    """Whether its functions start with `await_turn`, so that from Hopper on each may be launched while another runs.

    A guard brings several launches that usually find nothing to do, and their latency would show in small products.
    """
    return plan.kernel.is_guarded or plan.kernel.schedule.stands_by


def functions_of(plan: Plan) -> list[Function]:
    """The generated ones, each once."""
    functions = (function_of(plan, launch) for launch in (*plan.packing, *plan.launches))
    return list({function.name: function for function in functions if function.name != CUBLAS}.values())
