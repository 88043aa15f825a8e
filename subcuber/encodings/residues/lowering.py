"""Plans over residues: one launch encodes and sums the operands, one multiplies, and the last decodes C.

All of a Plan's programs take the same ops on different blocks, so that its slots can be registers.
"""

import math
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise

from subcuber.encodings.residues.moduli import moduli_of
from subcuber.errors import ScheduleError
from subcuber.plan.buffers import A_SUMS, B_SUMS, PARTIALS, Buffer, C, Lifetime, Stack, block_buffer, callers_buffers
from subcuber.plan.derive.chain_ops import OpWriter, Run
from subcuber.plan.derive.chain_search import search_chain
from subcuber.plan.derive.jobs import COPY, all_paths, postsum_jobs
from subcuber.plan.derive.levels import Level, dims_of, levels_of
from subcuber.plan.derive.operands import Operands
from subcuber.plan.derive.slots import allocate_slots
from subcuber.plan.ir import ACC, Block, Body, Combine, Job, Kind, Launch, Op, Plan, Product, Program, Scope, Term
from subcuber.scheme.coefficients import ONE
from subcuber.spec import I64, U8, Family, Kernel, Layout, Layouts, Side
from subcuber.spec.dtypes import I8

C_RESIDUES = "residues"  # C modulo each modulus, where the postsums run apart from the decoding
MAX_DECODED_OUTPUTS = 4  # each takes a thread up to 24 registers while the planes are combined
MAX_WHOLE_SUM = 256  # integers of 55 bits are summed in 64 before their residues are taken


@lru_cache(maxsize=64)
def derive_encoded(kernel: Kernel, layouts: Layouts) -> Plan:
    """Puts every plane in one group. One derivation then serves every number of groups."""
    levels, precision = levels_of(kernel), kernel.precision
    is_leaf = kernel.schedule.family is Family.CUBLAS_LEAF
    operands = Operands(levels, layouts, kernel)
    (presums,) = operands.store([all_paths([level.w for level in levels])])
    _check_whole_sums(kernel, [*presums, *(job for launch in operands.packing for job in launch.jobs)])

    if kernel.schedule.family.is_chained:
        *outer, inner = levels
        chain, rank, pieces = _chain(kernel, inner, layouts), inner.rank, inner.w.grid
    else:
        outer, rank, pieces = levels, 1, (1, 1)
        chain = (operands.product((0,) * len(levels), accumulate=False), Combine((Term(ONE, ACC),), Block(C, 0, 0)))
    w = [level.w for level in outer]
    programs = tuple(tuple(_moved(op, n, rank, pieces, operands) for op in chain) for n in range(len(all_paths(w))))

    m, k, n = dims_of(levels)
    partials = Stack(len(programs) * math.prod(pieces), Layout.ROW)
    planar = {name: each._replace(dtype=I8) if is_leaf else each for name, each in operands.buffers.items()}
    planar[PARTIALS] = partials.buffer(precision.accumulator if is_leaf else U8, Side.C)
    planar = {name: buffer._replace(is_tiled=not is_leaf) for name, buffer in planar.items()}
    last = [postsum_jobs(w, C, pieces)]
    if is_leaf or len(last[0][0].body.outputs) > MAX_DECODED_OUTPUTS:
        planar[C_RESIDUES] = block_buffer(U8, Side.C, (m, n))._replace(is_tiled=True)
        copies = [Job((Term(ONE, Block(C_RESIDUES, i, j)),), COPY, Block(C, i, j)) for i in range(m) for j in range(n)]
        last = [postsum_jobs(w, C_RESIDUES, pieces), copies]

    def in_planes(name: str, buffer: Buffer) -> Buffer:
        """Only the pack and what is decoded need all planes at once."""
        is_kept = buffer.lifetime is Lifetime.PACK or name == last[-1][0].sources[0].source.buffer
        return buffer._replace(planes=kernel.planes.total, is_reused=not is_kept)

    def over_planes(launch: Launch) -> Launch:
        jobs = tuple(job._replace(body=_over_residues(job.body, has_even_modulus)) for job in launch.jobs)
        return launch._replace(jobs=jobs, planes=range(kernel.planes.total))

    has_even_modulus = moduli_of(kernel).product % 2 == 0
    _check_divisors(kernel, chain)
    encoding = Launch(Kind.ENCODE, presums)
    if kernel.skips_upper:
        planar[B_SUMS] = planar[B_SUMS]._replace(alias=A_SUMS)
        encoding = Launch(Kind.ENCODE, presums[: len(presums) // 2], implied=presums[len(presums) // 2 :])
    summing = (Launch(Kind.SUM, tuple(jobs)) for jobs in last[:-1])
    launches = (encoding, Launch(Kind.PRODUCT, (), programs), *summing, Launch(Kind.DECODE, tuple(last[-1])))
    return Plan(
        kernel,
        layouts,
        (m, k, n),
        callers_buffers(precision, layouts) | {name: in_planes(name, buffer) for name, buffer in planar.items()},
        tuple(map(over_planes, launches)),
        tuple(map(over_planes, operands.packing)),
    )


def in_groups(plan: Plan, kernel: Kernel) -> Plan:
    """`plan` with all but its last launch repeated for each of the kernel's groups of planes."""
    count, parts = kernel.variant.plane_groups, kernel.dtype.parts
    moduli = kernel.planes.total // parts  # a Hermitian product reads both planes of a modulus together
    if not 1 <= count <= moduli:
        raise ScheduleError(f"{kernel.name} has {moduli} moduli, which cannot make {count} groups")
    groups = [range(*ends) for ends in pairwise(moduli * number // count * parts for number in range(count + 1))]
    *repeated, decoding = plan.launches
    largest = max(map(len, groups))
    return replace(
        plan,
        kernel=kernel,
        buffers={
            name: each._replace(planes=largest) if each.is_reused else each for name, each in plan.buffers.items()
        },
        steps=(*(launch._replace(planes=group) for group in groups for launch in repeated), decoding),
    )


def _chain(kernel: Kernel, inner: Level, layouts: Layouts) -> Program:
    """The innermost level as if it were the only one."""
    levels = [levels_of(kernel.using(split_k=1))[0], inner]
    operands = Operands(levels, layouts, kernel)
    operands.store([all_paths([level.w for level in levels])])
    chain = search_chain(inner.w, room=kernel.engine.register_slots)
    ops = OpWriter(levels, [], operands, Scope.REGISTER).products(Run(0, ()), chain.moves, chain.stored)
    return allocate_slots([Launch(Kind.PRODUCT, (), (tuple(ops),))])[0].programs[0]


def _moved(op: Op, number: int, rank: int, pieces: tuple[int, int], operands: Operands) -> Op:
    """An op of the first program, on the blocks of program `number`, which leaves its results in the partials."""
    if isinstance(op, Product):
        a, b = (
            (Term(ONE, terms[0].source.shifted(*side.stack.offset(number * rank))),)
            for terms, side in ((op.a, operands.a), (op.b, operands.b))
        )
        return Product(a, b, op.accumulate)
    if isinstance(op.target, Block):
        index = (number * pieces[0] + op.target.row) * pieces[1] + op.target.col
        return op._replace(target=Block(PARTIALS, index, 0))
    return op


@lru_cache(maxsize=256)
def _over_residues(body: Body, has_even_modulus: bool) -> Body:
    """Each sum starts with a positive term, which saves a negation. With an even modulus nothing may be halved, so
    a shared sum such as x + y/2, which is only ever used in even multiples, becomes 2x + y.
    """
    scales, sums = [ONE] * len(body.inputs), []
    for terms in body.sums:
        scaled = [Term(c / scales[value], value) for c, value in sorted(terms, key=lambda term: term[0] < 0)]
        denominator = math.lcm(*(c.denominator for c, _ in scaled))
        scales.append(Fraction(denominator & -denominator) if has_even_modulus else ONE)
        sums.append(tuple(Term(c * scales[-1], value) for c, value in scaled))
    return body._replace(sums=tuple(sums))


def _check_divisors(kernel: Kernel, chain: Program) -> None:
    divisor = math.lcm(*(c.denominator for op in chain if isinstance(op, Combine) for c, _ in op.terms))
    if (common := math.gcd(divisor, moduli_of(kernel).product)) % 2 == 0:
        raise ScheduleError(f"{kernel.name}'s chain halves a sum, which an even modulus cannot: use stream")
    if common > 1:
        raise ScheduleError(f"{kernel.name}'s chain divides a sum by {common}, which a modulus cannot: use stream")


def _check_whole_sums(kernel: Kernel, presums: list[Job]) -> None:
    growth = max(sum(abs(c) for c, _ in job.sources) for job in presums)
    if growth > MAX_WHOLE_SUM:
        raise ScheduleError(
            f"an operand of {kernel.name}'s outer level has coefficients that add up to {growth}, and residues "
            f"allow {MAX_WHOLE_SUM}"
        )
    is_lone = all([c for c, _ in job.sources] == [1] for job in presums)
    if kernel.dtype is I64 and not (is_lone or kernel.variant.modulus):
        raise ScheduleError(f"{kernel.name} would sum its outer level's operands in 64 bits, where i64 overflows")
