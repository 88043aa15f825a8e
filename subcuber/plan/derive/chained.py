"""Plans in which a CTA runs several products into one accumulator: their launches and what each one runs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple, TypeVar

from subcuber.plan.buffers import PARTIALS, Buffer, Extent, Length, Lifetime, Stack, callers_buffers
from subcuber.plan.derive.chain_ops import OpWriter, Run
from subcuber.plan.derive.chain_search import Chain, Combination, Move, search_chain
from subcuber.plan.derive.jobs import split_k_jobs
from subcuber.plan.derive.levels import Factor, Level, dims_of, levels_of
from subcuber.plan.derive.operands import Operands
from subcuber.plan.derive.short_chains import short_chains
from subcuber.plan.derive.slots import allocate_slots
from subcuber.plan.ir import Kind, Launch, Op, Plan, Program, Scope
from subcuber.spec import F16, F32, U8, Family, Kernel, Layout, Layouts, Schedule, Side
from subcuber.spec.schedule import Fusion

# The first interleaved launch runs at least this share of a level's products: time for the presums of the rest.
LEAD_SHARE = 2 / 7
SLOT_OWNERS = {Scope.CTA: Extent.CTAS, Scope.TILE: Extent.TILES}
VALUES_PER_SLOT_SCALE = 32  # an f16 slot has a float scale for this many values of a thread

Item = TypeVar("Item")


class Piece(NamedTuple):
    """What one launch runs of one pass through the innermost level."""

    outer: tuple[Move, ...]
    chains: Sequence[Sequence[Move]]
    stored: frozenset[int]
    deferred: Sequence[tuple[int, Combination]] = ()  # low_fusion's outputs, which the next launch sums


def derive_chained(kernel: Kernel, layouts: Layouts) -> Plan:
    schedule, split_k, levels = kernel.schedule, kernel.variant.split_k, levels_of(kernel)
    _, *outer, inner = levels
    operands = Operands(levels, layouts, kernel)
    outer_chains = [search_chain(level.w, _cheapest(level), resident=False) for level in outer]
    stages = _stages(kernel, inner.w, outer_chains, operands)
    parts = range(split_k)

    def paths(piece: Piece) -> list[tuple[int, ...]]:
        moves = [move for chain in piece.chains for move in chain]
        return [Run(part, piece.outer).inner_path(move.product) for part in parts for move in moves]

    first_jobs, *side_jobs = operands.store([[path for piece in stage for path in paths(piece)] for stage in stages])
    writer = OpWriter(levels, outer_chains, operands, Scope.REGISTER if schedule.family is Family.TILE else Scope.TILE)
    launches = [Launch(operands.kind, first_jobs)]
    trailing: list[Program] = []
    for stage, jobs in zip(stages, [*side_jobs, ()], strict=True):
        programs = [program for part in parts for program in _programs(writer, part, stage, schedule)]
        launches.append(Launch(Kind.PRODUCT, jobs, (*programs, *trailing)))
        trailing = [program for part in parts for program in _deferred_programs(writer, part, stage)]
    launches.append(Launch(Kind.PRODUCT, (), tuple(trailing)))

    m, k, n = dims_of(levels)
    buffers = callers_buffers(kernel.precision, layouts) | operands.buffers
    if split_k > 1:
        buffers[PARTIALS] = Stack(split_k * m * n, Layout.ROW).buffer(kernel.precision.accumulator, Side.C)
        launches.append(Launch(Kind.SUM, tuple(split_k_jobs(split_k, (m, n)))))
    launches = [launch for launch in launches if launch.has_blocks]
    plan = Plan(kernel, layouts, (m, k, n), buffers, allocate_slots(launches), operands.packing)
    return replace(plan, buffers=buffers | _slot_buffers(plan))


def _slot_bytes(kernel: Kernel) -> int:
    """The bytes of one tile in one slot."""
    item, dtype = kernel.engine.item, kernel.slot_dtype
    values = item.m * item.n
    return values * dtype.size + (values // VALUES_PER_SLOT_SCALE * F32.size if dtype is F16 else 0)


def _slot_buffers(plan: Plan) -> dict[str, Buffer]:
    """A row for each slot of each CTA, or of each tile."""
    size = Length(_slot_bytes(plan.kernel), Extent.ONE)
    rows = {scope: Length(plan.slot_count(scope), extent) for scope, extent in SLOT_OWNERS.items()}
    return {scope: Buffer(U8, count, size, Lifetime.PRODUCT, None) for scope, count in rows.items() if count.times}


def _cheapest(level: Level) -> frozenset[int]:
    """The product with the fewest blocks to sum: nothing can hide the presums of the first."""
    return frozenset([min(range(level.rank), key=lambda r: len(level.u.terms(r)) + len(level.v.terms(r)))])


def _stages(kernel: Kernel, w: Factor, outer_chains: Sequence[Chain], operands: Operands) -> list[list[Piece]]:
    """The pieces of each launch that runs products."""
    schedule = kernel.schedule
    first, *later = product(*(chain.moves for chain in outer_chains))
    if schedule.family is not Family.INTERLEAVED_PRESUM:
        return [[piece for outer in (first, *later) for piece in _pieces(kernel, w, outer)]]
    whole = [piece for outer in later for piece in _pieces(kernel, w, outer)]
    if schedule.span > 1 and later:
        return _batches([*_pieces(kernel, w, first), *whole], schedule.span)
    costs = {r: operands.blocks_to_sum(Run(0, first).inner_path(r)) for r in range(len(w.rows))}
    count = max(round(LEAD_SHARE * len(costs)), list(costs.values()).count(0))
    lead = frozenset(sorted(costs, key=costs.__getitem__)[:count])
    return [[piece] for piece in (*_pieces(kernel, w, first, lead), *whole)]


def _pieces(kernel: Kernel, w: Factor, outer: tuple[Move, ...], lead: frozenset[int] = frozenset()) -> list[Piece]:
    """One pass through the innermost level, in two pieces if it has a lead."""
    schedule = kernel.schedule
    room = kernel.engine.register_slots if schedule.family is Family.TILE else math.inf
    chain = search_chain(w, lead, room=room)
    halves = [moves for moves in (chain.moves[: len(lead)], chain.moves[len(lead) :]) if moves]
    if schedule.fusion is not Fusion.LOW:
        return [Piece(outer, [moves], chain.stored) for moves in halves]
    runs = [_batches([move.product for move in moves], schedule.chain) for moves in halves]
    chains, outputs = short_chains(w, [run for half in runs for run in half])
    deferred = dict(enumerate(outputs))
    if not outer:  # an outer level's slots must be updated in order, which independent chains cannot do
        chains = [[_finishing(move, deferred) for move in moves] for moves in chains]
    stored = frozenset(snapshot for output in deferred.values() for snapshot in output)
    early = len(chains) - len(runs[-1])
    last = Piece(outer, chains[early:], stored, list(deferred.items()))
    return [Piece(outer, chains[:early], stored), last] if early else [last]


def _finishing(move: Move, outputs: dict[int, Combination]) -> Move:
    """The move, also finishing those outputs that are its snapshot alone. They leave `outputs`."""
    own = [output for output, combination in outputs.items() if set(combination) == {move.product}]
    return move._replace(finishes=tuple((output, outputs.pop(output)) for output in own))


def _programs(writer: OpWriter, part: int, stage: Sequence[Piece], schedule: Schedule) -> list[Program]:
    chains = [writer.products(Run(part, p.outer), moves, p.stored) for p in stage for moves in p.chains]
    if schedule.fusion is Fusion.LOW:
        return [tuple(ops) for ops in chains]
    return [tuple(op for ops in chains for op in ops)]


def _deferred_programs(writer: OpWriter, part: int, stage: Sequence[Piece]) -> list[Program]:
    """Makes one program for each output of the innermost level: they share no slot of an outer level."""
    programs: dict[int, list[Op]] = {}
    for piece in stage:
        for output, combination in piece.deferred:
            programs.setdefault(output, []).extend(writer.finish(Run(part, piece.outer), output, combination))
    return [tuple(ops) for ops in programs.values()]


def _batches(items: list[Item], size: int) -> list[list[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
