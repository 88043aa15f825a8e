import ctypes

import numpy as np
import pytest
from export.interface import BAD_WORKSPACE, OK, c_problem, c_scalar, functions_in

import subcuber
from subcuber.export import export_name, export_standalone
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.driver.device import LEGACY_STREAM
from subcuber.runtime.driver.memory import DeviceBuffer
from subcuber.spec.gpus import HOPPER, gpu_named
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem, Strides

pytestmark = pytest.mark.gpu

ALPHA, BETA = 1.25, -0.5


def load_export(plan, cap, target, folder, cmake_build):
    name = export_name(plan, cap)
    export_standalone(plan, target, folder / "export", cap)
    cmake_build(folder / "export", folder / "build", "-DBUILD_SHARED_LIBS=ON")
    return functions_in(ctypes.CDLL(str(folder / "build" / f"lib{name}.so")), name, plan.kernel.dtype)


@pytest.mark.parametrize(
    ("name", "options", "sizes", "transposes_b", "cap"),
    [
        ("hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256", {}, (1001, 776, 520), False, None),
        ("hopper_f32_sw_stream_128x256", {"streams": 7, "accuracy": Accuracy.ROW}, (517, 644, 300), True, None),
        ("ampere_f32_sw_interleaved_presum_128x128", {}, (515, 389, 261), False, None),
        ("hopper_f32_residue_sw_kernel_presum_128x256", {"plane_groups": 2}, (1000, 776, 520), False, 2**23),
        ("hopper_f32_halves_plain_128x256", {}, (1000, 776, 520), True, None),
    ],
    ids=["hopper_f16", "hopper_f32_streams", "ampere_f32_unaligned", "residues_in_panels", "halves"],
)
def test_it_gives_the_bits_of_matmul(device, tmp_path, cmake_build, name, options, sizes, transposes_b, cap):
    torch = pytest.importorskip("torch")
    kernel, (m, n, k), batch = find_kernel(name).using(**options), sizes, 2
    gpu, dtype = gpu_named(kernel.schedule.gpu), kernel.dtype
    if device.capability < gpu.capability or (gpu is HOPPER and device.gpu is not HOPPER):
        pytest.skip(f"needs {gpu.name}")

    def normal(rows, cols):
        return torch.randn(batch, rows, cols, device="cuda", dtype=getattr(torch, dtype.numpy_name))

    torch.manual_seed(0)
    a, b, c = normal(m, k), normal(n, k).mT if transposes_b else normal(k, n), normal(m, n)
    problem = Problem(dtype, m, n, k, batch, *(Strides(x.stride(1), x.stride(2), x.stride(0)) for x in (a, b, c)))
    expected = subcuber.matmul(a, b, c.clone(), alpha=ALPHA, beta=BETA, kernel=name, accuracy=kernel.accuracy)
    assert expected.isfinite().all()

    plan = derive_plan(kernel, problem.layouts)
    workspace_size, launch = load_export(plan, cap, device.target, tmp_path, cmake_build)
    size = ctypes.c_size_t()
    assert workspace_size(c_problem(problem), ctypes.byref(size)) == OK and size.value <= (cap or 2**32)
    workspace = torch.full((size.value,), 0xFF, dtype=torch.uint8, device="cuda")  # NaN in every type

    def run(out, problem=problem, workspace_bytes=size.value):
        operands = (ALPHA, a.data_ptr(), b.data_ptr(), BETA, out.data_ptr(), workspace.data_ptr(), workspace_bytes)
        return launch(c_problem(problem), *operands, torch.cuda.current_stream().cuda_stream)

    out, replayed, scaled = c.clone(), c.clone(), c.clone()
    assert run(out, workspace_bytes=size.value - 1) == BAD_WORKSPACE
    assert run(out) == OK
    assert torch.equal(out, expected)

    assert run(scaled, problem._replace(k=0)) == OK
    assert torch.equal(scaled, BETA * c)

    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        status = run(replayed)
    graph.replay()
    assert status == OK and torch.equal(replayed, expected)


@pytest.mark.parametrize(
    ("name", "options", "alpha", "beta"),
    [
        ("ampere_c64_plain_32x128", {"gram": True}, 2 - 1j, 3j),
        ("ampere_i64_residue_plain_128x128", {"modulus": 251}, -5, 2**40 + 1),
    ],
    ids=["hermitian", "modular"],
)
def test_other_products_take_their_own_scalars(device, tmp_path, cmake_build, name, options, alpha, beta):
    """On small whole numbers, where nothing rounds."""
    kernel, n, k = find_kernel(name).using(**options), 136, 72
    if device.capability < gpu_named(kernel.schedule.gpu).capability:
        pytest.skip("needs ampere")
    dtype, modulus, random = kernel.dtype, kernel.variant.modulus, np.random.default_rng(0)
    x, c = (
        random.integers(-9, 10, (rows, n * dtype.parts)).astype(dtype.real.numpy).view(dtype.numpy) for rows in (k, n)
    )
    problem = Problem.dense(dtype, n, n, k, 1, "tn")
    workspace_size, launch = load_export(
        derive_plan(kernel, problem.layouts), None, device.target, tmp_path, cmake_build
    )
    size = ctypes.c_size_t()
    assert workspace_size(c_problem(problem), ctypes.byref(size)) == OK
    for factor in (alpha, 0):
        with (
            DeviceBuffer.holding(device, x) as operand,
            DeviceBuffer.holding(device, c) as out,
            DeviceBuffer(device, size.value) as workspace,
        ):
            product = (c_scalar(dtype, factor), operand.address, operand.address, c_scalar(dtype, beta), out.address)
            assert launch(c_problem(problem), *product, workspace.address, size.value, LEGACY_STREAM) == OK
            expected = factor * (x.conj().T @ x) + beta * c
            assert np.array_equal(out.read(dtype.numpy, (n, n)), expected % modulus if modulus else expected)
