"""Plans over halves: one launch splits an operand, one multiplies and checks, and the last repairs what failed.

Under a scheme the line guard takes the check's place, and the sums have launches of their own.
"""

from subcuber.encodings.halves.engines import SCALE_WORDS, engine_of
from subcuber.plan.buffers import (
    A_SUMS,
    B_SUMS,
    PARTIALS,
    A,
    B,
    Buffer,
    C,
    Extent,
    Length,
    Lifetime,
    Stack,
    callers_buffers,
)
from subcuber.plan.derive.guarded import STATUS_BUFFER
from subcuber.plan.derive.jobs import COPY, all_paths, postsum_jobs, split_k_jobs
from subcuber.plan.derive.levels import composed_terms, dims_of, levels_of
from subcuber.plan.derive.operands import OperandSide
from subcuber.plan.guard import FAILURES, STATUS
from subcuber.plan.ir import ACC, Block, Combine, Job, Kind, Launch, Plan, Product, Term
from subcuber.scheme.coefficients import ONE
from subcuber.spec import I32, Kernel, Layout, Layouts, Side

CHUNK_SCALES = "chunk_scales"
HALVES_OF = {Side.A: A_SUMS, Side.B: B_SUMS}


def derive_halves(kernel: Kernel, layouts: Layouts) -> Plan:
    engine, levels = engine_of(kernel), levels_of(kernel)
    factors = {Side.A: [level.u for level in levels], Side.B: [level.v for level in levels]}
    paths = all_paths(w := [level.w for level in levels])
    stack, is_whole = Stack(len(paths), Layout.ROW), len(paths) == 1

    def sums(side: Side) -> list[tuple[Term[Block], ...]]:
        blocks = (composed_terms(factors[side], path) for path in paths)
        return [tuple(Term(c, Block(side.value, i, j)) for c, i, j in terms) for terms in blocks]

    halves, is_packed = HALVES_OF[engine.presplit], kernel.variant.packed_b and engine.reads_packs
    jobs = tuple(Job(terms, COPY, Block(halves, number, 0)) for number, terms in enumerate(sums(engine.presplit)))
    encoding = Launch(Kind.ENCODE, jobs, writes=(CHUNK_SCALES,))
    operands = {engine.streamed: sums(engine.streamed)}
    operands[engine.presplit] = [(Term(ONE, job.target),) for job in jobs]
    buffers = _presplit_buffers(kernel, stack, Lifetime.PACK if is_packed else Lifetime.PRODUCT)
    before = [] if is_packed else [encoding]
    if not is_whole:
        buffers[PARTIALS] = stack.buffer(kernel.dtype, Side.C)
    checks: tuple[str, ...] = () if kernel.level else (FAILURES,)
    if kernel.level:
        streamed = OperandSide(A, factors[Side.A], layouts.a, kernel)
        before.append(Launch(Kind.SUM, tuple(streamed.store([paths])[0])))
        operands[Side.A] = [streamed.operand(path) for path in paths]
        buffers[A_SUMS] = streamed.stack.buffer(kernel.dtype, Side.A)
        last = Launch(Kind.SUM, tuple(postsum_jobs(w)))
    else:
        words = Length(1 if is_whole else len(paths) + 1, Extent.ONE), Length(1, Extent.SQUARES)
        buffers |= {STATUS: STATUS_BUFFER, FAILURES: Buffer(I32, *words, Lifetime.PRODUCT, Side.C)}
        adding = () if is_whole else tuple(split_k_jobs(len(paths), (1, 1)))
        last = Launch(Kind.REPAIR, adding, reads=(A, B, FAILURES), writes=(C, STATUS))

    programs = tuple(
        (Product(a, b, False), Combine((Term(ONE, ACC),), Block(C if is_whole else PARTIALS, number, 0)))
        for number, (a, b) in enumerate(zip(operands[Side.A], operands[Side.B], strict=True))
    )
    steps = (*before, Launch(Kind.PRODUCT, (), programs, reads=(CHUNK_SCALES,), writes=checks), last)
    packing = (encoding,) if is_packed else ()
    return Plan(kernel, layouts, dims_of(levels), callers_buffers(kernel.precision, layouts) | buffers, steps, packing)


def _presplit_buffers(kernel: Kernel, stack: Stack, lifetime: Lifetime) -> dict[str, Buffer]:
    side = engine_of(kernel).presplit
    lines = Length(1, Extent.BLOCK_M if side is Side.A else Extent.BLOCK_N)
    return {
        HALVES_OF[side]: stack.buffer(kernel.dtype, side)._replace(lifetime=lifetime, is_tiled=True),
        CHUNK_SCALES: Buffer(I32, Length(SCALE_WORDS * stack.blocks, Extent.K_TILES), lines, lifetime, side),
    }
