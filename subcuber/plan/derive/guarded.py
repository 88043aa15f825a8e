"""Puts the guard's launches and buffers around a Plan. plan/guard.py says what they do."""

from dataclasses import replace

from subcuber.plan.buffers import A, B, Buffer, C, Extent, Length, Lifetime
from subcuber.plan.guard import (
    A_MAGNITUDES,
    B_MAGNITUDES,
    COLUMN_MEASURES,
    FAILURES,
    MARK_ROWS,
    MARKS,
    MEASURE_WORDS,
    ROW_MEASURES,
    UNITS,
    VERDICT,
    VERDICT_WORDS,
    Task,
    pair_limits,
    repaired_parts,
)
from subcuber.plan.ir import Launch, LineTask, Plan
from subcuber.spec.catalog import list_kernels
from subcuber.spec.dtypes import I32, U8
from subcuber.spec.gpus import ADA, TURING, gpu_named
from subcuber.spec.problem import Layout, Side
from subcuber.spec.schedule import Kernel

MEASURES = (ROW_MEASURES, COLUMN_MEASURES)
# A family's standby must run wherever any of its kernels does: on its card with the least shared memory.
LEANEST_CARDS = {"volta": TURING, "ampere": ADA}


def _fixed(count: int) -> Length:
    return Length(count, Extent.ONE)


def _each(extent: Extent) -> Length:
    return Length(1, extent)


# It is the first buffer of the workspace, where the standby finds it too.
VERDICT_BUFFER = Buffer(I32, _fixed(1), _fixed(VERDICT_WORDS), Lifetime.CALL, None)


def _pair_buffers(parts: int) -> dict[str, Buffer]:
    depth = Length(parts, Extent.PAIR_K)
    return {
        A_MAGNITUDES: Buffer(U8, _each(Extent.PAIR_M), depth, Lifetime.GUARD, Side.A, is_tiled=True),
        B_MAGNITUDES: Buffer(U8, depth, _each(Extent.PAIR_N), Lifetime.GUARD, Side.B, Layout.COL, is_tiled=True),
        FAILURES: Buffer(I32, _each(Extent.PAIR_M), _each(Extent.PAIR_WORDS), Lifetime.GUARD, Side.C),
    }


def standby_kernel(kernel: Kernel) -> Kernel:
    """The classical kernel of the same family and dtype."""
    family = kernel.schedule.gpu
    plain, *_ = list_kernels(LEANEST_CARDS.get(family) or gpu_named(family), kernel.schedule.dtype, [0])
    return plain.using(stands_by=True, gram=kernel.schedule.gram)


def standing_by(plan: Plan) -> Plan:
    return replace(plan, buffers=plan.buffers | {VERDICT: VERDICT_BUFFER})


def unit_buffers(plan: Plan) -> dict[str, Buffer]:
    schedule, (m, _, n) = plan.kernel.schedule, plan.dims
    rows = Buffer(schedule.precision.scalar, _fixed(1), Length(m, Extent.BLOCK_M), Lifetime.CALL, Side.A)
    lifetime = Lifetime.PACK if schedule.packed_b else Lifetime.CALL
    cols = rows._replace(cols=Length(n, Extent.BLOCK_N), lifetime=lifetime, side=Side.B)
    return dict(zip(UNITS, (rows, cols), strict=True))


def guarded(plan: Plan, standby: Plan) -> Plan:
    is_packed, checks_pairs = plan.kernel.schedule.packed_b, pair_limits(plan.kernel) is not None
    column_lifetime = Lifetime.PACK if is_packed else Lifetime.CALL
    units = {} if plan.kernel.moduli else unit_buffers(plan)
    buffers = {
        VERDICT: VERDICT_BUFFER,
        ROW_MEASURES: Buffer(I32, _each(Extent.M), _fixed(MEASURE_WORDS), Lifetime.CALL, Side.A),
        COLUMN_MEASURES: Buffer(I32, _each(Extent.N), _fixed(MEASURE_WORDS), column_lifetime, Side.B),
        MARKS: Buffer(I32, _fixed(MARK_ROWS), _each(Extent.LINES), Lifetime.CALL, Side.C),
        **units,
        **(_pair_buffers(plan.kernel.schedule.dtype.parts) if checks_pairs else {}),
    }
    sides = 1 if is_packed else 2
    tasks = [LineTask(Task.MEASURE, (A, B)[:sides], (*MEASURES[:sides], *list(units)[:sides], VERDICT, MARKS))]
    if plan.kernel.schedule.skips_upper and not units:  # B's columns are A's rows
        buffers[COLUMN_MEASURES] = buffers[COLUMN_MEASURES]._replace(alias=ROW_MEASURES)
        tasks = [tasks[0]._replace(reads=(A,))]
    if checks_pairs:
        tasks += [
            LineTask(Task.SAMPLE, (A, B, *MEASURES), (A_MAGNITUDES, B_MAGNITUDES, VERDICT)),
            LineTask(Task.PAIR, (A_MAGNITUDES, B_MAGNITUDES, *MEASURES, VERDICT, MARKS), (FAILURES, MARKS)),
        ]
    tasks.append(LineTask(Task.MARK, (*MEASURES, *(FAILURES,)[:checks_pairs], VERDICT, MARKS), (VERDICT, MARKS)))
    before = [Launch(guard=task) for task in tasks]

    def delayed(launch: Launch) -> Launch:
        """A launch on another stream that waited for nothing must now wait for the guard."""
        after = launch.after or ((-1,) if launch.stream else ())
        return launch._replace(after=tuple(number + len(before) for number in after))

    repair = [Launch(guard=LineTask(Task.REPAIR, (A, B, VERDICT, MARKS), (C,)))] if repaired_parts(plan.kernel) else []
    measure_b = Launch(guard=LineTask(Task.MEASURE, (B,), (COLUMN_MEASURES, *list(units)[1:])))
    return replace(
        plan,
        buffers=plan.buffers | buffers,
        launches=(*before, *map(delayed, plan.launches), *repair),
        packing=(measure_b, *plan.packing) if is_packed else (),
        standby=standby,
    )
