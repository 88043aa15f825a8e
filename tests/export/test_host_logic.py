"""The exported launcher against the Python runtime, with no GPU."""

import random
import shutil
from functools import cache

import numpy as np
import pytest
from choice.cards import capped_launcher
from export.fake_runtime import FakeRuntime, build_host_code
from export.interface import BAD_ARGUMENT, BAD_LAYOUT, BAD_WORKSPACE, OK

from subcuber.choice.variants import fitted
from subcuber.cli.products import ProductKind
from subcuber.errors import DeviceMemoryError, OperandError
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.driver.device import get_device
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.params import Pointers
from subcuber.scheme import classical, load_scheme
from subcuber.spec.dtypes import C64, F16, F32, F64, I32
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Layout, Layouts, Problem, Strides

ROW, COL, ANY = Layout
POINTERS = Pointers(a=1 << 50, b=2 << 50, c=3 << 50, workspace=4 << 50)
GUARDED = {"accuracy": Accuracy.ROW}
CASES = {
    "interleaved": ("hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256", (ROW, ROW, ROW), {}),
    "pingpong": ("hopper_bf16_sw_interleaved_presum_level_2_pingpong_low_fusion_128x128", (COL, COL, ROW), {}),
    "plain": ("hopper_f16_plain_cooperative_128x256", (ROW, COL, ROW), {}),
    "strided": ("hopper_f16_sw_kernel_presum_cooperative_low_fusion_128x256", (ANY, ANY, ANY), GUARDED),
    "streams": ("hopper_f32_sw_stream_128x256", (COL, ROW, ROW), {"streams": 7}),
    "plain_streams": ("hopper_f64_strassen_stream_level_2_128x128", (ROW, ROW, ANY), {"streams": 3}),
    "no_presums": ("hopper_f64_2x2x2r8_stream_128x128", (ROW, ROW, ROW), {"streams": 3}),
    "split_k": ("hopper_f64_plain_128x128", (ROW, ROW, ROW), {"split_k": 3}),
    "oblong": ("hopper_f64_2x2x3r11_kernel_presum_128x128", (ROW, COL, ROW), {}),
    "ampere": ("ampere_f16_sw_interleaved_presum_max_fusion_128x128", (ROW, ROW, ROW), {}),
    "tile": ("volta_f32_sw_tile_128x128", (ROW, ANY, ROW), {}),
    "guarded_streams": ("hopper_f32_sw_stream_128x256", (ROW, ROW, ROW), {"streams": 3} | GUARDED),
    "residues": ("hopper_f64_residue_sw_stream_level_2_128x256", (ROW, COL, ROW), {"plane_groups": 3}),
    "capped": ("hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256", (COL, ROW, ROW), {}),
    "capped_residues": ("ampere_f32_residue_sw_kernel_presum_128x128", (ANY, ANY, ANY), {"plane_groups": 2}),
    "complex": ("hopper_c128_residue_sw_kernel_presum_128x256", (ROW, COL, ROW), {}),
    "hermitian": ("hopper_c64_residue_plain_128x256", (COL, ROW, ROW), {"gram": True}),
    "whole": ("hopper_i64_residue_plain_128x256", (ROW, ROW, ROW), {}),
    "wrapping": ("hopper_i32_residue_plain_128x256", (ANY, ANY, ANY), {}),
    "modular": ("ampere_i32_residue_sw_stream_128x128", (ROW, ROW, ROW), {"modulus": 2**31 - 1}),
    "starved": ("hopper_f64_sw_stream_128x128", (ROW, ROW, ROW), {}),
}
CAPS = {"capped": 2**25, "capped_residues": 2**28, "starved": 1000}


@cache
def plan_of(case):
    name, layouts, options = CASES[case]
    schemes = {"oblong": [load_scheme("2x2x3")], "no_presums": [classical(2, 2, 2)]}.get(case, [])
    return derive_plan(find_kernel(name, schemes).using(**options), Layouts(*layouts))


def export_of(case):
    return plan_of(case), CAPS.get(case)


@pytest.fixture(scope="module")
def library(tool, tmp_path_factory):
    return build_host_code(map(export_of, CASES), tmp_path_factory.mktemp("exports"), tool)


@pytest.fixture
def runtime(library, fake_gpu, tmp_path):
    return FakeRuntime(shutil.copy(library, tmp_path), fake_gpu)


@pytest.fixture
def status_of(runtime, fake_gpu):
    def launch(case, problem, workspace_bytes=2**62, alpha=1, **changes):
        fake_gpu.work.clear()
        pointers, stream = POINTERS._replace(**changes), fake_gpu.new_stream()
        status = runtime.launch(export_of(case), problem, pointers, stream, alpha, 0, workspace_bytes)
        assert status == OK or not fake_gpu.work
        return status

    return launch


def random_problem(plan, rng):
    """In the Plan's layouts, with gaps between lines, and operands that the batch may share."""
    m, n, k = (8 * rng.randint(1, rng.choice((4, 70, 1500))) for _ in "mnk")
    if plan.layouts == (ANY, ANY, ANY):
        m, n, k = m - rng.randrange(8), n - rng.randrange(8), k - rng.randrange(8)
    kernel, batch = plan.kernel, rng.choice((1, 1, 2, 7))
    n = m if kernel.variant.gram else n

    def strides(layout, rows, cols, may_share):
        gap = 8 * rng.randrange(3)
        row, col = {ROW: (cols + gap, 1), COL: (1, rows + gap), ANY: (3 * cols + gap, 3)}[layout]
        is_shared = batch == 1 or (may_share and rng.random() < 0.3)
        return Strides(row, col, 0 if is_shared else max(row * rows, col * cols) + gap)

    shapes = ((m, k, True), (k, n, True), (m, n, False))
    a, b, c = (strides(layout, *shape) for layout, shape in zip(plan.layouts, shapes, strict=True))
    b = Strides(a.col, a.row, a.batch) if kernel.variant.gram else b
    return ProductKind(kernel.variant.gram).problem(Problem(kernel.dtype, m, n, k, batch, a, b, c), kernel.dtype)


def enqueued(fake_gpu, launch):
    """All that `launch(stream)` enqueues between two pieces of the caller's own work, with numbers for handles."""
    fake_gpu.work.clear()
    fake_gpu.enqueue("before", stream := fake_gpu.new_stream())
    assert not launch(stream)
    fake_gpu.enqueue("after", stream)
    numbers = {work: number for number, work in enumerate(fake_gpu.work)}
    streams = list(dict.fromkeys(work.stream for work in numbers))
    return [
        (work.name, streams.index(work.stream), {numbers[each] for each in work.after & numbers.keys()}, work.details)
        for work in numbers
    ]


def check_equals_python(runtime, fake_gpu, case, problem):
    """Gives the Python launcher."""
    plan, cap = export = export_of(case)
    launcher = capped_launcher(plan.kernel, problem, get_device(), cap)
    assert launcher.plan.layouts == plan.layouts
    assert runtime.workspace_size(export, problem) == (OK, launcher.workspace_bytes), problem
    pointers = POINTERS._replace(b=POINTERS.a) if plan.kernel.variant.gram else POINTERS
    factors = (1.5j, -2.25 + 3j) if problem.dtype.is_complex else (1.5, -2.25)
    if problem.dtype.is_integer:  # as a double, an int64's alpha would be -0.0, which only scales C
        factors = (5 if problem.dtype is I32 else -(2**63), 7)
    own = enqueued(
        fake_gpu, lambda on: runtime.launch(export, problem, pointers, on, *factors, launcher.workspace_bytes)
    )
    assert own == enqueued(fake_gpu, lambda on: launcher(pointers, on, *factors)), problem
    return launcher


@pytest.mark.parametrize("case", [case for case in CASES if case != "starved"])
def test_it_makes_the_same_launches_as_python_in_the_same_order(runtime, fake_gpu, case):
    rng, were_cut = random.Random(case), set()
    for fake_gpu.multiprocessors in (1, 7, 108, 132):
        fake_gpu.forget()
        for _ in range(10):
            problem = random_problem(plan_of(case), rng)
            panel = check_equals_python(runtime, fake_gpu, case, problem).panel
            were_cut |= {axis for axis in ("m", "n", "batch") if getattr(panel, axis) < getattr(problem, axis)}
    assert were_cut == ({"m", "n", "batch"} if case in CAPS else set())


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        ("interleaved", Problem.row_major(F16, 2**31 - 1, 8, 8)),
        ("strided", Problem.row_major(F16, 3, 2**31 - 1, 5)),
        ("guarded_streams", Problem.row_major(F32, 2**31 - 1, 4, 4)),
    ],
)
def test_a_side_that_padding_takes_past_32_bits_is_cut_as_in_python(runtime, fake_gpu, case, problem):
    assert check_equals_python(runtime, fake_gpu, case, problem).panel != problem


def test_a_cap_that_no_panel_keeps_is_refused_as_in_python(runtime, status_of):
    problem = Problem.row_major(F64, 512, 512, 512)
    assert runtime.workspace_size(export_of("starved"), problem)[0] == status_of("starved", problem) == BAD_WORKSPACE
    with pytest.raises(DeviceMemoryError):
        fitted(plan_of("starved").kernel, problem, get_device().profile, CAPS["starved"])


def test_it_takes_the_strides_that_python_puts_in_the_same_class(status_of):
    rng, statuses = random.Random(0), set()
    for _ in range(2000):
        m, n, k = (rng.choice((1, 8, 12, 16, 16)) for _ in "mnk")
        a, b = (
            Strides(*rng.sample((1, rng.choice((-16, 0, 2, 8, 20, 24))), 2), rng.choice((0, 0, 8, 4, -8))) for _ in "ab"
        )
        problem = Problem.row_major(F16, m, n, k, 2)._replace(a=a, b=b)
        statuses.add(status := status_of("plain", problem))
        assert status == (OK if problem.layouts == plan_of("plain").layouts else BAD_LAYOUT), problem
    assert statuses == {OK, BAD_LAYOUT}


SQUARE = Problem.row_major(F16, 512, 512, 512, 2)
HUGE = 2**31 - 8
GRAM = Problem.dense(C64, 512, 512, 256, 2, "tn")
SAME = {"b": POINTERS.a}


@pytest.mark.parametrize(
    ("case", "problem", "changes", "status"),
    [
        ("interleaved", SQUARE._replace(m=-1), {}, BAD_ARGUMENT),
        ("interleaved", SQUARE._replace(k=2**31), {}, BAD_ARGUMENT),
        ("interleaved", Problem.row_major(F16, HUGE, HUGE, HUGE), {}, BAD_ARGUMENT),
        ("interleaved", Problem.row_major(F16, 8, 8, HUGE), {}, BAD_ARGUMENT),
        ("interleaved", SQUARE, {"b": 0}, BAD_ARGUMENT),
        ("interleaved", SQUARE, {"a": POINTERS.a + 8}, BAD_LAYOUT),
        ("interleaved", SQUARE._replace(c=Strides(512, 1, 0)), {}, BAD_LAYOUT),
        ("interleaved", SQUARE, {"workspace": 0}, BAD_WORKSPACE),
        ("interleaved", SQUARE, {"workspace": POINTERS.workspace + 8}, BAD_WORKSPACE),
        ("interleaved", SQUARE._replace(n=0), {"c": 0, "workspace": 0}, OK),
        ("interleaved", SQUARE._replace(k=0), {"a": 0, "b": 0, "workspace": 0}, OK),
        ("plain", SQUARE._replace(b=Strides(1, 512)), {"workspace": 0, "workspace_bytes": 0}, OK),
        ("strided", SQUARE._replace(c=Strides(-2, 1024, 1)), {"c": POINTERS.c + 2}, OK),
        ("strided", SQUARE, {"c": POINTERS.c + 1}, BAD_LAYOUT),
        ("strided", SQUARE._replace(c=Strides(511, 1, 2**20)), {}, BAD_LAYOUT),
        ("hermitian", GRAM, SAME, OK),
        ("hermitian", GRAM, {}, BAD_ARGUMENT),
        ("hermitian", GRAM._replace(n=256), SAME, BAD_ARGUMENT),
        ("hermitian", GRAM._replace(b=GRAM.b._replace(row=1024)), SAME, BAD_LAYOUT),
        ("hermitian", GRAM._replace(b=GRAM.b._replace(batch=0)), SAME, BAD_LAYOUT),
        ("hermitian", GRAM, {"alpha": 0, "a": 0}, OK),
    ],
)
def test_bad_arguments_get_their_status(status_of, case, problem, changes, status):
    assert status_of(case, problem, **changes) == status


def test_an_integer_export_refuses_a_k_past_its_moduli_as_python_does(runtime, status_of):
    longest, longer = (Problem.row_major(I32, 3, 3, k) for k in (2**16, 2**16 + 1))
    assert (status_of("wrapping", longest), status_of("wrapping", longer)) == (OK, BAD_ARGUMENT)
    assert runtime.workspace_size(export_of("wrapping"), longer)[0] == BAD_ARGUMENT
    with pytest.raises(OperandError, match="k=65537 is too large"):
        Launcher(plan_of("wrapping").kernel, longer, get_device())


@pytest.mark.parametrize(
    ("case", "values", "beta", "expected"),
    [
        ("complex", [1 + 2j, -3j], 2 - 1j, [4 + 3j, -3 - 6j]),
        ("complex", [1 + 2j, -3j], 1j, [-2 + 1j, 3]),
        ("complex", [np.nan, np.inf], 0, [0, 0]),
        ("hermitian", [np.inf, 2j], 1, [np.inf, 2j]),
        ("whole", [2**62 + 1, -1], 2**53 + 4, [2**53 + 4, -(2**53) - 4]),
        ("wrapping", [2**30 + 1, -7], -4, [-4, 28]),
        ("modular", [-(2**31), 5], -3, [3, 2**31 - 16]),
        ("modular", [-2, 2**31 - 1], 1, [2**31 - 3, 0]),
    ],
)
def test_c_is_scaled_in_its_own_numbers(runtime, fake_gpu, case, values, beta, expected):
    dtype = plan_of(case).kernel.dtype
    c, problem = np.tile(np.array(values, dtype.numpy), 8), Problem.row_major(dtype, 4, 4, 0)
    assert runtime.launch(export_of(case), problem, Pointers(0, 0, c.ctypes.data), fake_gpu.new_stream(), 1, beta) == OK
    fake_gpu.work[0].details["run"]()
    assert c.tolist() == 8 * expected


def test_a_workspace_one_byte_short_is_refused(runtime, status_of):
    _, needed = runtime.workspace_size(export_of("interleaved"), SQUARE)
    assert [status_of("interleaved", SQUARE, size) for size in (needed, needed - 1)] == [OK, BAD_WORKSPACE]


@pytest.mark.parametrize(("k", "alpha"), [(0, 1), (512, 0)])
def test_c_is_only_scaled_where_k_or_alpha_is_0(status_of, fake_gpu, k, alpha):
    assert status_of("interleaved", SQUARE._replace(k=k), alpha=alpha, a=0, b=0, workspace=0) == OK
    assert [work.name for work in fake_gpu.work] == ["scale_c"]
