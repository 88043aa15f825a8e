"""Puts the guard's launches and buffers around a Plan. plan/guard.py says what they do."""

from dataclasses import replace

from subcuber.plan.buffers import A, B, Buffer, C, Extent, Length, Lifetime
from subcuber.plan.guard import (
    A_MAGNITUDES,
    B_MAGNITUDES,
    FAILURES,
    K_EXPONENTS,
    MARK_ROWS,
    MARKS,
    MEASURE_WORDS,
    MEASURES,
    MOST_OUTLIERS,
    OUTLIERS,
    REPAIR_COUNTS,
    REPAIR_PARTS,
    REPAIR_TILE,
    SCALES,
    STATUS,
    STATUS_WORDS,
    Guard,
)
from subcuber.plan.ir import Fallback, Kind, Launch, Plan, Step
from subcuber.spec import I32, U8, DType, Kernel, Layout, Side
from subcuber.spec.dtypes import I8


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


def _repair_buffers(scalar: DType) -> dict[str, Buffer]:
    tiles = _each(Extent.REPAIR_TILES)
    return {
        REPAIR_COUNTS: Buffer(I32, tiles, _fixed(1), Lifetime.CALL, None),
        REPAIR_PARTS: Buffer(scalar, tiles, _fixed(REPAIR_TILE // scalar.parts), Lifetime.REPAIR, None),
    }


def _line_buffers(names: tuple[str, str], words: int, kernel: Kernel, is_aliased: bool) -> dict[str, Buffer]:
    """So many words for each row of A, and for each column of B."""
    rows = Buffer(I32, _each(Extent.M), _fixed(words), Lifetime.CALL, Side.A)
    lifetime = Lifetime.PACK if kernel.variant.packed_b else Lifetime.CALL
    cols = Buffer(I32, _each(Extent.N), _fixed(words), lifetime, Side.B, alias=names[0] if is_aliased else None)
    return dict(zip(names, (rows, cols), strict=True))


def guarded(plan: Plan, guard: Guard, fallback: Plan | None) -> Plan:
    """With no `fallback`, the repair computes all of C where the call falls back."""
    kernel, is_packed = plan.kernel, plan.kernel.variant.packed_b
    scales = {} if guard.largest_scale is None else scale_buffers(plan)
    is_aliased = kernel.skips_upper and not scales  # B's columns are A's rows
    outliers = _line_buffers(OUTLIERS, MOST_OUTLIERS, kernel, is_aliased) if guard.takes_outliers else {}
    # A pack was encoded before A was known, and a Gram matrix's operands are even already.
    equilibrates = guard.takes_outliers and not (is_packed or kernel.variant.gram)
    exponents = Buffer(I8, _fixed(1), Length(plan.dims[1], Extent.BLOCK_K), Lifetime.CALL, None)
    along_k = {K_EXPONENTS: exponents} if equilibrates else {}
    buffers = {
        STATUS: STATUS_BUFFER,
        **_line_buffers(MEASURES, MEASURE_WORDS, kernel, is_aliased),
        MARKS: Buffer(I32, _fixed(MARK_ROWS), _each(Extent.LINES), Lifetime.CALL, Side.C),
        **scales,
        **outliers,
        **along_k,
        **(_pair_buffers(kernel.dtype.parts) if guard.pairs else {}),
        **(_repair_buffers(kernel.precision.scalar) if guard.fast_time else {}),
    }
    of_a, of_b = ([names[side] for names in (MEASURES, tuple(scales), tuple(outliers)) if names] for side in (0, 1))
    state, samples = (STATUS, MARKS), (A_MAGNITUDES, B_MAGNITUDES)
    measured = (A,) if is_packed or is_aliased else (A, B)
    before = [Launch(Kind.MEASURE, reads=measured, writes=(*of_a, *(() if is_packed else of_b), *state))]
    if equilibrates:
        before += [
            Launch(Kind.EQUILIBRATE, reads=(A, B, *MEASURES), writes=(K_EXPONENTS, STATUS)),
            Launch(Kind.REMEASURE, reads=(A, B, K_EXPONENTS, STATUS), writes=MEASURES),
        ]
    if guard.pairs:
        before += [
            Launch(Kind.SAMPLE, reads=(A, B, *MEASURES, *along_k), writes=(*samples, STATUS)),
            Launch(Kind.PAIR, reads=(*samples, *MEASURES, *state), writes=(FAILURES, MARKS)),
        ]
    before.append(Launch(Kind.MARK, reads=(*MEASURES, *[FAILURES] * bool(guard.pairs), *state), writes=state))
    consulted = tuple(scales) or MEASURES

    def delayed(launch: Launch) -> Launch:
        """A launch on another stream that waited for nothing must now wait for the guard."""
        after = launch.after or ((-1,) if launch.stream else ())
        reads = (*launch.reads, *consulted, *along_k, *state)
        return launch._replace(after=tuple(number + len(before) for number in after), reads=reads)

    steps: list[Step] = [*before, *map(delayed, plan.launches)]
    if outliers:
        steps.append(Launch(Kind.OUTLIERS, reads=(A, B, C, *MEASURES, *outliers, *state), writes=(C,)))
    if guard.fast_time:
        steps.append(Launch(Kind.REPAIR, reads=(A, B, *state), writes=(C,)))
    if fallback:
        steps.append(Fallback(fallback))
    measure_b = Launch(Kind.MEASURE, reads=(B,), writes=tuple(of_b))
    packing = (measure_b, *(each._replace(reads=consulted[1:]) for each in plan.packing)) if is_packed else ()
    return replace(plan, buffers=plan.buffers | buffers, steps=tuple(steps), packing=packing, repairs_all=not fallback)
