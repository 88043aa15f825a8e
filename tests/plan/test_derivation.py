"""What the planner derives: its transfers, its workspace, and that it assumes nothing about a scheme."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels.cases import changed

from subcuber.encodings.native import NATIVE
from subcuber.encodings.residues import RESIDUES
from subcuber.errors import ProofError, ScheduleError
from subcuber.kernels.catalog import find_kernel, list_kernels
from subcuber.kernels.planner import derive_plan
from subcuber.plan.buffers import A, B
from subcuber.plan.check.accuracy import can_be_exact
from subcuber.plan.check.interpreter import interpret, interpret_with_marks
from subcuber.plan.geometry import Geometry
from subcuber.plan.traffic import launch_traffic
from subcuber.scheme import Scheme, classical, load_scheme
from subcuber.spec.dtypes import F16, F32, F64, FLOATS
from subcuber.spec.gpus import HOPPER
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Layout, Layouts, Problem
from subcuber.spec.schedule import Family, Fusion, Kernel

WINOGRAD = load_scheme("winograd")
INTERLEAVED = "hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256"


def totals(plan):
    return tuple(map(sum, zip(*(launch_traffic(launch).total for launch in plan.launches), strict=True)))


def additions(jobs):
    return sum(len(terms) - 1 for job in jobs for terms in job.body.sums)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_winograd_needs_three_slot_stores_and_three_loads(dtype):
    chained = (Family.INTERLEAVED_PRESUM, Family.KERNEL_PRESUM)
    kernels = [k for k in list_kernels(HOPPER, dtype, [1], [WINOGRAD]) if k.schedule.family in chained]
    for kernel in (kernel for kernel in kernels if kernel.schedule.fusion is not Fusion.LOW):
        transfers = 0 if kernel.encoding is RESIDUES else 3  # the slots of residues are registers
        assert totals(derive_plan(kernel)) == (7, transfers, transfers, 4)


@pytest.mark.parametrize(("level", "products"), [(1, 7), (2, 49), (3, 343)])
def test_every_level_runs_all_of_its_products_and_writes_each_block_once(level, products):
    schedule = find_kernel("hopper_f64_sw_interleaved_presum_128x128").schedule
    count, _, _, results = totals(derive_plan(Kernel(schedule, (WINOGRAD,) * level)))
    assert (count, results) == (products, 4**level)


def test_winograds_first_launch_needs_no_presum_and_makes_them_all():
    first, second = derive_plan(find_kernel(INTERLEAVED)).launches
    assert {term.source.buffer for term in (*first.programs[0][0].a, *first.programs[0][0].b)} == {A, B}
    assert sum(len(job.writes) for job in first.jobs) == 8 and not second.jobs


def test_common_subexpressions_give_winograds_fifteen_additions():
    presums, _, postsums = derive_plan(find_kernel("hopper_f64_sw_stream_128x128")).launches
    assert (additions(presums.jobs), additions(postsums.jobs)) == (8, 7)


def test_low_fusion_gives_more_work_items():
    most = [
        max(len(launch.programs) for launch in derive_plan(find_kernel(INTERLEAVED.replace("max", fusion))).launches)
        for fusion in ("max", "low")
    ]
    assert most[0] == 1 and most[1] >= 3


@pytest.mark.parametrize("side", [8192, 8200, 12289, 16384, 32768])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_winograds_interleaved_workspace_is_bounded(dtype, side):
    kernels = [k for k in list_kernels(HOPPER, dtype, schemes=[WINOGRAD]) if "interleaved" in k.name]
    sizes = [Geometry(derive_plan(k), Problem.row_major(dtype, side, side, side), 132).workspace_bytes for k in kernels]
    assert max(sizes) < 1.25 * 3 * side**2 * dtype.size + 128e6


def test_streams_share_out_the_products_and_join_the_callers():
    launches = derive_plan(find_kernel("hopper_f32_sw_stream_level_2_128x256").using(streams=5)).launches
    assert [launch.stream for launch in launches] == [0, 0, 1, 2, 3, 4, 0]
    assert sorted(len(launch.programs) for launch in launches[1:-1]) == [9, 10, 10, 10, 10]


def test_too_many_products_are_refused_with_the_count():
    schedule = find_kernel("hopper_f32_sw_stream_128x256").schedule
    with pytest.raises(ScheduleError, match="12167 products"):
        derive_plan(Kernel(schedule, (load_scheme("laderman"),) * 3))


def rescaled(scheme, factors):
    """The same product, with each U and V multiplied by a factor that its W takes out again."""
    pairs = [(factors[r % len(factors)], factors[(2 * r + 1) % len(factors)]) for r in range(scheme.rank)]
    u = [[x * c for c in row] for (x, _), row in zip(pairs, scheme.u, strict=True)]
    v = [[y * c for c in row] for (_, y), row in zip(pairs, scheme.v, strict=True)]
    w = [[c / (x * y) for c in row] for (x, y), row in zip(pairs, scheme.w, strict=True)]
    return Scheme(u, v, w, scheme.dims)


def thirds(a, b):
    plus, minus = (a[0, 0] + 2 * a[1, 0]) @ b[0, 0], (a[0, 0] - a[1, 0]) @ b[0, 0]
    return [[(plus + 2 * minus) / 3], [(plus - minus) / 3]]


SCHEMES = [
    WINOGRAD,
    rescaled(load_scheme("strassen"), [Fraction(3), Fraction(-1, 5), Fraction(1, 2)]),
    load_scheme("2x3x2r11"),
    classical(1, 3, 2),
    Scheme.from_formulas(thirds, (2, 1, 1)),
]
KERNELS = [kernel for dtype in (F16, F32, F64) for kernel in list_kernels(HOPPER, dtype, [1], [WINOGRAD])]
SCHEDULES = [kernel.schedule for kernel in KERNELS if kernel.encoding is NATIVE]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    schedule=st.sampled_from([schedule for schedule in SCHEDULES if schedule.family is not Family.TILE]),
    schemes=st.lists(st.sampled_from(SCHEMES), min_size=1, max_size=2),
    options=st.fixed_dictionaries(
        {
            "split_k": st.integers(1, 3),
            "streams": st.integers(1, 9),
            "chain": st.integers(1, 3),
            "span": st.integers(1, 3),
            "packed_b": st.booleans(),
        }
    ),
    layouts=st.builds(Layouts, st.sampled_from(Layout), st.sampled_from(Layout)),
    shape=st.tuples(st.integers(1, 600), st.integers(1, 600), st.integers(0, 200)),
)
def test_any_schemes_and_schedule_give_the_product(schedule, schemes, options, layouts, shape):
    plan = derive_plan(changed(Kernel(schedule, tuple(schemes)), **options), layouts)
    m, n, k = shape
    random = np.random.default_rng(m)
    a, b = (random.integers(-1, 2, size) * (random.random(size) < 0.2) for size in ((m, k), (k, n)))
    is_exact = can_be_exact(plan.kernel)  # a third rounds on any input
    result = interpret(plan, a.astype(schedule.dtype.numpy), b.astype(schedule.dtype.numpy), exact=is_exact)
    assert np.array_equal(result if is_exact else result.round(), a @ b)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    schedule=st.sampled_from([kernel.schedule for kernel in KERNELS if kernel.encoding is RESIDUES]),
    schemes=st.lists(st.sampled_from(SCHEMES), min_size=1, max_size=2),
    options=st.fixed_dictionaries(
        {"split_k": st.integers(1, 3), "plane_groups": st.integers(1, 7), "packed_b": st.booleans()}
    ),
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(1, 40)),
)
def test_any_schemes_give_the_exact_product_over_residues(schedule, schemes, options, shape):
    try:
        plan = derive_plan(Kernel(schedule, tuple(schemes)).using(**options).giving(Accuracy.ROW))
    except ScheduleError as refusal:
        assert schedule.family.is_chained and str(refusal).endswith("use stream")
        return
    m, n, k = shape
    a, b = (np.random.default_rng(m).integers(-99, 100, size) for size in ((m, k), (k, n)))
    result, marks = interpret_with_marks(plan, a.astype(schedule.dtype.numpy), b.astype(schedule.dtype.numpy))
    assert not marks.elements.any() and np.array_equal(result, a @ b)


def test_the_interpreter_rounds_where_the_kernel_does():
    plan = derive_plan(find_kernel(INTERLEAVED))
    a, b = np.random.default_rng(0).standard_normal((2, 600, 600)).astype(np.float16)
    with pytest.raises(ProofError, match=r"a_sums\[\d\] was rounded to f16"):
        interpret(plan, a, b, exact=True)
    reference = a.astype(float) @ b.astype(float)
    assert 2e-4 < np.linalg.norm(interpret(plan, a, b) - reference) / np.linalg.norm(reference) < 2e-3
