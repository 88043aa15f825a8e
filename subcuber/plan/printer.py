"""A Plan as text that a person can follow, with its traffic and workspace at one size."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction

from subcuber.plan.buffers import A, B, Lifetime
from subcuber.plan.geometry import Geometry
from subcuber.plan.guard import FAILURES, OUTLIERS
from subcuber.plan.ir import Block, Fallback, Job, Kind, Launch, Plan
from subcuber.plan.notation import describe_op, describe_sum
from subcuber.plan.traffic import launch_traffic

LINES = {A: "each row of A", B: "each column of B"}
NOTES = {
    Lifetime.PACK: ", in the pack",
    Lifetime.GUARD: ", reused by the product",
    Lifetime.REPAIR: ", after the product",
}
PURPOSES = {
    Kind.EQUILIBRATE: "even out A's columns and B's rows by powers of two, if the measures leave any doubt",
    Kind.REMEASURE: "measure the lines again, if that changed them",
    Kind.SAMPLE: "sample the lines' magnitudes, if the measures leave any row and column in doubt",
    Kind.PAIR: "multiply those samples, to find the rows and columns that meet too little",
    Kind.MARK: "mark the lines that the fast product cannot be trusted with",
    Kind.BALANCE: "scale each line to match those that it is summed with, and mark any that cannot be",
    Kind.RESCALE: "make the operands again, only where lines were scaled",
    Kind.ENCODE: "encode operands from {0.stored} as {0.operand}",
    Kind.SUM: "add up blocks",
    Kind.PRODUCT: "multiply in {0.operand}",
    Kind.DECODE: "decode the products into C, as {0.stored}",
    Kind.OUTLIERS: "add the outliers' terms to C classically, if there are any",
    Kind.REPAIR: "compute the marked rows and columns of C classically, if there are any",
}


def describe_plan(geometry: Geometry) -> str:
    return "\n".join([*_heading(geometry), *_steps(geometry.plan), *_traffic(geometry), *_workspace(geometry)])


def describe_bytes(size: float) -> str:
    return f"{size / 2**20:,.1f} MiB"


def _heading(geometry: Geometry) -> Iterator[str]:
    plan, problem, block = geometry.plan, geometry.problem, geometry.block
    m, k, n = plan.dims
    yield plan.kernel.name
    yield f"  {problem}"
    yield f"  A is {m} x {k} blocks of {block.m} x {block.k}, and B is {k} x {n} blocks of {block.k} x {block.n}"
    yield f"  each program runs once for each of {geometry.tiles} tiles, on the {geometry.engine.name} engine"
    yield f"  it multiplies {plan.kernel.encoding.describe(plan.kernel)}"
    if plan.kernel.variant.gram:
        skipped = ", and tiles above the diagonal are left out" * plan.kernel.skips_upper
        yield f"  B is A's transpose: C's lower triangle is mirrored{skipped}"
    yield f'  its accuracy is "{plan.kernel.accuracy}"'


def _steps(plan: Plan) -> Iterator[str]:
    for launch in plan.packing:
        yield f"\nahead of the call, when B is packed: {_purpose(launch, plan)}"
        yield from _contents(launch)
    first_with: dict[tuple[int, int], int] = {}
    for number, step in enumerate(plan.steps):
        if isinstance(step, Fallback):
            repairs, count = plan.kernel.guard and plan.kernel.guard.fast_time, len(step.plan.launches)
            name = f"launch {number}" if count == 1 else f"launches {number} to {number + count - 1}"
            share = "too much" if repairs else "any line"
            yield f"\n{name}: fall back to {step.plan.kernel.name} for all of C, if {share} is marked"
            continue
        yield f"\nlaunch {number}{_placement(step, plan)}: {_purpose(step, plan)}"
        first = first_with.setdefault((id(step.jobs), id(step.programs)), number) if step.has_blocks else number
        yield from _contents(step) if first == number else [f"  as launch {first}"]


def _purpose(launch: Launch, plan: Plan) -> str:
    if launch.kind is Kind.MEASURE:
        lines = " and ".join(LINES[name] for name in launch.reads)
        outliers = ", set its few outliers aside" * any(name in OUTLIERS for name in launch.writes)
        return f"measure {lines}{outliers}, and choose a power of two to scale it by"
    if launch.kind is Kind.SUM and not _additions(launch.jobs):
        return "scale and " * bool(plan.kernel.guard) + "copy the operands, in the layout that the engine reads"
    if launch.kind is Kind.REPAIR and FAILURES in launch.reads:
        return "compute classically any elements that failed" + ", and add up the parts" * bool(launch.jobs)
    purpose = PURPOSES[launch.kind].format(plan.kernel.precision)
    if launch.kind is Kind.REPAIR and not plan.fallback:
        return f"{purpose}, or fall back to that for all of C"
    if launch.programs and launch.jobs:
        return f"{purpose}, while spare warps {'also measure' if launch.writes else 'make operands'}"
    return purpose + ", and check each element" * bool(launch.programs and FAILURES in launch.writes)


def _placement(launch: Launch, plan: Plan) -> str:
    has_planes = launch.has_blocks and plan.kernel.planes.total > 1
    planes = f", for planes {launch.planes[0]} to {launch.planes[-1]}" * has_planes
    after = f", after launch {', '.join(map(str, launch.after))}" * bool(launch.after)
    return f", on stream {launch.stream}" * bool(launch.stream) + after + planes


def _contents(launch: Launch) -> Iterator[str]:
    if additions := _additions(launch.jobs):
        yield f"  sums ({additions} additions)"
    for job in launch.jobs:
        yield from (f"    {block} = {describe_sum(terms)}" for block, terms in _expanded(job))
    for index, program in enumerate(launch.programs):
        yield f"  program {index}" if len(launch.programs) > 1 else "  program"
        yield from (f"    {describe_op(op)}" for op in program)


def _additions(jobs: Sequence[Job]) -> int:
    return sum(len(job.reads) - len(job.body.inputs) + sum(len(terms) - 1 for terms in job.body.sums) for job in jobs)


def _expanded(job: Job) -> Iterator[tuple[Block, list[tuple[Fraction, Block]]]]:
    """Each block that the job writes, as a sum of those that it reads."""
    values = [{block.shifted(*at): c for c, block in job.sources} for at in job.body.inputs]
    for terms in job.body.sums:
        total: dict[Block, Fraction] = {}
        for factor, index in terms:
            for block, c in values[index].items():
                total[block] = total.get(block, Fraction(0)) + factor * c
        values.append(total)
    for at, index in job.body.outputs:
        yield job.target.shifted(*at), [(c, block) for block, c in sorted(values[index].items()) if c]


def _traffic(geometry: Geometry) -> Iterator[str]:
    usual = (launch for launch in geometry.plan.launches if launch.kind is not Kind.RESCALE)
    launches = [launch_traffic(launch) for launch in usual if 0 in launch.planes]
    products, stores, loads, _ = map(sum, zip(*(launch.total for launch in launches), strict=True))
    (m, k, n), planes = geometry.plan.dims, geometry.plan.kernel.planes.total
    slot_bytes = geometry.plan.slot_bytes * geometry.tiles
    each = " in each plane" if planes > 1 else ""
    yield f"\ntraffic\n  {products} block products{each}, where the classical scheme has {m * k * n}"
    yield f"  {stores} slot stores and {loads} slot loads: {describe_bytes((stores + loads) * slot_bytes)}"
    reads = sum((launch.job_reads for launch in launches), Counter())
    writes = sum((launch.job_writes for launch in launches), Counter())
    size = describe_bytes(geometry.bytes_of(reads + writes, planes))
    yield f"  sums read {reads.total()} blocks and write {writes.total()}: {size}"


def _workspace(geometry: Geometry) -> Iterator[str]:
    yield f"\nworkspace: {describe_bytes(geometry.workspace_bytes)}"
    for name, region in geometry.regions.items():
        lifetime = geometry.plan.buffers[name].lifetime
        yield f"  {name}: {describe_bytes(region.size)}{NOTES.get(lifetime, '')}"
