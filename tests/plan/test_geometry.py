"""Where a Plan's buffers lie, against what the device code does with them."""

import itertools

import numpy as np
import pytest

from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.plan import guard
from subcuber.plan.buffers import A_SUMS, Lifetime
from subcuber.plan.geometry import Geometry
from subcuber.plan.ir import Scope
from subcuber.spec.dtypes import F32
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem

RESIDUES = find_kernel("hopper_f32_residue_sw_kernel_presum_128x256")
CHAINED = find_kernel("hopper_f32_sw_interleaved_presum_128x256")
SIZES = [(1, 1, 1, 1), (1000, 300, 4100, 3), (20000, 20000, 8, 1)]
each_size = pytest.mark.parametrize("size", SIZES, ids=str)


def geometry_of(kernel, size):
    problem = Problem.row_major(F32, *size)
    return Geometry(derive_plan(kernel, problem.layouts), problem, 132)


@each_size
@pytest.mark.parametrize(
    "kernel",
    [
        CHAINED.giving(Accuracy.ROW),
        find_kernel("ampere_f32_residue_plain_128x128"),
        RESIDUES,
        RESIDUES.using(plane_groups=7, packed_b=True),
    ],
)
def test_buffers_that_are_in_use_together_lie_apart(kernel, size):
    whole = geometry_of(kernel, size)
    phases = [
        *((Lifetime.CALL, each) for each in (Lifetime.GUARD, Lifetime.PRODUCT, Lifetime.REPAIR)),
        (Lifetime.PACK,),
    ]
    for geometry, lifetimes in itertools.product(filter(None, (whole, whole.fallback)), phases):
        end, buffers = 0, geometry.plan.buffers
        for offset, name in sorted(
            (geometry.regions[n].offset, n) for n in buffers if buffers[n].lifetime in lifetimes
        ):
            rows, cols, strides = geometry.views[name]
            if not rows:
                continue
            assert offset >= end and offset % 256 == 0, name
            end = (
                offset + ((size[3] - 1) * strides.batch + rows * cols * buffers[name].planes) * buffers[name].dtype.size
            )
        assert end <= (whole.pack_bytes if Lifetime.PACK in lifetimes else whole.workspace_bytes)


def test_what_the_guard_leaves_for_the_product_outlives_its_own_launches():
    buffers = derive_plan(RESIDUES).buffers
    kept = (guard.STATUS, guard.ROW_MEASURES, guard.COLUMN_MEASURES, guard.MARKS)
    assert {buffers[name].lifetime for name in kept} == {Lifetime.CALL}


@each_size
def test_the_guards_buffers_hold_every_line_pair_and_sample(size):
    (m, n, k, batch), views = size, geometry_of(RESIDUES, size).views
    position = np.arange(k)
    runs = guard.SAMPLE_PERIOD // guard.SAMPLE_RUN
    sampled = np.sum(position % guard.SAMPLE_PERIOD // guard.SAMPLE_RUN == position // guard.SAMPLE_PERIOD % runs)
    needed = {
        guard.ROW_MEASURES: (m, 3),
        guard.COLUMN_MEASURES: (n, 3),
        guard.MARKS: (4, m + n),
        guard.A_MAGNITUDES: (m, sampled),
        guard.B_MAGNITUDES: (sampled, n),
        guard.FAILURES: (m, n / 32),
    }
    for name, (rows, cols) in needed.items():
        assert views[name].rows >= rows and views[name].cols >= cols and bool(views[name].strides.batch) == (batch > 1)


@each_size
def test_each_cta_and_each_tile_has_its_own_slots(size):
    geometry = geometry_of(CHAINED, size)
    plan, tile_bytes = geometry.plan, 128 * 256 * 4
    busy_ctas = max(min(geometry.ctas(launch), geometry.items(launch)) for launch in plan.launches if launch.programs)
    assert geometry.tiles == size[3] * -(-size[0] // 256) * -(-size[1] // 512)
    for scope, owners in ((Scope.CTA, busy_ctas), (Scope.TILE, geometry.tiles)):
        assert geometry.regions[scope].size == owners * plan.slot_count(scope) * tile_bytes > 0


def test_more_groups_hold_fewer_planes_at_once():
    sizes = [geometry_of(RESIDUES.using(plane_groups=groups), SIZES[1]).regions[A_SUMS].size for groups in (7, 4, 2, 1)]
    assert [size // sizes[0] for size in sizes] == [1, 2, 4, 7]


@pytest.mark.parametrize(
    ("name", "size", "fits"),
    [
        ("ampere_f32_plain_128x128", (2**31 - 128, 4, 4), True),
        ("ampere_f32_plain_128x128", (2**31 - 127, 4, 4), False),
        ("ampere_f32_plain_128x128", (4, 2**31 - 1, 4), False),
        ("ampere_f32_plain_128x128", (4, 4, 2**31 - 1), False),
        ("ampere_f32_plain_128x128", (2**23, 2**22, 4), False),
        ("ampere_f32_sw_stream_128x128", (2**29, 4, 4), True),
        ("ampere_f32_sw_stream_128x128", (2**30, 4, 4), False),  # its seven partial products lie one below the other
        ("hopper_f32_residue_sw_cublas_leaf", (4, 4, 2**18 - 256), True),
        ("hopper_f32_residue_sw_cublas_leaf", (4, 4, 2**18), False),  # 2^17 times (-128)^2 passes an int32
    ],
)
def test_which_sizes_a_kernel_can_count(name, size, fits):
    assert geometry_of(find_kernel(name), size).fits == fits
