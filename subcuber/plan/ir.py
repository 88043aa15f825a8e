"""The Plan: plain data that says everything a kernel does, at any size.

A, B and C are cut into equal *blocks*. A *job* stores sums of blocks, element by element. A *program* multiplies
blocks, one tile at a time, and keeps partial sums in *slots*. A Plan is a sequence of *steps*: launches,
each of one kind, and with a guard a fallback at the end.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from subcuber.plan.buffers import A_SUMS, B_SUMS, PARTIALS, A, B, Buffer, C
from subcuber.spec import Kernel, Layouts


class Block(NamedTuple):
    buffer: str  # a key of the Plan's buffers
    row: int
    col: int

    def shifted(self, rows: int, cols: int) -> "Block":
        return Block(self.buffer, self.row + rows, self.col + cols)

    @property
    def is_in_first_lines(self) -> bool:
        """Whether it is in A's first row of blocks, or in B's first column."""
        return (self.buffer, self.row) == (A, 0) or (self.buffer, self.col) == (B, 0)

    def __str__(self) -> str:
        is_stack = self.buffer in (A_SUMS, B_SUMS, PARTIALS)
        return f"{self.buffer}[{self.row + self.col}]" if is_stack else f"{self.buffer}[{self.row},{self.col}]"


class Scope(StrEnum):
    """Where a tile of partial sums lives. The two in memory are also the names of their buffers."""

    ACCUMULATOR = "acc"
    REGISTER = "reg"  # until its program ends, in registers
    CTA = "slot"  # until its program ends, in workspace that belongs to the CTA
    TILE = "tile_slot"  # from launch to launch, in workspace that belongs to the tile


class Slot(NamedTuple):
    scope: Scope
    number: int

    @property
    def is_in_memory(self) -> bool:
        return self.scope in (Scope.CTA, Scope.TILE)

    def __str__(self) -> str:
        return self.scope if self.scope is Scope.ACCUMULATOR else f"{self.scope}{self.number}"


ACC = Slot(Scope.ACCUMULATOR, 0)

Source = TypeVar("Source", covariant=True)


class Term(NamedTuple, Generic[Source]):
    coefficient: Fraction
    source: Source


Offset = tuple[int, int]


class Product(NamedTuple):
    """acc = a @ b, or acc += a @ b. Only an engine that sums while loading gets more than one term."""

    a: tuple[Term[Block], ...]
    b: tuple[Term[Block], ...]
    accumulate: bool
    # For a tile that is all padding in this block of C, the product is zero or goes only to padding, and is skipped.
    needed_from: Offset = (0, 0)


class Combine(NamedTuple):
    """target = the sum of the terms. A block of C also takes alpha and beta."""

    terms: tuple[Term[Slot], ...]
    target: Slot | Block


Op = Product | Combine
Program = tuple[Op, ...]  # runs once for each tile of a block


class Body(NamedTuple):
    """Straight-line sums. Values are numbered: first the inputs, then each sum in turn."""

    inputs: tuple[Offset, ...]
    sums: tuple[tuple[Term[int], ...], ...]
    outputs: tuple[tuple[Offset, int], ...]


class Job(NamedTuple):
    """Presums or postsums, element by element.

    The body's input at an offset is the sum of the sources, each shifted by that offset; its outputs are
    stored at their offsets from the target. So one compiled body serves every product of an outer level.
    """

    sources: tuple[Term[Block], ...]
    body: Body
    target: Block

    @property
    def reads(self) -> list[Block]:
        return [term.source.shifted(*offset) for term in self.sources for offset in self.body.inputs]

    @property
    def writes(self) -> list[Block]:
        return [self.target.shifted(*offset) for offset, _ in self.body.outputs]


class Kind(StrEnum):
    """What a step does, in the order in which they run."""

    MEASURE = "measure"
    EQUILIBRATE = "equilibrate"
    REMEASURE = "remeasure"
    SAMPLE = "sample"
    PAIR = "pair"
    MARK = "mark"
    BALANCE = "balance"  # takes the place of all the above where the lines were measured on the side
    RESCALE = "rescale"  # makes operands again where BALANCE has scaled lines that they sum
    ENCODE = "encode"
    SUM = "sum"
    PRODUCT = "product"
    DECODE = "decode"
    OUTLIERS = "outliers"
    REPAIR = "repair"
    FALLBACK = "fallback"


class Launch(NamedTuple):
    """Its jobs and programs run at once, in no order. The guard's own launches have neither."""

    kind: Kind
    jobs: tuple[Job, ...] = ()
    programs: tuple[Program, ...] = ()
    stream: int = 0  # 0 is the caller's
    after: tuple[int, ...] = ()  # launches on other streams that it waits for
    planes: range = range(1)  # its jobs and programs run once for each
    reads: tuple[str, ...] = ()  # whole buffers, beside the blocks that its jobs and programs name
    writes: tuple[str, ...] = ()
    # For a Gram matrix: B's jobs. They are not run, since A's store the same bytes, in a buffer that theirs aliases.
    implied: tuple[Job, ...] = ()

    @property
    def has_blocks(self) -> bool:
        return bool(self.jobs or self.programs)

    @property
    def targets(self) -> set[str]:
        """All the buffers that it writes, but for slots."""
        stored = (op.target for program in self.programs for op in program if isinstance(op, Combine))
        blocks = (*(each for each in stored if isinstance(each, Block)), *(j.target for j in self.jobs + self.implied))
        return {*self.writes, *(block.buffer for block in blocks)}


class Fallback(NamedTuple):
    """A classical product. Its launches are always enqueued, and end at once unless the guard leaves them all of C."""

    plan: "Plan"
    kind: Kind = Kind.FALLBACK


Step = Launch | Fallback


@dataclass(frozen=True, eq=False)
class Plan:
    kernel: Kernel
    layouts: Layouts
    dims: tuple[int, int, int]  # A is m x k blocks, and B is k x n
    buffers: dict[str, Buffer]  # A, B and C come first
    steps: tuple[Step, ...]
    packing: tuple[Launch, ...] = ()  # what is done to B ahead of the call
    repairs_all: bool = False  # it needs no fallback, since its repair can compute all of C

    @cached_property
    def launches(self) -> tuple[Launch, ...]:
        return tuple(step for step in self.steps if isinstance(step, Launch))

    @cached_property
    def fallback(self) -> "Plan | None":
        return next((step.plan for step in self.steps if isinstance(step, Fallback)), None)

    @property
    def parts(self) -> tuple["Plan", ...]:
        """The Plans whose launches a call enqueues. Each is compiled by itself."""
        return (self, self.fallback) if self.fallback else (self,)

    @property
    def measures_on_the_side(self) -> bool:
        return any(launch.kind is Kind.BALANCE for launch in self.launches)

    @property
    def is_guarded(self) -> bool:
        """Whether it may compute some of C classically, from A and B themselves."""
        return any(step.kind in (Kind.REPAIR, Kind.FALLBACK) for step in self.steps)

    @cached_property
    def originals(self) -> dict[Block, Block]:
        """For each copy that is made only if lines are scaled, the block that is otherwise read in its place."""
        jobs = (job for launch in self.launches if launch.kind is Kind.RESCALE for job in launch.jobs)
        return {job.target: job.sources[0].source for job in jobs if len(job.body.inputs) == 1}

    @property
    def results(self) -> str:
        """The buffer that programs store their blocks in."""
        return PARTIALS if PARTIALS in self.buffers else C

    @property
    def slot_bytes(self) -> int:
        """The bytes of one tile in a slot in memory."""
        return max((self.buffers[scope].cols.times for scope in Scope if scope in self.buffers), default=0)

    def ops(self) -> Iterator[Op]:
        return (op for launch in self.launches for program in launch.programs for op in program)

    def slot_count(self, scope: Scope) -> int:
        return max((slot.number + 1 for slot in self._slots if slot.scope is scope), default=0)

    @cached_property
    def _slots(self) -> set[Slot]:
        return {op.target for op in self.ops() if isinstance(op, Combine) and isinstance(op.target, Slot)}
