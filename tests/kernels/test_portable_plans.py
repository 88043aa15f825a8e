"""What the portable skeleton's schedules promise, read from their Plans. Needs no GPU."""

from dataclasses import replace

import pytest
from kernels.cases import changed

from subcuber.errors import ScheduleError
from subcuber.kernels.catalog import find_kernel, list_kernels
from subcuber.kernels.planner import derive_plan
from subcuber.plan.geometry import Geometry
from subcuber.plan.ir import Combine, Scope, Slot
from subcuber.scheme import load_scheme
from subcuber.spec.dtypes import BF16, F16, F32, FLOATS
from subcuber.spec.gpus import ADA, AMPERE, BLACKWELL, VOLTA
from subcuber.spec.problem import TRANSPOSES, Problem
from subcuber.spec.rules import check_kernel
from subcuber.spec.schedule import Family, Form, Kernel, Tile

IN_REGISTERS = (Scope.ACCUMULATOR, Scope.REGISTER)
PROBLEMS = [
    *(Problem.dense(F32, 4096, 2048, 1024, transposes=transposes) for transposes in TRANSPOSES),
    Problem.row_major(F32, 1025, 2051, 515, batch=2),
]


def geometry_of(name, problem):
    return Geometry(derive_plan(find_kernel(name), problem.layouts), problem, 108)


@pytest.mark.parametrize("gpu", ["volta", "ampere", "hopper"])
@pytest.mark.parametrize("scheme", ["sw", "strassen"])
def test_level_1_tile_is_one_launch_with_no_workspace(gpu, scheme):
    for problem in PROBLEMS:
        geometry = geometry_of(f"{gpu}_f32_{scheme}_tile_128x128", problem)
        assert geometry.workspace_bytes == 0
        assert len(geometry.plan.launches) == 1
        assert geometry.plan.slot_count(Scope.REGISTER) == 2


@pytest.mark.parametrize("family", ["fused_presum", "fused_presum_level_2", "tile_level_2"])
def test_summing_schedules_store_only_slots(family):
    for problem in (PROBLEMS[0], PROBLEMS[-1]):
        geometry = geometry_of(f"ampere_f32_sw_{family}_128x128", problem)
        assert set(geometry.regions) == {Scope.CTA}
        assert geometry.plan.slot_count(Scope.REGISTER) == (2 if "tile" in family else 0)


@pytest.mark.parametrize("scheme", ["sw", "strassen"])
def test_combines_have_the_form_that_register_slots_expect(scheme):
    """Registers come first in a sum, and a sum for a register reads no memory."""
    plan = derive_plan(find_kernel(f"ampere_f32_{scheme}_tile_level_2_128x128"))
    mixed = 0
    for step in (step for step in plan.ops() if isinstance(step, Combine)):
        in_memory = [slot.scope not in IN_REGISTERS for _, slot in step.terms]
        assert in_memory == sorted(in_memory)
        assert not (isinstance(step.target, Slot) and step.target.scope in IN_REGISTERS and any(in_memory))
        mixed += any(in_memory)
    assert mixed


def test_tile_refuses_a_scheme_with_too_many_live_sums():
    schedule = find_kernel("ampere_f32_sw_tile_128x128").schedule
    kernel = Kernel(schedule, (load_scheme("laderman"),))
    with pytest.raises(ScheduleError, match=r"has \d+ live sums beside the accumulator, and only 2 fit in registers"):
        derive_plan(kernel)
    assert (
        derive_plan(replace(kernel, schedule=replace(kernel.schedule, family=Family.FUSED_PRESUM))).slot_count(
            Scope.CTA
        )
        > 2
    )


def test_jobs_beside_programs_get_extra_ctas():
    geometry = geometry_of("ampere_f32_sw_interleaved_presum_256x128", PROBLEMS[0])
    _, with_jobs, without = geometry.plan.launches
    assert with_jobs.jobs and not without.jobs
    assert geometry.ctas(without) == geometry.tiles == 64
    assert geometry.ctas(with_jobs) == 64 + geometry.engine.job_ctas > 64


@pytest.mark.parametrize("gpu", [VOLTA, AMPERE, ADA, BLACKWELL], ids=lambda gpu: gpu.name)
def test_every_gpu_has_each_schedule_in_each_dtype(gpu):
    stored = (Family.INTERLEAVED_PRESUM, Family.KERNEL_PRESUM, Family.STREAM)
    for dtype in (dtype for dtype in FLOATS if (gpu, dtype) != (VOLTA, BF16)):
        kernels = list_kernels(gpu, dtype)
        families = (*stored, Family.TILE, Family.FUSED_PRESUM) if dtype is F32 else stored
        wanted = {(Family.PLAIN, 0), *((family, level) for family in families for level in (1, 2))}
        assert wanted <= {(kernel.schedule.family, kernel.level) for kernel in kernels}
        assert max(kernel.engine.shared_bytes for kernel in kernels) <= gpu.shared_bytes
        assert list_kernels(gpu, dtype, [1])[0].schedule.family is Family.INTERLEAVED_PRESUM


@pytest.mark.parametrize(
    ("name", "fields", "reason"),
    [
        ("volta_f32_plain_128x128", {"stages": 3}, "no cp.async"),
        ("volta_f16_plain_128x256", {"dtype": BF16}, "no instruction on volta"),
        ("ampere_f32_plain_128x128", {"stages": 2}, "at least 3 stages"),
        ("ampere_f32_plain_128x128", {"tile": Tile(96, 128, 8)}, "m and n among 128x128"),
        ("ampere_f32_plain_128x128", {"tile": Tile(128, 128, 12)}, "k among"),
        ("ampere_f16_plain_128x256", {"stages": 4}, "bytes of shared memory"),
        ("ampere_f16_plain_128x256", {"form": Form.PINGPONG}, "takes no form"),
        ("hopper_f32_sw_tile_128x128", {"stages": 3}, "cp.async cannot add"),
        ("hopper_f32_sw_tile_128x64", {"tile": Tile(128, 64, 8)}, "too shallow"),
        ("hopper_f32_sw_tile_128x128", {"dtype": F16, "tile": Tile(128, 128, 32)}, "only f32 and f64"),
    ],
)
def test_impossible_schedules_are_refused_with_the_reason(name, fields, reason):
    with pytest.raises(ScheduleError, match=reason):
        check_kernel(changed(find_kernel(name), **fields))
