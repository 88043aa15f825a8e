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
    MEASURES,
    ROW_MEASURES,
    SCALES,
    STATUS,
    STATUS_WORDS,
    Guard,
)
from subcuber.plan.ir import Fallback, Kind, Launch, Plan
from subcuber.spec import I32, U8, Layout, Side


def _fixed(count: int) -> Length:
    return Length(count, Extent.ONE)


def _each(extent: Extent) -> Length:
    return Length(1, extent)


# It is the first buffer of the workspace, where the fallback finds it too.
STATUS_BUFFER = Buffer(I32, _fixed(1), _fixed(STATUS_WORDS), Lifetime.CALL, None)


def _pair_buffers(parts: int) -> dict[str, Buffer]:
    depth = Length(parts, Extent.PAIR_K)
    return {
        A_MAGNITUDES: Buffer(U8, _each(Extent.PAIR_M), depth, Lifetime.GUARD, Side.A, is_tiled=True),
        B_MAGNITUDES: Buffer(U8, depth, _each(Extent.PAIR_N), Lifetime.GUARD, Side.B, Layout.COL, is_tiled=True),
        FAILURES: Buffer(I32, _each(Extent.PAIR_M), _each(Extent.PAIR_WORDS), Lifetime.GUARD, Side.C),
    }


def scale_buffers(plan: Plan) -> dict[str, Buffer]:
    m, _, n = plan.dims
    rows = Buffer(plan.kernel.precision.scalar, _fixed(1), Length(m, Extent.BLOCK_M), Lifetime.CALL, Side.A)
    lifetime = Lifetime.PACK if plan.kernel.variant.packed_b else Lifetime.CALL
    cols = rows._replace(cols=Length(n, Extent.BLOCK_N), lifetime=lifetime, side=Side.B)
    return dict(zip(SCALES, (rows, cols), strict=True))


def guarded(plan: Plan, guard: Guard, fallback: Plan) -> Plan:
    kernel, is_packed = plan.kernel, plan.kernel.variant.packed_b
    column_lifetime = Lifetime.PACK if is_packed else Lifetime.CALL
    scales = {} if guard.largest_scale is None else scale_buffers(plan)
    buffers = {
        STATUS: STATUS_BUFFER,
        ROW_MEASURES: Buffer(I32, _each(Extent.M), _fixed(MEASURE_WORDS), Lifetime.CALL, Side.A),
        COLUMN_MEASURES: Buffer(I32, _each(Extent.N), _fixed(MEASURE_WORDS), column_lifetime, Side.B),
        MARKS: Buffer(I32, _fixed(MARK_ROWS), _each(Extent.LINES), Lifetime.CALL, Side.C),
        **scales,
        **(_pair_buffers(kernel.dtype.parts) if guard.pairs else {}),
    }
    sides, state, samples = 1 if is_packed else 2, (STATUS, MARKS), (A_MAGNITUDES, B_MAGNITUDES)
    before = [Launch(Kind.MEASURE, reads=(A, B)[:sides], writes=(*MEASURES[:sides], *list(scales)[:sides], *state))]
    if kernel.skips_upper and not scales:  # B's columns are A's rows
        buffers[COLUMN_MEASURES] = buffers[COLUMN_MEASURES]._replace(alias=ROW_MEASURES)
        before = [before[0]._replace(reads=(A,))]
    if guard.pairs:
        before += [
            Launch(Kind.SAMPLE, reads=(A, B, *MEASURES), writes=(*samples, STATUS)),
            Launch(Kind.PAIR, reads=(*samples, *MEASURES, *state), writes=(FAILURES, MARKS)),
        ]
    before.append(Launch(Kind.MARK, reads=(*MEASURES, *[FAILURES] * bool(guard.pairs), *state), writes=state))
    consulted = tuple(scales) or MEASURES

    def delayed(launch: Launch) -> Launch:
        """A launch on another stream that waited for nothing must now wait for the guard."""
        after = launch.after or ((-1,) if launch.stream else ())
        reads = (*launch.reads, *consulted, *state)
        return launch._replace(after=tuple(number + len(before) for number in after), reads=reads)

    repair = [Launch(Kind.REPAIR, reads=(A, B, *state), writes=(C,))] if guard.repaired_parts else []
    measure_b = Launch(Kind.MEASURE, reads=(B,), writes=(COLUMN_MEASURES, *list(scales)[1:]))
    return replace(
        plan,
        buffers=plan.buffers | buffers,
        steps=(*before, *map(delayed, plan.launches), *repair, Fallback(fallback)),
        packing=(measure_b, *(each._replace(reads=consulted[1:]) for each in plan.packing)) if is_packed else (),
    )
