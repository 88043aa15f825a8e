"""The proof fails for each way in which a Plan can be wrong."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from subcuber.errors import ProofError
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.plan.buffers import A_SUMS, PARTIALS, A, C
from subcuber.plan.check.interpreter import interpret
from subcuber.plan.check.proof import prove
from subcuber.plan.ir import ACC, Block, Combine, Kind, Product, Scope, Slot, Term
from subcuber.spec.precision import Accuracy

CHAINED = derive_plan(find_kernel("hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256"))
TWO_LEVELS = derive_plan(find_kernel("hopper_f64_sw_interleaved_presum_level_2_128x128"))
STREAMED = derive_plan(find_kernel("hopper_f32_sw_stream_128x256").using(streams=3))
GUARDED = derive_plan(STREAMED.kernel.giving(Accuracy.ROW))
BALANCED = derive_plan(
    find_kernel("hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256").giving(Accuracy.ROW)
)
GROUPED = derive_plan(find_kernel("hopper_f32_residue_sw_kernel_presum_128x256").using(plane_groups=2))
# GROUPED's launches, after the four of its guard.
ENCODE, MULTIPLY, ENCODE_REST, MULTIPLY_REST, DECODE = range(6, 11)


def changed(items, index, item):
    return (*items[:index], item, *items[index + 1 :])


def with_launch(plan, number, **fields):
    return replace(plan, steps=changed(plan.steps, number, plan.launches[number]._replace(**fields)))


def corruptions(plan, change):
    """The plan with one step changed, for each step that `change` gives a replacement for."""
    found = [
        with_launch(plan, number, programs=(changed(launch.programs[0], index, new),))
        for number, launch in enumerate(plan.launches)
        for index, step in enumerate(launch.programs[0])
        if (new := change(step))
    ]
    assert found
    return found


def wrong_sign(step):
    if isinstance(step, Combine):
        return step._replace(terms=(Term(-step.terms[0].coefficient, step.terms[0].source), *step.terms[1:]))
    return None


def wrong_slot(step):
    if isinstance(step, Combine) and (last := step.terms[-1]).source.scope is Scope.CTA:
        other = Slot(Scope.CTA, 1 - last.source.number)
        return step._replace(terms=(*step.terms[:-1], Term(last.coefficient, other)))
    return None


def wrong_start(step):
    return step._replace(accumulate=not step.accumulate) if isinstance(step, Product) else None


def swapped_operands(step):
    return step._replace(a=step.b, b=step.a) if isinstance(step, Product) else None


@pytest.mark.parametrize("change", [wrong_sign, wrong_slot, wrong_start, swapped_operands])
def test_any_one_wrong_step_fails(change):
    prove(CHAINED)
    for plan in corruptions(CHAINED, change):
        with pytest.raises(ProofError, match=CHAINED.kernel.name):
            prove(plan)


def test_a_wrong_sign_in_a_presum_names_the_output_block():
    job, *others = CHAINED.launches[0].jobs
    flipped = job._replace(sources=tuple(Term(-c, block) for c, block in job.sources))
    with pytest.raises(ProofError, match=r"C\[\d, ?\d\]|C\d\d"):
        prove(with_launch(CHAINED, 0, jobs=(flipped, *others)))


def test_launches_in_the_wrong_order_fail():
    with pytest.raises(ProofError, match="read before anything has written it"):
        prove(replace(CHAINED, steps=CHAINED.launches[::-1]))
    first, second, third, fourth, *rest = TWO_LEVELS.launches
    with pytest.raises(ProofError):
        prove(replace(TWO_LEVELS, steps=(first, second, fourth, third, *rest)))


def test_presums_in_the_launch_that_reads_them_race():
    first, second = CHAINED.launches
    with pytest.raises(ProofError, match="launch 1 races with launch 1"):
        prove(replace(CHAINED, steps=(first._replace(jobs=()), second._replace(jobs=first.jobs))))


@pytest.mark.parametrize("number", [2, 3, 4])
def test_a_missing_wait_between_streams_races(number):
    with pytest.raises(ProofError, match=f"launch {number} races"):
        prove(with_launch(STREAMED, number, after=()))


def test_a_ctas_slot_does_not_outlive_its_program():
    def in_cta(step):
        def moved(place):
            return Slot(Scope.CTA, 5) if place == Slot(Scope.TILE, 0) else place

        if isinstance(step, Product):
            return step
        return Combine(tuple(Term(c, moved(slot)) for c, slot in step.terms), moved(step.target))

    launches = tuple(launch._replace(programs=(tuple(map(in_cta, launch.programs[0])),)) for launch in CHAINED.launches)
    with pytest.raises(ProofError, match="slot5 is read before"):
        prove(replace(CHAINED, steps=launches))


@pytest.mark.parametrize(("target", "complaint"), [(Block(C, 0, 1), "written twice"), (Block(A_SUMS, 4, 0), "outside")])
def test_a_stray_write_fails(target, complaint):
    program = (*CHAINED.launches[1].programs[0], Combine((Term(1, ACC),), target))
    with pytest.raises(ProofError, match=complaint):
        prove(with_launch(CHAINED, 1, programs=(program,)))


def in_order(plan, numbers):
    return replace(plan, steps=tuple(plan.steps[number] for number in numbers))


@pytest.mark.parametrize("number", range(ENCODE, DECODE + 1))
@pytest.mark.parametrize(("start", "stop"), [(0, -1), (1, 0), (0, 1), (-1, 0), (1, 1)])
def test_a_launch_with_other_planes_fails(number, start, stop):
    prove(GROUPED)
    planes = GROUPED.launches[number].planes
    with pytest.raises(ProofError, match="plane"):
        prove(with_launch(GROUPED, number, planes=range(planes.start + start, planes.stop + stop)))


def test_a_wrong_step_in_a_later_group_fails():
    (program,) = GROUPED.launches[MULTIPLY_REST].programs
    with pytest.raises(ProofError, match="plane 3 does not take the ops of plane 0"):
        prove(with_launch(GROUPED, MULTIPLY_REST, programs=((*program[:-1], wrong_sign(program[-1])),)))


def test_a_group_that_overwrites_operands_still_to_be_read_fails():
    with pytest.raises(ProofError, match="does not hold planes"):
        prove(in_order(GROUPED, (*range(ENCODE), ENCODE, ENCODE_REST, MULTIPLY, MULTIPLY_REST, DECODE, 11, 12)))


@pytest.mark.parametrize(
    ("name", "fields", "complaint"),
    [
        (A_SUMS, {"planes": 3}, "no room"),
        (A_SUMS, {"is_reused": False}, "no room"),
        (PARTIALS, {"planes": 6}, "no room"),
        (PARTIALS, {"is_reused": True}, "does not hold planes"),
    ],
)
def test_a_buffer_with_too_few_planes_fails(name, fields, complaint):
    with pytest.raises(ProofError, match=f"{name} .*{complaint}"):
        prove(replace(GROUPED, buffers=GROUPED.buffers | {name: GROUPED.buffers[name]._replace(**fields)}))


GUARDED_PLANS = [
    GUARDED,
    BALANCED,
    GROUPED,
    derive_plan(find_kernel("hopper_f32_tf32_plain_cooperative_128x256")),
    derive_plan(find_kernel("hopper_c64_residue_plain_128x256").using(gram=True)),
    derive_plan(find_kernel("hopper_f64_residue_sw_cublas_leaf").using(packed_b=True)),
]


@pytest.mark.parametrize("plan", GUARDED_PLANS, ids=lambda plan: plan.kernel.name)
def test_a_guarded_plan_that_lacks_any_one_step_fails(plan):
    for field in ("steps", "packing"):
        for number in range(len(steps := getattr(plan, field))):
            with pytest.raises(ProofError):
                prove(replace(plan, **{field: steps[:number] + steps[number + 1 :]}))


def test_those_plans_have_every_kind_of_step():
    assert {step.kind for plan in GUARDED_PLANS for step in plan.steps} == set(Kind)


@pytest.mark.parametrize("plan", GUARDED_PLANS[:4], ids=lambda plan: plan.kernel.name)
def test_the_interpreter_needs_every_step_too(plan):
    """On clean data, with one row to repair or so many that the call falls back, with outliers, and uneven along k."""
    a, b = np.random.default_rng(0).standard_normal((2, 300, 300)).astype(plan.kernel.dtype.numpy)
    inputs = [np.where((np.arange(300) < rows)[:, None] & np.eye(300, dtype=bool), np.inf, a) for rows in (0, 1, 200)]
    inputs += [a + 1000 * np.eye(300, dtype=a.dtype), a * np.where(np.arange(300) % 8, 2**-8, 1).astype(a.dtype)]
    whole = [interpret(plan, each, b) for each in inputs]
    for number in range(len(plan.steps)):
        shorter = in_order(plan, [other for other in range(len(plan.steps)) if other != number])
        with suppress(ProofError):
            results = [interpret(shorter, each, b) for each in inputs]
            assert not np.array_equal(results, whole, equal_nan=True), plan.steps[number].kind


def test_jobs_beside_an_engine_that_runs_none_fail():
    with pytest.raises(ProofError, match="residue_wgmma engine runs none"):
        prove(with_launch(GROUPED, MULTIPLY, jobs=GROUPED.launches[ENCODE_REST].jobs))


def test_a_sum_that_is_not_made_again_with_its_scales_fails():
    first, balance, again, *rest = BALANCED.steps
    with pytest.raises(ProofError, match="not made again"):
        prove(replace(BALANCED, steps=(first, balance, again._replace(jobs=again.jobs[1:]), *rest)))


def test_a_block_that_may_be_scaled_cannot_be_read_in_place():
    unguarded = derive_plan(BALANCED.kernel.using(accuracy=None))
    with pytest.raises(ProofError, match="in place"):
        prove(replace(BALANCED, steps=(*BALANCED.launches[:-1], unguarded.launches[-1], BALANCED.steps[-1])))


@pytest.mark.parametrize("first", [0, 1, 2, 3, DECODE])
def test_a_step_of_the_guard_that_changes_places_with_its_neighbour_fails(first):
    numbers = list(range(len(GROUPED.steps)))
    numbers[first : first + 2] = first + 1, first
    with pytest.raises(ProofError):
        prove(in_order(GROUPED, numbers))


def test_a_side_stream_that_does_not_wait_for_the_guard_fails():
    number = next(number for number, launch in enumerate(GUARDED.launches) if launch.stream)
    with pytest.raises(ProofError, match=f"launch {number} may run before the guard's marks"):
        prove(with_launch(GUARDED, number, after=()))


def test_a_guarded_product_that_reads_a_in_place_fails():
    number = next(number for number, launch in enumerate(GUARDED.launches) if launch.programs)
    (product, *steps), *programs = GUARDED.launches[number].programs
    in_place = (product._replace(a=(Term(1, Block(A, 0, 0)),)), *steps)
    with pytest.raises(ProofError, match="in place"):
        prove(with_launch(GUARDED, number, programs=(in_place, *programs)))
