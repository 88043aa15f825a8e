"""What a Launcher asks of the driver, against what its Plan says."""

import math

import pytest
from choice.cards import capped_launcher
from runtime.fake_arguments import SWIZZLE_128B, Matrix

from subcuber.choice.variants import fitted
from subcuber.errors import DeviceMemoryError, OperandError
from subcuber.kernels.catalog import find_kernel
from subcuber.plan.buffers import A_SUMS, B_SUMS, A, B, C
from subcuber.plan.geometry import MAX_COORDINATE, Geometry
from subcuber.plan.guard import COLUMN_MEASURES, STATUS
from subcuber.runtime.driver.device import get_device
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.params import Pointers
from subcuber.scheme import classical
from subcuber.spec.dtypes import F16, F32
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem
from subcuber.spec.profile import H100
from subcuber.spec.schedule import Kernel

POINTERS = Pointers(a=1 << 50, b=2 << 50, c=3 << 50, workspace=4 << 50, pack=5 << 50)
CHAINED = find_kernel("hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256")
STREAM = find_kernel("hopper_f32_sw_stream_128x256")
RESIDUES = find_kernel("hopper_f32_residue_sw_kernel_presum_128x256")
ON_AMPERE = find_kernel("ampere_f32_residue_plain_128x128")  # it has a fallback
KERNELS = {
    "chained": CHAINED,
    "streams": STREAM.using(streams=7),
    # With no presums, the side streams have no launch to wait for, only the caller's earlier work.
    "no_presums": Kernel(find_kernel("hopper_f64_sw_stream_128x128").schedule, (classical(2, 2, 2),)).using(streams=3),
    "split_k": find_kernel("hopper_f64_plain_128x128").using(split_k=3),
    "cublas_streams": find_kernel("hopper_f32_sw_cublas_leaf_level_2").using(streams=3),
    "guarded_streams": STREAM.using(streams=3).giving(Accuracy.ROW),
    "residue_groups": RESIDUES.using(plane_groups=3),
    "packed": RESIDUES.using(packed_b=True),
}
each_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


def launcher_of(kernel, m=1000, n=1400, k=600, max_workspace=None, **more):
    return capped_launcher(kernel, Problem.dense(kernel.dtype, m, n, k, **more), get_device(), max_workspace)


def names_of(works):
    return " ".join(work.name.removeprefix("subcuber_") for work in works)


@each_kernel
def test_each_launch_follows_exactly_what_the_plan_says(fake_gpu, kernel):
    launcher, stream = launcher_of(kernel), fake_gpu.new_stream()
    launches = [launch for part in launcher.plan.parts for launch in part.launches]
    for _ in range(2):  # the second call finds events that the first has recorded
        fake_gpu.work.clear()
        earlier = fake_gpu.enqueue("before", stream)
        launcher(POINTERS, stream)
        _, *works = fake_gpu.work
        expected = []
        for number, (launch, work) in enumerate(zip(launches, works, strict=True)):
            direct = [*launch.after, *(other for other in range(number) if launches[other].stream == launch.stream)]
            expected.append({earlier, *earlier.after}.union(*({works[other], *expected[other]} for other in direct)))
            assert work.after == expected[-1] and (work.stream == stream) == (launch.stream == 0), number
        assert len({work.stream for work in works}) == kernel.variant.streams
        assert fake_gpu.enqueue("after", stream).after.issuperset(works)


@pytest.mark.parametrize(
    ("kernel", "names"),
    [
        (STREAM, "sums products sums"),
        (STREAM.giving(Accuracy.ROW), "measure mark sums products sums repair"),
        (RESIDUES, "measure equilibrate remeasure sample pair mark encode products decode outliers repair"),
        (ON_AMPERE.giving(Accuracy.ROW), "measure mark encode products decode repair"),
        (
            RESIDUES.giving(Accuracy.ROW).using(plane_groups=2),
            "measure mark encode products encode products decode repair",
        ),
    ],
)
def test_the_guard_encloses_the_product_and_its_fallback_follows(fake_gpu, kernel, names):
    launcher_of(kernel)(POINTERS)
    own = [work for work in fake_gpu.work if "kIsFallback = false" in work.details["source"]]
    assert names_of(own) == names
    assert ("kChecksPairs = true" in own[0].details["source"]) == ("pair" in names.split())
    fallback = fake_gpu.work[len(own) :]
    assert names_of(fallback).endswith("products") == (kernel.schedule.gpu == "ampere")


@pytest.mark.parametrize(
    "kernel", [CHAINED.giving(Accuracy.ROW), ON_AMPERE, ON_AMPERE.using(packed_b=True)], ids=lambda k: k.name
)
def test_a_kernel_and_its_fallback_find_the_status_at_the_start_of_the_workspace(fake_gpu, kernel):
    launcher = launcher_of(kernel, batch=2)
    launcher(POINTERS)
    for part, work in zip(launcher.plan.parts, (fake_gpu.work[0], fake_gpu.work[-1]), strict=True):
        status = work.details["params"].matrices[list(part.buffers).index(STATUS)]
        assert (status.data, status.batch_stride) == (POINTERS.workspace, 0)


def test_b_is_measured_in_the_call_unless_its_pack_was(fake_gpu):
    """The groups of a measuring launch are its sides: 0 for A, and 1 for B."""

    def measured_sides(call):
        fake_gpu.work.clear()
        call()
        work = fake_gpu.work[0].details["work"]
        assert fake_gpu.work[0].name == "subcuber_measure"
        return list(range(work.first_group, work.first_group + work.groups))

    whole, packed = launcher_of(RESIDUES), launcher_of(KERNELS["packed"])
    assert measured_sides(lambda: whole(POINTERS)) == [0, 1]
    assert measured_sides(lambda: packed(POINTERS)) == [0]
    assert measured_sides(lambda: packed.pack(POINTERS.b, POINTERS.pack)) == [1]
    assert names_of(fake_gpu.work) == "measure encode"
    matrices = dict(zip(packed.plan.buffers, fake_gpu.work[0].details["params"].matrices, strict=True))
    assert not matrices[STATUS].data, "with no status, a launch always runs"
    assert all(0 <= matrices[name].data - POINTERS.pack < packed.pack_bytes for name in (B_SUMS, COLUMN_MEASURES))


@each_kernel
def test_grids(fake_gpu, kernel):
    """Programs get no more CTAs than they have work for, or than run at once. Jobs over residues get a
    thread for every few elements, and all else fills the device.
    """
    for side in (200, 9000):
        fake_gpu.work.clear()
        launcher = launcher_of(kernel, side, side)
        launcher(POINTERS)
        geometry = Geometry(launcher.plan, launcher.panel, 132)
        for launch, work in zip(launcher.plan.launches, fake_gpu.work, strict=False):
            if work.name == "cublas":
                continue
            grid = [work.details[name] for name in ("ctas", "threads", "shared_bytes")]
            if launch.programs:
                items = geometry.tiles * len(launch.programs) * len(launch.planes)
                ctas = 132 if launch.jobs else min(items, 132)
                assert grid == [ctas, geometry.engine.threads, geometry.engine.shared_bytes]
            elif launch.jobs and (kernel.encoding.name == "residues"):
                elements = sum(math.prod(geometry.block_shape(job.target.buffer)) for job in launch.jobs)
                assert 1 <= elements / (grid[0] * grid[1]) <= 64
            else:
                assert grid[0] * grid[1] == 132 * 2048


@pytest.mark.parametrize(("multiprocessors", "ctas", "band"), [(1, 2, 1), (7, 6, 2), (132, 132, 8)])
def test_ctas_come_in_whole_clusters_and_cover_about_a_square(fake_gpu, multiprocessors, ctas, band):
    """A band's height counts clusters, each of 256 x 256 elements."""
    fake_gpu.multiprocessors = multiprocessors
    launcher_of(CHAINED, 9000, 9000)(POINTERS)
    assert {(work.details["ctas"], work.details["params"].band) for work in fake_gpu.work} == {(ctas, band)}


def test_each_stream_lends_cublas_its_own_part_of_the_workspace(fake_gpu):
    launcher = launcher_of(KERNELS["cublas_streams"])
    launcher(POINTERS)
    loans = sorted({work.details["workspace"] for work in fake_gpu.work if work.name == "cublas"})
    starts = [*(address for address, _ in loans), POINTERS.workspace + launcher.workspace_bytes]
    assert len(loans) == 3 and all(
        0 < size <= end - start for (start, size), end in zip(loans, starts[1:], strict=True)
    )


@pytest.mark.parametrize(("capability", "uses_pdl"), [(80, False), (90, True)])
def test_a_guards_launches_are_early_from_hopper_on(fake_gpu, capability, uses_pdl):
    fake_gpu.capability = capability
    launcher_of(find_kernel("ampere_f32_residue_plain_128x128"))(POINTERS)
    assert {"uses_pdl" in work.details for work in fake_gpu.work} == {uses_pdl}


def test_tensor_maps_describe_the_matrices_that_products_read_and_write(fake_gpu):
    problem = Problem.dense(F16, 1000, 1400, 600, batch=3, transposes="tn")
    launcher = Launcher(CHAINED, problem._replace(b=problem.b._replace(batch=0)), get_device())
    launcher(POINTERS)
    params, names = fake_gpu.work[0].details["params"], list(launcher.plan.buffers)
    assert {names[place]: (each.extents, each.strides) for place, each in params.maps.items()} == {
        A: ((1000, 600, 3), (2000, 1_200_000)),
        B: ((1400, 600, 1), (2800, 2800)),
        C: ((1400, 1000, 3), (2800, 2_800_000)),
        A_SUMS: ((512, 4 * 320, 3), (1024, 1024 * 4 * 320)),
        B_SUMS: ((768, 4 * 320, 1), (1536, 1536)),
    }
    for place, each in params.maps.items():
        assert (each.address, each.element_bytes) == (params.matrices[place].data, 2)
        assert (each.box, each.steps, each.method[1]) == ((64, 64, 1), (1, 1, 1), SWIZZLE_128B)


def test_a_second_call_takes_whichever_argument_has_changed(fake_gpu):
    launcher, moved = launcher_of(CHAINED), POINTERS._replace(a=7 << 50)
    for pointers, alpha, beta in [(POINTERS, 1, 0), (POINTERS, 2, 0), (POINTERS, 2, 3), (moved, 2, 3)]:
        launcher(pointers, 0, alpha, beta)
        params = fake_gpu.work[-1].details["params"]
        assert (params.matrices[0].data, params.maps[0].address) == (pointers.a, pointers.a)
        assert (params.alpha, params.beta, params.addend) == (alpha, beta, params.matrices[2])
    launcher(moved._replace(bias=256), 0, 2, 3)
    assert fake_gpu.work[-1].details["params"].addend == Matrix(256, 0, 1, 0, 1000, 1400)


@pytest.mark.parametrize("kernel", [find_kernel("ampere_f32_plain_128x128"), STREAM, RESIDUES], ids=lambda k: k.name)
def test_the_most_rows_are_cut_into_panels_whose_padding_fits_32_bits(fake_gpu, kernel):
    launcher = launcher_of(kernel, 2**31 - 1, 4, 4)
    launcher(POINTERS)
    calls = [work.details["params"] for work in fake_gpu.work]
    for params in calls:
        assert params.block_m > 0 and all(matrix.rows >= 0 and matrix.cols > 0 for matrix in params.matrices)
    assert calls[0].block_m * launcher.plan.dims[0] <= MAX_COORDINATE
    next_row = 0
    for a, c in dict.fromkeys((params.matrices[0], params.matrices[2]) for params in calls):
        assert (a.data - POINTERS.a, c.data - POINTERS.c, a.rows) == (16 * next_row, 16 * next_row, c.rows)
        next_row += c.rows
    assert next_row == 2**31 - 1


def test_what_no_panel_can_mend_is_refused(fake_gpu):
    with pytest.raises(OperandError, match="k=2147483647 is too large"):
        fitted(STREAM, Problem.row_major(F32, 4, 4, 2**31 - 1), H100)
    with pytest.raises(DeviceMemoryError, match=r"needs \d+ bytes .* max_workspace is 1000"):
        fitted(STREAM, Problem.row_major(F32, 4096, 4096, 4096), H100, 1000)
    assert not fake_gpu.work
