"""Register allocation for slots: a derivation names a new slot for every value, and here they share a few."""

from collections import defaultdict
from collections.abc import Sequence

from subcuber.plan.ir import ACC, Combine, Launch, Op, Program, Scope, Slot, Term

Position = tuple[int, int, int]  # launch, program, op


class _Pool:
    """The real slots of one scope. Each set of them is an integer, in which bit n stands for slot n."""

    def __init__(self) -> None:
        self.busy = 0
        # Busy slots that nothing will read again. A launch's programs run in no order, so until the launch
        # ends only a program that was a slot's sole reader in it knows that the reads are over.
        self.free_after_launch = self.free_to_program = 0

    def take(self) -> int:
        """The lowest free slot."""
        taken = self.busy & ~self.free_to_program
        bit = ~taken & (taken + 1)
        self.busy |= bit
        self.free_after_launch &= ~bit
        self.free_to_program &= ~bit
        return bit.bit_length() - 1

    def release(self, number: int) -> None:
        self.busy &= ~(1 << number)

    def release_after_launch(self, number: int, is_sole_reader: bool) -> None:
        self.free_after_launch |= 1 << number
        self.free_to_program |= is_sole_reader << number

    def end_program(self) -> None:
        self.free_to_program = 0

    def end_launch(self) -> None:
        self.busy &= ~self.free_after_launch
        self.free_after_launch = 0


class _Allocator:
    def __init__(self, launches: Sequence[Launch]) -> None:
        self.reads: dict[Slot, list[Position]] = defaultdict(list)
        for number, launch in enumerate(launches):
            for index, program in enumerate(launch.programs):
                for at, op in enumerate(program):
                    if isinstance(op, Combine):
                        now = number, index, at
                        for _, slot in op.terms:
                            self.reads[slot].append(now)
        self.last_read_at: dict[Position, list[Slot]] = defaultdict(list)
        for slot, reads in self.reads.items():
            if slot != ACC:
                self.last_read_at[reads[-1]].append(slot)
        self.real = {ACC: ACC}  # named slot -> the real slot that it is in
        self.pools: dict[Scope, _Pool] = defaultdict(_Pool)

    def launch(self, launch: Launch, number: int) -> Launch:
        programs = tuple(self._program(program, number, index) for index, program in enumerate(launch.programs))
        self.pools[Scope.TILE].end_launch()
        return launch._replace(programs=programs)

    def _program(self, program: Program, launch: int, index: int) -> Program:
        ops = tuple(self._op(op, (launch, index, at)) for at, op in enumerate(program))
        self.pools[Scope.TILE].end_program()
        return ops

    def _op(self, op: Op, now: Position) -> Op:
        if not isinstance(op, Combine):
            return op
        terms = tuple([Term(c, self.real[slot]) for c, slot in op.terms])
        # A thread reads its values of a slot before it writes any, so the target may be one of the terms' slots.
        for slot in self.last_read_at.get(now, ()):
            self._release(slot, now)
        if not isinstance(op.target, Slot) or op.target == ACC:
            return Combine(terms, op.target)
        reads = self.reads[op.target]
        is_local = not reads or reads[-1][:2] == now[:2]
        scope = Scope.CTA if is_local and op.target.scope is Scope.TILE else op.target.scope
        real = self.real[op.target] = Slot(scope, self.pools[scope].take())
        if not reads:
            self._release(op.target, now)
        return Combine(terms, real)

    def _release(self, named: Slot, now: Position) -> None:
        scope, number = self.real[named]
        if scope is Scope.TILE:
            is_sole_reader = all(read[0] < now[0] or read[1] == now[1] for read in self.reads[named])
            self.pools[scope].release_after_launch(number, is_sole_reader)
        else:
            self.pools[scope].release(number)


def allocate_slots(launches: Sequence[Launch]) -> tuple[Launch, ...]:
    """The same launches on real slots. Each named slot must be written once, before it is read.

    A slot in memory that only its own program reads belongs to the CTA; any other belongs to the tile.
    """
    allocator = _Allocator(launches)
    return tuple(allocator.launch(launch, number) for number, launch in enumerate(launches))
