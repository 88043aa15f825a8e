"""What a launch does in one plane, counted in blocks: the part of its cost that is the same at every size."""

from collections import Counter
from typing import NamedTuple

from subcuber.plan.ir import Block, Combine, Launch, Offset, Product, Program, Slot


class ProgramTraffic(NamedTuple):
    products: int
    slot_stores: int
    slot_loads: int
    results: int  # blocks of C or of the partials


class LaunchTraffic(NamedTuple):
    programs: tuple[ProgramTraffic, ...]
    needed_from: Counter[Offset]  # of the products
    operands: Counter[str]  # where the products find their A and their B
    job_loads: Counter[str]
    job_reads: Counter[str]  # those loads that reach memory
    job_writes: Counter[str]

    @property
    def total(self) -> ProgramTraffic:
        return ProgramTraffic._make(sum(program[field] for program in self.programs) for field in range(4))


def launch_traffic(launch: Launch) -> LaunchTraffic:
    """Jobs with one body run side by side, so a block that they share is read from memory once."""
    reads = {(id(job.body), block) for job in launch.jobs for block in job.reads}
    products = [op for program in launch.programs for op in program if isinstance(op, Product)]
    return LaunchTraffic(
        tuple(map(_program_traffic, launch.programs)),
        Counter(product.needed_from for product in products),
        Counter(terms[0].source.buffer for product in products for terms in (product.a, product.b)),
        Counter(block.buffer for job in launch.jobs for block in job.reads),
        Counter(block.buffer for _, block in reads),
        Counter(block.buffer for job in launch.jobs for block in job.writes),
    )


def _program_traffic(program: Program) -> ProgramTraffic:
    combines = [op for op in program if isinstance(op, Combine)]
    return ProgramTraffic(
        sum(isinstance(op, Product) for op in program),
        sum(_is_memory_slot(op.target) for op in combines),
        sum(_is_memory_slot(term.source) for op in combines for term in op.terms),
        sum(isinstance(op.target, Block) for op in combines),
    )


def _is_memory_slot(place: Block | Slot) -> bool:
    return isinstance(place, Slot) and place.is_in_memory
