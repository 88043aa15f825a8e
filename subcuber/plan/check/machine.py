"""What a Plan means. The proof runs this on symbols, and the interpreter on arrays."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from fractions import Fraction
from typing import Generic, TypeVar

from subcuber.errors import ProofError
from subcuber.plan.buffers import A, B
from subcuber.plan.ir import ACC, Block, Combine, Job, Launch, Offset, Plan, Product, Program, Scope, Slot, Term
from subcuber.scheme.coefficients import ONE

Value = TypeVar("Value")


class Machine(ABC, Generic[Value]):
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.memory: dict[Block | Slot, Value] = {}

    @abstractmethod
    def input(self, block: Block) -> Value:
        """A block of A or B."""

    @abstractmethod
    def add(self, terms: Iterable[tuple[Fraction, Value]]) -> Value: ...

    @abstractmethod
    def multiply(self, a: Value, b: Value) -> Value: ...

    def stored(self, value: Value, place: Block | Slot) -> Value:
        """What is left of a value once it is in `place`."""
        return value

    def unless_skipped(self, product: Value, needed_from: Offset) -> Value:
        """Returns the product with zeros in the tiles that skip it."""
        return product

    def operand(self, terms: tuple[Term[Block], ...]) -> Value:
        return self._sum(terms)

    def run(self, launch: Launch) -> None:
        """Runs its jobs and programs in one plane. C's blocks end in `memory`, before any scale, alpha or beta."""
        for job in (*launch.jobs, *launch.implied):
            self._run_job(job)
        for program in launch.programs:
            self._run_program(program)

    def _run_job(self, job: Job) -> None:
        values = [self._sum(Term(c, block.shifted(*at)) for c, block in job.sources) for at in job.body.inputs]
        for terms in job.body.sums:
            values.append(self.add((c, values[index]) for c, index in terms))
        for at, index in job.body.outputs:
            self._write(job.target.shifted(*at), values[index])

    def _run_program(self, program: Program) -> None:
        for op in program:
            match op:
                case Product(a, b, accumulate, needed_from):
                    value = self.unless_skipped(self.multiply(self.operand(a), self.operand(b)), needed_from)
                    self._write(ACC, self.add([(ONE, self.read(ACC)), (ONE, value)]) if accumulate else value)
                case Combine(terms, target):
                    self._write(target, self._sum(terms))
        for place in [place for place in self.memory if isinstance(place, Slot) and place.scope is not Scope.TILE]:
            del self.memory[place]

    def _sum(self, terms: Iterable[Term[Block | Slot]]) -> Value:
        return self.add((c, self.read(place)) for c, place in terms)

    def read(self, place: Block | Slot) -> Value:
        if isinstance(place, Block) and place.buffer in (A, B):
            return self.input(place)
        if place not in self.memory:
            raise ProofError(f"{place} is read before anything has written it")
        return self.memory[place]

    def _write(self, place: Block | Slot, value: Value) -> None:
        self.memory[place] = self.stored(value, place)
