"""Where each product finds its A and B: in place, summed while loading, or in a block that a job stored."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate, chain

from subcuber.plan.buffers import A_SUMS, B_SUMS, A, B, Buffer, Lifetime, Stack
from subcuber.plan.derive.bodies import Path
from subcuber.plan.derive.jobs import MAX_PRESUM_INPUTS, presum_jobs
from subcuber.plan.derive.levels import Factor, Level, composed_terms, first_lines
from subcuber.plan.ir import Block, Job, Kind, Launch, Offset, Product, Term
from subcuber.spec import Kernel, Layout, Layouts, Side


@lru_cache(maxsize=16384)
def _terms_within(source: str, c: Fraction, i: int, j: int, inner: Factor, product: int) -> tuple[Term[Block], ...]:
    """An innermost product's terms inside c times the outer block (i, j). Thousands of operands share them."""
    rows, cols = inner.grid
    return tuple(Term(c * d, Block(source, i * rows + p, j * cols + q)) for d, p, q in inner.terms(product))


class OperandSide:
    """The operands that come from A, or those that come from B."""

    def __init__(self, source: str, factors: list[Factor], layout: Layout, kernel: Kernel) -> None:
        self.source, self.factors, schedule = source, factors, kernel.schedule
        self.sums = A_SUMS if source == A else B_SUMS
        engine = kernel.engine
        self.is_packed = kernel.variant.packed_b and source == B and engine.reads_packs
        self._max_inputs = MAX_PRESUM_INPUTS if schedule.dtype.size <= 8 else MAX_PRESUM_INPUTS // 2
        self.stack = Stack(0, engine.operand_layout(Side(source), layout))
        # A pack must outlive B, and scaling or converting changes every element.
        must_copy = self.is_packed or kernel.guard is not None or kernel.precision.converts or not engine.reads_in_place
        self.reads_any_sum = schedule.family.sums_while_loading and not must_copy
        self.reads_lone_blocks = self.stack.layout is layout and not must_copy
        self.stored: dict[Path, Block] = {}

    def needs_job(self, path: Path) -> bool:
        return not (self.reads_any_sum or (self.reads_lone_blocks and self.term_count(path) == 1))

    def term_count(self, path: Path) -> int:
        return math.prod(len(factor.terms(product)) for factor, product in zip(self.factors, path, strict=True))

    def operand(self, path: Path) -> tuple[Term[Block], ...]:
        if path in self.stored:
            return (Term(Fraction(1), self.stored[path]),)
        outer, inner = composed_terms(self.factors[:-1], path[:-1]), self.factors[-1]
        return tuple(chain.from_iterable(_terms_within(self.source, *block, inner, path[-1]) for block in outer))

    def store(self, stages: Sequence[Sequence[Path]]) -> list[list[Job]]:
        """The jobs for each stage. A stage's sums are made while the one before runs, so two regions take turns."""
        needed = [sorted(filter(self.needs_job, stage)) for stage in stages]
        sizes = [max(map(len, needed[parity::2]), default=0) for parity in (0, 1)]
        self.stack = self.stack._replace(blocks=sum(sizes))
        starts = list(accumulate(sizes, initial=0))
        jobs = []
        for number, paths in enumerate(needed):
            first = Block(self.sums, *self.stack.offset(starts[number % 2]))
            self.stored |= {path: first.shifted(*self.stack.offset(index)) for index, path in enumerate(paths)}
            max_inputs = 0 if number else self._max_inputs  # later jobs run on the side, with few registers
            jobs.append(presum_jobs(self.factors, paths, self.source, first, self.stack, max_inputs))
        return jobs


class Operands:
    def __init__(self, levels: Sequence[Level], layouts: Layouts, kernel: Kernel) -> None:
        self.a = OperandSide(A, [level.u for level in levels], layouts.a, kernel)
        self.b = OperandSide(B, [level.v for level in levels], layouts.b, kernel)
        self.kind = Kind.ENCODE if kernel.precision.converts else Kind.SUM  # of a launch that only stores operands
        self.packing: tuple[Launch, ...] = ()
        self._dtype = kernel.precision.operand
        self._w, self._skips_padding = [level.w for level in levels], kernel.engine.skips_padding

    def blocks_to_sum(self, path: Path) -> int:
        """How many blocks must be read, within the call, before this product can start."""
        sides = (side for side in (self.a, self.b) if side.needs_job(path) and not side.is_packed)
        return sum(side.term_count(path) for side in sides)

    def store(self, stages: Sequence[Sequence[Path]]) -> list[tuple[Job, ...]]:
        """Places every operand, and gives the jobs that each stage of products waits for."""
        a_jobs = self.a.store(stages)
        if self.b.is_packed:
            (jobs,) = self.b.store([[path for stage in stages for path in stage]])
            self.packing = (Launch(self.kind, tuple(jobs)),)
            return [tuple(jobs) for jobs in a_jobs]
        return [(*a, *b) for a, b in zip(a_jobs, self.b.store(stages), strict=True)]

    def product(self, path: Path, accumulate: bool) -> Product:
        return Product(self.a.operand(path), self.b.operand(path), accumulate, self._needed_from(path))

    def _needed_from(self, path: Path) -> Offset:
        """A product matters once its operands reach real rows and columns, and its results reach them too."""
        if not self._skips_padding:
            return 0, 0
        (a_row, _), (_, b_col), (row, col) = (
            first_lines(each, path) for each in (self.a.factors, self.b.factors, self._w)
        )
        return max(a_row, row), max(b_col, col)

    @property
    def buffers(self) -> dict[str, Buffer]:
        return {side.sums: self._buffer(side) for side in (self.a, self.b) if side.stack.blocks}

    def _buffer(self, side: OperandSide) -> Buffer:
        buffer = side.stack.buffer(self._dtype, Side(side.source))
        return buffer._replace(lifetime=Lifetime.PACK) if side.is_packed else buffer
