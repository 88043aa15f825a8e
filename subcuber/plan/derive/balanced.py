"""The guard's cheaper form, for 16-bit products on Hopper: the presum jobs of the first launch measure the lines.

That launch multiplies blocks in place, from A's first row of blocks and B's first column, so their lines keep a scale
of 1. The other lines are scaled to match them where they differ. Only then is any operand made a second time.
"""

from dataclasses import replace
from itertools import product

from subcuber.plan.buffers import A_SUMS, B_SUMS, A, B, Buffer, C, Extent, Length, Lifetime, Stack
from subcuber.plan.derive.guarded import STATUS_BUFFER, scale_buffers
from subcuber.plan.derive.jobs import COPY
from subcuber.plan.guard import SCALES, SQUARES, STATUS
from subcuber.plan.ir import Block, Combine, Fallback, Job, Kind, Launch, Op, Plan, Product, Term
from subcuber.scheme.coefficients import ONE
from subcuber.spec import F32, Kernel, Layout, Side

SUMS = {A: A_SUMS, B: B_SUMS}


def balanced(plan: Plan, kernel: Kernel, fallback: Plan) -> Plan | None:
    """`plan` is the kernel's with no guard. None if its first launch does not suit."""
    if len(plan.launches) != 2 or not (_reads_every_block(plan) and _finishes_only_the_corner(plan, fallback)):
        return None
    first, last = plan.launches
    stacks = {side: Stack(max(plan.buffers[name].grid), plan.buffers[name].layout) for side, name in SUMS.items()}
    copies: dict[Block, Block] = {}

    def scalable(terms: tuple[Term[Block], ...]) -> tuple[Term[Block], ...]:
        ((_, block),) = terms
        if block.buffer not in SUMS or block.is_in_first_lines:
            return terms
        if block not in copies:
            stack = stacks[block.buffer]
            copies[block] = Block(SUMS[block.buffer], *stack.offset(stack.blocks))
            stacks[block.buffer] = stack._replace(blocks=stack.blocks + 1)
        return (Term(ONE, copies[block]),)

    def redirected(op: Op) -> Op:
        return op._replace(a=scalable(op.a), b=scalable(op.b)) if isinstance(op, Product) else op

    last = last._replace(programs=tuple(tuple(map(redirected, program)) for program in last.programs))
    copying = (Job((Term(ONE, block),), COPY, copy) for block, copy in copies.items())
    consulted = (*SCALES, STATUS)
    steps = (
        first._replace(writes=(*SQUARES, STATUS)),
        Launch(Kind.BALANCE, reads=(*SQUARES, STATUS), writes=consulted),
        Launch(Kind.RESCALE, (*first.jobs, *copying), reads=consulted),
        last._replace(reads=consulted),
        Fallback(fallback),
    )
    scales = scale_buffers(plan)
    buffers = {
        **{SUMS[side]: stack.buffer(kernel.precision.operand, Side(side)) for side, stack in stacks.items()},
        STATUS: STATUS_BUFFER,
        **scales,
        **{name: _squares(plan, scale) for name, scale in zip(SQUARES, scales.values(), strict=True)},
    }
    return replace(plan, kernel=kernel, buffers=plan.buffers | buffers, steps=steps)


def _reads_every_block(plan: Plan) -> bool:
    """Whether the first launch has one job for each side, which reads each of its blocks once."""
    m, k, n = plan.dims
    wanted = [
        ((Term(ONE, Block(side, 0, 0)),), set(product(*map(range, grid)))) for side, grid in ((A, (m, k)), (B, (k, n)))
    ]
    return [(job.sources, set(job.body.inputs)) for job in plan.launches[0].jobs] == wanted


def _finishes_only_the_corner(plan: Plan, fallback: Plan) -> bool:
    """Whether the first launch computes C's first block classically, in tiles that the fallback can leave out."""
    ops = [op for program in plan.launches[0].programs for op in program]
    operands = [term.source for op in ops if isinstance(op, Product) for term in (*op.a, *op.b)]
    stored = [op.target for op in ops if isinstance(op, Combine) and isinstance(op.target, Block)]
    own, others = (each.kernel.engine.granule for each in (plan, fallback))
    is_classical = all(block.is_in_first_lines for block in operands)
    return is_classical and stored == [Block(C, 0, 0)] and own.m % others.m == own.n % others.n == 0


def _squares(plan: Plan, scales: Buffer) -> Buffer:
    """A row for each strip along k."""
    assert scales.side is not None
    runs_along_k = (plan.buffers[scales.side].layout is Layout.ROW) == (scales.side is Side.A)
    strips = Length(1, Extent.LONG_STRIPS if runs_along_k else Extent.SHORT_STRIPS)
    return Buffer(F32, strips, scales.cols, Lifetime.CALL, scales.side)
