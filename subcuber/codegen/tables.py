"""Flattens a Plan into the arrays that tables.cuh declares."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from subcuber.codegen.functions import function_of
from subcuber.plan.buffers import A, B, C
from subcuber.plan.ir import ACC, Block, Body, Job, Kind, Launch, Op, Plan, Product, Scope, Slot, Term
from subcuber.plan.notation import describe_op

SLOT_PLACES = {
    Scope.ACCUMULATOR: "kAccumulator",
    Scope.REGISTER: "kRegisterSlot",
    Scope.CTA: "kCtaSlot",
    Scope.TILE: "kTileSlot",
}
# Constant memory holds 64 KB. Larger tables go to global memory, and then cost a kernel registers.
CONSTANT_BYTES = 60 * 1024
ENTRY_BYTES = {4: (16, 36, 8, 20, 12), 8: (24, 48, 8, 20, 12)}  # by the accumulator's size, for each array in turn


class Work(NamedTuple):
    """A launch's share of the tables, and its planes. A measuring launch's job groups are its sides, A and B."""

    first_program: int
    programs: int
    first_job_group: int
    job_groups: int
    first_plane: int
    planes: int


class Routine(NamedTuple):
    """A body between two buffers: what is compiled for a job."""

    body: Body
    source: str
    target: str


def constant_name(buffer: str) -> str:
    return "k" + buffer.title().replace("_", "")


def place_of(buffer: str) -> str:
    return constant_name(buffer) if buffer in (A, B, C) else f"Buffers::{constant_name(buffer)}"


class PlanTables:
    def __init__(self, plan: Plan) -> None:
        self.terms: list[str] = []
        self.ops: list[str] = []
        self.programs: list[str] = []
        self.first_skipping_program = -1  # the first with a product that some tiles may skip, if there is one
        self.jobs: list[str] = []
        self.job_groups: list[str] = []
        self.routines: dict[Routine, int] = {}
        self.summing_routines: set[int] = set()  # those with a job whose inputs are more than lone blocks
        self.routines_of: dict[str, set[int]] = defaultdict(set)  # by the function that runs them
        self._plan, self.code = plan, plan.kernel.encoding.code(plan)
        self._entry_bytes = ENTRY_BYTES[plan.kernel.precision.accumulator.real.size]
        self._shares: dict[tuple[int, int], tuple[int, int, int, int]] = {}
        self._term_runs: dict[tuple[str, ...], int] = {}
        self.launches = [self._add_launch(launch) for launch in plan.launches]
        self.packing = [self._add_launch(launch) for launch in plan.packing]

    def declarations(self) -> str:
        arrays = {
            f"Term<{self.code.coefficient_type}> kTerms": self.terms,
            f"Op<{self.code.coefficient_type}> kOps": self.ops,
            "Range kPrograms": self.programs,
            "Job kJobs": self.jobs,
            "JobGroup kJobGroups": self.job_groups,
        }
        size = sum(len(rows) * each for rows, each in zip(arrays.values(), self._entry_bytes, strict=True))
        space = "__constant__" if size <= CONSTANT_BYTES else "__device__"
        return "\n".join(
            f"{space} const {name}[] = {{\n" + "".join(f"    {row}\n" for row in rows or ["{},"]) + "};\n"
            for name, rows in arrays.items()
        )

    def _add_launch(self, launch: Launch) -> Work:
        if not launch.has_blocks:
            sides = [number for number, name in enumerate((A, B)) if name in launch.reads]
            return Work(
                0, 0, *((sides[0], len(sides)) if launch.kind in (Kind.MEASURE, Kind.REMEASURE) else (0, 0)), 0, 1
            )
        # Every group of planes has the very same jobs and programs, so the source is the same for any number of groups.
        if (key := (id(launch.jobs), id(launch.programs))) not in self._shares:
            self._shares[key] = self._add_rows(launch)
        return Work(*self._shares[key], launch.planes.start, len(launch.planes))

    def _add_rows(self, launch: Launch) -> tuple[int, int, int, int]:
        groups: dict[int, list[Job]] = defaultdict(list)
        for job in launch.jobs:
            routine = Routine(job.body, job.sources[0].source.buffer, job.target.buffer)
            groups[self.routines.setdefault(routine, len(self.routines))].append(job)
        self.routines_of[function_of(self._plan, launch).name].update(groups)
        share = (len(self.programs), len(launch.programs), len(self.job_groups), len(groups))
        for program in launch.programs:
            if self.first_skipping_program < 0 and any(isinstance(s, Product) and any(s.needed_from) for s in program):
                self.first_skipping_program = len(self.programs)
            self.programs.append(f"{_range(len(self.ops), program)},")
            self.ops += map(self._op, program)
        for number, jobs in groups.items():
            if any([c for c, _ in job.sources] != [1] for job in jobs):
                self.summing_routines.add(number)
            self.job_groups.append(f"{{{number}, {_range(len(self.jobs), jobs)}}},")
            self.jobs += (f"{{{self._terms(job.sources)}, {_location(job.target)}}}," for job in jobs)
        return share

    def _op(self, op: Op) -> str:
        if isinstance(op, Product):
            fields = (
                "kProduct",
                str(int(op.accumulate)),
                self._operand(op.a),
                self._operand(op.b),
                "{{kAccumulator, {}, {}}}".format(*op.needed_from) if any(op.needed_from) else _location(ACC),
            )
        else:
            keep = sum((c for c, slot in op.terms if slot == ACC), Fraction(0))
            slots = self._terms([term for term in op.terms if term.source != ACC])
            fields = ("kCombine", self.code.in_table(keep, ACC), slots, "{}", _location(op.target))
        return f"{{{', '.join(fields)}}},  // {describe_op(op)}"

    def _operand(self, terms: tuple[Term[Block], ...]) -> str:
        """A block that may be read in place of its copy follows it, with coefficient 0."""
        original = self._plan.originals.get(terms[0].source)
        return self._terms((*terms, Term(Fraction(0), original)) if original else terms)

    def _terms(self, terms: Iterable[Term[Block | Slot]]) -> str:
        rows = tuple(f"{{{self.code.in_table(c, source)}, {_location(source)}}}," for c, source in terms)
        if rows not in self._term_runs:
            self._term_runs[rows] = len(self.terms)
            self.terms += rows
        return _range(self._term_runs[rows], rows)


def _range(first: int, items: Sequence[object]) -> str:
    return f"{{{first}, {first + len(items)}}}"


def _location(place: Block | Slot) -> str:
    if isinstance(place, Block):
        return f"{{{place_of(place.buffer)}, {place.row}, {place.col}}}"
    return f"{{{SLOT_PLACES[place.scope]}, {place.number}}}"
