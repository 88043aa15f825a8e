"""Turns each level's chain into program ops.

The innermost level's products run in the accumulator. Each output that this level finishes is one block of
the product that the next level out is running. That level's own chain says which of its slots and outputs the
block is added into, and so on out to C. See chain_search.py for chains, moves and snapshots.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from subcuber.plan.buffers import C
from subcuber.plan.derive.bodies import Path
from subcuber.plan.derive.chain_search import Chain, Combination, Move
from subcuber.plan.derive.jobs import split_k_block
from subcuber.plan.derive.levels import Level, dims_of
from subcuber.plan.derive.operands import Operands
from subcuber.plan.ir import ACC, Block, Combine, Offset, Op, Scope, Slot, Term

Terms = tuple[Term[Slot], ...]
ACC_ALONE: Terms = (Term(Fraction(1), ACC),)


class Run(NamedTuple):
    """One pass through the innermost level: for one part of k, and one move of each outer level."""

    part: int
    outer: tuple[Move, ...]

    def path(self, depth: int, product: int) -> Path:
        """The path of `product` at level `depth`, inside the products that the levels outside it are running."""
        return (self.part, *[move.product for move in self.outer[:depth]], product)

    def inner_path(self, product: int) -> Path:
        return self.path(len(self.outer), product)


class _SnapshotSlots(dict[int, Slot]):
    """The slots of one level's snapshots, each named on first use."""

    def __init__(self, scope: Scope, numbers: Iterator[int]) -> None:
        self.scope, self.numbers = scope, numbers

    def __missing__(self, snapshot: int) -> Slot:
        slot = self[snapshot] = Slot(self.scope, next(self.numbers))
        return slot


class OpWriter:
    """Every snapshot gets a slot of its own here; `allocate_slots` shares them afterwards."""

    def __init__(
        self, levels: Sequence[Level], outer_chains: Sequence[Chain], operands: Operands, inner: Scope
    ) -> None:
        """`inner` is the scope of the innermost level's slots."""
        self.split, *self.levels = levels
        self.outer_chains, self.operands, self.inner = outer_chains, operands, inner
        m, _, n = dims_of(levels)
        self.grid = (m, n)
        self.slots: dict[tuple[Path, Offset], _SnapshotSlots] = {}
        self.slot_numbers = count()

    def products(self, run: Run, moves: Sequence[Move], stored: frozenset[int]) -> list[Op]:
        """The ops for consecutive moves, the first of which finds nothing in the accumulator."""
        ops: list[Op] = []
        slots, held = self._slots(run, len(run.outer)), None
        for move in moves:
            start = _inner_terms(move.start, slots, held)
            if start and start != ACC_ALONE:
                ops.append(Combine(start, ACC))
            ops.append(self.operands.product(run.inner_path(move.product), accumulate=bool(start)))
            held = move.product
            for output, combination in move.finishes:
                ops += self.finish(run, output, combination, held)
            if held in stored:
                ops.append(Combine(ACC_ALONE, slots[held]))
        return ops

    def finish(self, run: Run, output: int, combination: Combination, held: int | None = None) -> list[Op]:
        """The ops that take one output of the innermost level to wherever the outer levels need it."""
        grid = self.levels[-1].w.grid
        value = _inner_terms(combination, self._slots(run, len(run.outer)), held)
        return self._deliver(run, len(run.outer) - 1, value, divmod(output, grid[1]), grid)

    def _deliver(self, run: Run, depth: int, value: Terms, at: Offset, grid: tuple[int, int]) -> list[Op]:
        """Adds `value` wherever level `depth` needs its running product, which has `grid` blocks, at block `at`."""
        if depth < 0:
            is_split = self.split.rank > 1
            return [Combine(value, split_k_block(run.part, *at, self.grid) if is_split else Block(C, *at))]
        move, (rows, cols) = run.outer[depth], self.levels[depth].w.grid
        slots = self._slots(run, depth, at)

        def plus_slots(weight: Fraction | int, combination: Combination) -> Terms:
            own = value if weight == 1 else [Term(weight * c, slot) for c, slot in value]
            return (*own, *[Term(c, slots[s]) for s, c in combination.items() if s != move.product])

        ops: list[Op] = []
        for output, combination in move.finishes:
            row, col = divmod(output, cols)
            total = plus_slots(combination[move.product], combination)
            outer_at = (row * grid[0] + at[0], col * grid[1] + at[1])
            ops += self._deliver(run, depth - 1, total, outer_at, (rows * grid[0], cols * grid[1]))
        if move.product in self.outer_chains[depth].stored:
            ops.append(Combine(plus_slots(1, move.start), slots[move.product]))
        return ops

    def _slots(self, run: Run, depth: int, at: Offset = (0, 0)) -> _SnapshotSlots:
        """The slots of level `depth` in this run. An outer level's snapshot has a slot for each of its blocks `at`."""
        key = run.path(depth, 0), at
        if key not in self.slots:
            self.slots[key] = _SnapshotSlots(self.inner if depth == len(run.outer) else Scope.TILE, self.slot_numbers)
        return self.slots[key]


def _inner_terms(combination: Combination, slots: _SnapshotSlots, held: int | None) -> Terms:
    """The snapshot `held` is in the accumulator, and goes first."""
    first = [Term(combination[held], ACC)] if held in combination else []
    return (*first, *[Term(c, slots[snapshot]) for snapshot, c in combination.items() if snapshot != held])
