"""Generated C++ and a launcher's arguments, carried out on the CPU, give the exact product."""

import math
from fractions import Fraction

import numpy as np
import pytest
from choice.cards import capped_launcher
from codegen.cpu_device import CpuDevice

from subcuber.encodings.residues import RESIDUES
from subcuber.kernels.catalog import find_kernel
from subcuber.plan.check.accuracy import can_be_exact
from subcuber.runtime.driver.device import get_device
from subcuber.runtime.params import Pointers
from subcuber.scheme import Scheme, load_scheme
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem, Strides
from subcuber.spec.schedule import Kernel

ALPHA, BETA = 2.0, -3.0
STRASSEN, OBLONG = load_scheme("strassen"), load_scheme("2x3x2r11")
# Two products that need coefficients other than 1 and -1 on each side, and thirds in W.
THIRDS = Scheme(
    [[1, 2], [1, -1]], [[1], [1]], [[Fraction(1, 3)] * 2, [Fraction(2, 3), Fraction(-1, 3)]], dims=(2, 1, 1)
)

CHAINED = "hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256"
STREAM, LEAF = "hopper_f64_sw_stream_128x128", "hopper_f32_sw_cublas_leaf"
RESIDUE_CHAIN, RESIDUE_STREAM = "ampere_f32_residue_sw_kernel_presum_128x128", "ampere_f32_residue_sw_stream_128x128"
RESIDUE_LEAF = "hopper_f32_residue_sw_cublas_leaf"


def kernel_of(name, *schemes, **options):
    kernel = find_kernel(name).using(**options)
    return Kernel(kernel.schedule, schemes) if schemes else kernel


def filling_sides(kernel):
    """Every block is one cluster's tiles and holds data, and the last ones end in padding."""
    schedule, dims = kernel.schedule, [scheme.dims for scheme in kernel.schemes]
    m, k, n = map(math.prod, zip((schedule.cluster, kernel.variant.split_k, 1), *dims, strict=True))
    return tuple(blocks * side - 8 for blocks, side in zip((m, n, k), schedule.tile, strict=True))


@pytest.fixture
def check(fake_gpu, tmp_path, tool):
    """Gives the launcher."""
    device = CpuDevice(fake_gpu, tmp_path, tool)

    def run(kernel, transposes="nn", batch=1, shared="", sides=None, cap=None, has_bias=False, falls_back=False):
        dtype, random = kernel.dtype, np.random.default_rng(0)
        sides = sides or filling_sides(kernel)
        problem = Problem.dense(dtype, *sides, batch, transposes)
        problem = problem._replace(**{name: getattr(problem, name)._replace(batch=0) for name in shared})

        largest = 300 if kernel.encoding is RESIDUES else 1  # small numbers would have the same residues in every plane

        def matrix(rows, cols, strides):
            copies = batch if strides.batch else 1
            address = device.memory.allocate(copies * rows * cols * dtype.size)
            view = device.memory.view(address, dtype.numpy, (copies, rows, cols), (strides.batch, *strides[:2]))
            view[...] = random.integers(-largest, largest + 1, view.shape)
            return address, view

        m, n, k = sides
        shapes = ((m, k, problem.a), (k, n, problem.b), (m, n, problem.c), (1, n, Strides(n, 1)))
        addresses, (a, b, c, bias) = zip(*(matrix(*shape) for shape in shapes), strict=True)
        expected = ALPHA * a.astype(float) @ b.astype(float) + BETA * (bias if has_bias else c)

        launcher = capped_launcher(kernel, problem, get_device(), cap)
        device.compile(launcher.plan)
        workspace, pack = map(device.memory.allocate, (launcher.workspace_bytes, launcher.pack_bytes))
        if kernel.variant.packed_b:
            launcher.pack(addresses[1], pack)
            device.run()
            b[...] = np.nan
        launcher(Pointers(*addresses[:3], workspace, addresses[3] * has_bias, pack), 0, ALPHA, BETA)
        device.run(falls_back)
        np.testing.assert_allclose(c, expected, rtol=0, atol=0 if can_be_exact(kernel) else 1e-12)
        return launcher

    return run


@pytest.mark.parametrize(
    "kernel",
    [
        kernel_of(CHAINED),
        kernel_of(CHAINED, accuracy=Accuracy.ROW),
        kernel_of("hopper_f16_sw_kernel_presum_pingpong_low_fusion_128x128", STRASSEN),
        kernel_of("hopper_f64_sw_interleaved_presum_level_2_128x128"),
        kernel_of("hopper_f64_sw_interleaved_presum_128x128", THIRDS, OBLONG),
        kernel_of("hopper_f64_plain_128x128", split_k=3),
        kernel_of("ampere_f32_sw_tile_level_2_128x128"),
        kernel_of("ampere_f64_sw_fused_presum_128x64", THIRDS),
        kernel_of(STREAM, OBLONG, THIRDS, streams=5),
        kernel_of(STREAM, streams=3, accuracy=Accuracy.ROW),
        kernel_of("hopper_f32_sw_cublas_leaf_level_2", streams=3),
        kernel_of("hopper_f64_residue_plain_128x256"),
        kernel_of(RESIDUE_CHAIN),
        kernel_of(RESIDUE_CHAIN, THIRDS, STRASSEN, plane_groups=2),
        kernel_of(RESIDUE_CHAIN, THIRDS, split_k=2),
        kernel_of(RESIDUE_STREAM, STRASSEN, THIRDS, plane_groups=3),
        kernel_of(RESIDUE_STREAM, plane_groups=7),
        kernel_of(RESIDUE_LEAF, plane_groups=3),
    ],
    ids=lambda kernel: kernel.name,
)
def test_each_kind_of_plan(check, kernel):
    check(kernel)


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        (kernel_of(CHAINED), {"transposes": "tt", "batch": 2}),
        (kernel_of(CHAINED), {"sides": (301, 303, 101), "batch": 2, "shared": "a"}),
        (kernel_of(CHAINED, packed_b=True), {"transposes": "nt", "has_bias": True}),
        (kernel_of(LEAF, streams=2), {"transposes": "tn", "batch": 9, "shared": "b"}),
        (kernel_of(LEAF, packed_b=True), {"batch": 2}),
        (kernel_of(RESIDUE_CHAIN, packed_b=True, plane_groups=2), {"batch": 2, "shared": "b"}),
        (kernel_of(RESIDUE_LEAF, packed_b=True, plane_groups=2), {"batch": 2}),
        (kernel_of("ampere_f32_residue_plain_128x128"), {"transposes": "tn", "batch": 2, "falls_back": True}),
    ],
    ids=lambda value: getattr(value, "name", None) or "-".join(value),
)
def test_layouts_batches_packs_and_the_fallback(check, kernel, options):
    check(kernel, **options)


@pytest.mark.parametrize(
    ("kernel", "cap", "options", "cut"),
    [
        (kernel_of(STREAM), 2**21, {"batch": 2, "transposes": "tn"}, {"batch", "m", "n"}),
        (kernel_of(STREAM), 20 * 10**6, {"batch": 3, "shared": "b"}, {"batch"}),
        (kernel_of(STREAM), 2**21, {"has_bias": True, "transposes": "nt"}, {"m", "n"}),
        (kernel_of(STREAM, packed_b=True), 2**22, {}, {"m"}),
        (kernel_of(RESIDUE_CHAIN, plane_groups=7), 2**21, {}, {"m", "n"}),
    ],
)
def test_panels(check, kernel, cap, options, cut):
    whole = {"m": 600, "n": 520, "batch": options.get("batch", 1)}
    launcher = check(kernel, sides=(whole["m"], whole["n"], 24), cap=cap, **options)
    assert launcher.workspace_bytes <= cap
    assert {axis for axis, extent in whole.items() if getattr(launcher.panel, axis) < extent} == cut
