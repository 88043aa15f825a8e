"""Flattens a Plan into the arrays that tables.cuh declares."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from subcuber.plan.ir import ACC, Block, Body, Buffer, Job, Launch, Plan, Product, Scope, Slot, Step, Term
from subcuber.plan.notation import describe_step

PLACES = {
    Buffer.A: "kA",
    Buffer.B: "kB",
    Buffer.C: "kC",
    Buffer.A_SUMS: "kASums",
    Buffer.B_SUMS: "kBSums",
    Buffer.PARTIALS: "kPartials",
    Scope.ACCUMULATOR: "kAccumulator",
    Scope.REGISTER: "kRegisterSlot",
    Scope.CTA: "kCtaSlot",
    Scope.TILE: "kTileSlot",
}
# Constant memory holds 64 KB. Larger tables go to global memory, and then cost a kernel registers.
CONSTANT_BYTES = 60 * 1024
ENTRY_BYTES = {4: (16, 36, 8, 20, 12), 8: (24, 48, 8, 20, 12)}  # by the accumulator's size, for each array in turn


class Work(NamedTuple):
    """A launch's share of the tables."""

    first_program: int
    programs: int
    first_group: int
    groups: int


class Routine(NamedTuple):
    """A body between two buffers: what is compiled for a job."""

    body: Body
    source: Buffer
    target: Buffer


def literal(value: Fraction) -> str:
    return str(value.numerator) if value.denominator == 1 and abs(value) < 2**24 else f"Acc({float(value)!r})"


class Tables:
    def __init__(self, plan: Plan) -> None:
        self.terms: list[str] = []
        self.steps: list[str] = []
        self.programs: list[str] = []
        self.jobs: list[str] = []
        self.groups: list[str] = []
        self.routines: dict[Routine, int] = {}
        self.summing_routines: set[int] = set()  # those with a job whose inputs are more than lone blocks
        self.side_routines: set[int] = set()  # those that run beside programs
        self.own_routines: set[int] = set()  # those that run in a launch of their own
        self._entry_bytes = ENTRY_BYTES[plan.kernel.schedule.dtype.accumulator.size]
        self._term_runs: dict[tuple[str, ...], int] = {}
        self.launches = [self._add_launch(launch) for launch in plan.launches]
        self.packing = self._add_launch(Launch(plan.packing))

    def declarations(self) -> str:
        arrays = {
            "Term<Acc> kTerms": self.terms,
            "Step<Acc> kSteps": self.steps,
            "Range kPrograms": self.programs,
            "Job kJobs": self.jobs,
            "JobGroup kJobGroups": self.groups,
        }
        size = sum(len(rows) * each for rows, each in zip(arrays.values(), self._entry_bytes, strict=True))
        space = "__constant__" if size <= CONSTANT_BYTES else "__device__"
        return "\n".join(
            f"{space} const {name}[] = {{\n" + "".join(f"    {row}\n" for row in rows or ["{},"]) + "};\n"
            for name, rows in arrays.items()
        )

    def _add_launch(self, launch: Launch) -> Work:
        groups: dict[int, list[Job]] = defaultdict(list)
        for job in launch.jobs:
            routine = Routine(job.body, job.sources[0].source.buffer, job.target.buffer)
            groups[self.routines.setdefault(routine, len(self.routines))].append(job)
        (self.side_routines if launch.programs else self.own_routines).update(groups)
        work = Work(len(self.programs), len(launch.programs), len(self.groups), len(groups))
        for program in launch.programs:
            self.programs.append(f"{_range(len(self.steps), program)},")
            self.steps += map(self._step, program)
        for number, jobs in groups.items():
            if any([c for c, _ in job.sources] != [1] for job in jobs):
                self.summing_routines.add(number)
            self.groups.append(f"{{{number}, {_range(len(self.jobs), jobs)}}},")
            self.jobs += (f"{{{self._terms(job.sources)}, {_location(job.target)}}}," for job in jobs)
        return work

    def _step(self, step: Step) -> str:
        if isinstance(step, Product):
            fields = ("kProduct", str(int(step.accumulate)), self._terms(step.a), self._terms(step.b), _location(ACC))
        else:
            keep = sum((c for c, slot in step.terms if slot == ACC), Fraction(0))
            slots = self._terms([term for term in step.terms if term.source != ACC])
            fields = ("kCombine", literal(keep), slots, "{}", _location(step.target))
        return f"{{{', '.join(fields)}}},  // {describe_step(step)}"

    def _terms(self, terms: Iterable[Term[Block | Slot]]) -> str:
        rows = tuple(f"{{{literal(c)}, {_location(source)}}}," for c, source in terms)
        if rows not in self._term_runs:
            self._term_runs[rows] = len(self.terms)
            self.terms += rows
        return _range(self._term_runs[rows], rows)


def _range(first: int, items: Sequence[object]) -> str:
    return f"{{{first}, {first + len(items)}}}"


def _location(place: Block | Slot) -> str:
    if isinstance(place, Block):
        return f"{{{PLACES[place.buffer]}, {place.row}, {place.col}}}"
    return f"{{{PLACES[place.scope]}, {place.number}}}"
