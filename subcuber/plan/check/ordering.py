"""Checks that a Plan has no race: whatever two workers share, one's launch is ordered before the other's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from subcuber.errors import ProofError
from subcuber.plan.buffers import A, B, C
from subcuber.plan.guard import K_EXPONENTS, Guard
from subcuber.plan.ir import Block, Combine, Job, Kind, Launch, Plan, Product, Program, Scope, Slot

Place = Block | Slot | str  # the guard's steps take whole buffers
Access = tuple[Place, bool]  # true for a write
Worker = tuple[int, int]  # a launch, and one of its jobs or programs


def check_ordering(plan: Plan) -> None:
    earlier = _earlier_launches(plan)
    if plan.kernel.guard:
        _check_guard(plan, plan.kernel.guard, earlier)
    if not plan.kernel.engine.runs_jobs and any(launch.jobs and launch.programs for launch in plan.launches):
        raise ProofError(f"a launch has jobs beside its programs, and the {plan.kernel.engine.name} engine runs none")
    writers: dict[Place, Worker] = {}
    readers: dict[Place, set[Worker]] = defaultdict(set)
    for number, launch in enumerate(plan.launches):
        for index, accesses in enumerate(_accesses(launch)):
            for place, writes in accesses:
                # All of a launch's programs share the CTAs' slots, each in its own turn.
                worker = (number, -1 if isinstance(place, Slot) and place.scope is Scope.CTA else index)
                rivals = ({writers[place]} if place in writers else set()) | (readers[place] if writes else set())
                for rival, _ in rivals - {worker}:
                    if rival not in earlier[number]:
                        raise ProofError(f"launch {number} races with launch {rival} for {place}")
                if writes:
                    writers[place], readers[place] = worker, set()
                else:
                    readers[place].add(worker)
    if len(earlier[-1]) < len(plan.launches) - 1 or plan.launches[-1].stream:
        raise ProofError("the caller's stream does not wait for every launch")


def _earlier_launches(plan: Plan) -> list[set[int]]:
    earlier: list[set[int]] = []
    for number, launch in enumerate(plan.launches):
        if any(other >= number for other in launch.after):
            raise ProofError(f"launch {number} waits for a launch that comes after it")
        direct = [*launch.after, *(other for other in range(number) if plan.launches[other].stream == launch.stream)]
        earlier.append(set(direct).union(*(earlier[other] for other in direct)))
    return earlier


def _check_guard(plan: Plan, guard: Guard, earlier: list[set[int]]) -> None:
    """The guard's steps enclose all other launches, whose buffers share memory with the guard's own."""
    numbers = {step.kind: number for number, step in enumerate(plan.steps)}
    ahead = 1 if plan.measures_on_the_side else 0
    for number, launch in list(enumerate(plan.launches))[ahead:]:
        if launch.has_blocks and numbers.get(Kind.BALANCE if ahead else Kind.MARK) not in earlier[number]:
            raise ProofError(f"launch {number} may run before the guard's marks are known")
    kinds = [step.kind for step in plan.steps]
    ending = [Kind.REPAIR] * bool(guard.fast_time) + [Kind.FALLBACK] * (not plan.repairs_all)
    if kinds[-len(ending) :] != ending:
        raise ProofError("marked lines are not repaired")
    if guard.takes_outliers and kinds[-len(ending) - 1] is not Kind.OUTLIERS:
        raise ProofError("the outliers' terms are not added to C")
    if K_EXPONENTS in plan.buffers and kinds[1:3] != [Kind.EQUILIBRATE, Kind.REMEASURE]:
        raise ProofError("the lines are not measured again once they are equilibrated")
    operands = (term.source for op in plan.ops() if isinstance(op, Product) for term in (*op.a, *op.b))
    if any(block.buffer in (A, B) and not (ahead and block.is_in_first_lines) for block in operands):
        raise ProofError("a product reads A or B in place, where the guard's scales cannot apply")
    remade = {job for launch in plan.launches if launch.kind is Kind.RESCALE for job in launch.jobs}
    if ahead and not remade.issuperset(plan.launches[0].jobs):
        raise ProofError("an operand that was made before the guard's scales were known is not made again")
    known = {A, B, C}
    for launch in (*plan.packing, *plan.launches):
        if missing := [name for name in launch.reads if name not in known]:
            raise ProofError(f"{missing[0]} is read before anything has written it")
        known.update(launch.writes)


def _accesses(launch: Launch) -> list[Iterable[Access]]:
    """Returns the accesses of each of the launch's workers."""
    whole = [*((name, False) for name in launch.reads), *((name, True) for name in launch.writes)]
    return [whole, *map(_job_accesses, (*launch.jobs, *launch.implied)), *map(_program_accesses, launch.programs)]


def _job_accesses(job: Job) -> Iterator[Access]:
    yield from ((block, False) for block in job.reads)
    yield from ((block, True) for block in job.writes)


def _program_accesses(program: Program) -> Iterator[Access]:
    for op in program:
        match op:
            case Product(a, b):
                yield from ((term.source, False) for term in (*a, *b))
            case Combine(terms, target):
                yield from ((term.source, False) for term in terms if term.source.is_in_memory)
                if isinstance(target, Block) or target.is_in_memory:
                    yield target, True
