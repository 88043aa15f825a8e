"""Plans whose products are independent: presums first, the products spread over streams, postsums last."""

from fractions import Fraction

from subcuber.plan.buffers import PARTIALS, Stack, callers_buffers
from subcuber.plan.derive.jobs import all_paths, postsum_jobs
from subcuber.plan.derive.levels import dims_of, levels_of
from subcuber.plan.derive.operands import Operands
from subcuber.plan.ir import ACC, Block, Combine, Kind, Launch, Plan, Term
from subcuber.spec import Kernel, Layout, Layouts, Side


def derive_streamed(kernel: Kernel, layouts: Layouts) -> Plan:
    levels = levels_of(kernel)
    w = [level.w for level in levels]
    paths = all_paths(w)
    operands = Operands(levels, layouts, kernel)
    (presums,) = operands.store([paths])
    whole = (Term(Fraction(1), ACC),)
    programs = tuple(
        (operands.product(path, accumulate=False), Combine(whole, Block(PARTIALS, index, 0)))
        for index, path in enumerate(paths)
    )

    launches = [Launch(operands.kind, presums)] if presums else []
    first, streams = len(launches), min(kernel.variant.streams, len(programs))
    for stream in range(streams):
        share = programs[stream * len(programs) // streams : (stream + 1) * len(programs) // streams]
        launches.append(Launch(Kind.PRODUCT, (), share, stream, after=(0,) if presums and stream else ()))
    launches.append(Launch(Kind.SUM, tuple(postsum_jobs(w)), after=tuple(range(first + 1, len(launches)))))
    precision = kernel.precision
    partials = Stack(len(paths), Layout.ROW).buffer(precision.accumulator, Side.C)
    buffers = {**callers_buffers(precision, layouts), **operands.buffers, PARTIALS: partials}
    return Plan(kernel, layouts, dims_of(levels), buffers, tuple(launches), operands.packing)
