"""The guard's cheaper form, for 16-bit products on Hopper: the presum jobs of the first launch measure the lines.

That launch multiplies blocks in place, from A's first row of blocks and B's first column, so their lines keep a scale
of 1. The other lines are scaled to match them where they differ. Only then is any operand made a second time.
"""

from dataclasses import replace
from itertools import product

from subcuber.plan.buffers import A_SUMS, B_SUMS, A, B, Buffer, C, Extent, Length, Lifetime, Stack
from subcuber.plan.derive.guarded import VERDICT_BUFFER, unit_buffers
from subcuber.plan.derive.jobs import COPY
from subcuber.plan.guard import SQUARES, UNITS, VERDICT, Task
from subcuber.plan.ir import Block, Combine, Job, Launch, LineTask, Plan, Product, Step, Term
from subcuber.scheme.coefficients import ONE
from subcuber.spec.dtypes import F32
from subcuber.spec.engines import engine_for
from subcuber.spec.problem import Layout, Side
from subcuber.spec.schedule import Family, Kernel

SUMS = {A: A_SUMS, B: B_SUMS}


def may_measure_on_the_side(kernel: Kernel) -> bool:
    """As far as the schedule tells. In wider types, a pass of its own costs little beside the products."""
    schedule = kernel.schedule
    is_whole = kernel.level == 1 and schedule.split_k == 1 and not schedule.packed_b
    suits = schedule.family is Family.INTERLEAVED_PRESUM and engine_for(schedule).name == "wgmma"
    return is_whole and suits and not kernel.is_tf32


def balanced(plan: Plan, kernel: Kernel, standby: Plan) -> Plan | None:
    """`plan` is the kernel's with no guard. None if its first launch does not suit."""
    if len(plan.launches) != 2 or not (_reads_every_block(plan) and _finishes_only_the_corner(plan, standby)):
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

    def redirected(step: Step) -> Step:
        return step._replace(a=scalable(step.a), b=scalable(step.b)) if isinstance(step, Product) else step

    last = last._replace(programs=tuple(tuple(map(redirected, program)) for program in last.programs))
    copying = (Job((Term(ONE, block),), COPY, copy) for block, copy in copies.items())
    balance = Launch(guard=LineTask(Task.BALANCE, (*SQUARES, VERDICT), (*UNITS, VERDICT)))
    units = unit_buffers(plan)
    buffers = {
        **{SUMS[side]: stack.buffer(kernel.schedule.precision.operand, Side(side)) for side, stack in stacks.items()},
        VERDICT: VERDICT_BUFFER,
        **units,
        **{name: _squares(plan, unit) for name, unit in zip(SQUARES, units.values(), strict=True)},
    }
    return replace(
        plan,
        kernel=kernel,
        buffers=plan.buffers | buffers,
        launches=(first, balance, Launch((*first.jobs, *copying), only_if_scaled=True), last),
        standby=standby,
    )


def _reads_every_block(plan: Plan) -> bool:
    """Whether the first launch has one job for each side, which reads each of its blocks once."""
    m, k, n = plan.dims
    wanted = [
        ((Term(ONE, Block(side, 0, 0)),), set(product(*map(range, grid)))) for side, grid in ((A, (m, k)), (B, (k, n)))
    ]
    return [(job.sources, set(job.body.inputs)) for job in plan.launches[0].jobs] == wanted


def _finishes_only_the_corner(plan: Plan, standby: Plan) -> bool:
    """Whether the first launch computes C's first block classically, in tiles that the standby can leave out."""
    steps = [step for program in plan.launches[0].programs for step in program]
    operands = [term.source for step in steps if isinstance(step, Product) for term in (*step.a, *step.b)]
    stored = [step.target for step in steps if isinstance(step, Combine) and isinstance(step.target, Block)]
    own, others = (engine_for(each.kernel.schedule).granule for each in (plan, standby))
    is_classical = all(block.is_in_first_lines for block in operands)
    return is_classical and stored == [Block(C, 0, 0)] and own.m % others.m == own.n % others.n == 0


def _squares(plan: Plan, units: Buffer) -> Buffer:
    """A row for each strip along k."""
    assert units.side is not None
    runs_along_k = (plan.buffers[units.side].layout is Layout.ROW) == (units.side is Side.A)
    strips = Length(1, Extent.LONG_STRIPS if runs_along_k else Extent.SHORT_STRIPS)
    return Buffer(F32, strips, units.cols, Lifetime.CALL, units.side)
