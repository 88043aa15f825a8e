"""Calls that no kernel wins: they go to the arrays' own library, or to cuBLAS in a form that it is fast at."""

import ctypes
from unittest import mock

import numpy as np
import pytest
from api.support import PretendGpuArrays, generated_kernels, on_backends
from nvmath.bindings import cublas

import subcuber
from scripts.evaluate.sweep import FLOATS, Array, SweepCall, cases, operands
from subcuber.calls.multiply import multiply
from subcuber.encodings.halves import HALVES
from subcuber.errors import DeviceMemoryError
from subcuber.runtime import cublas as our_cublas
from subcuber.runtime.arrays import library_of
from subcuber.runtime.mirror import ARGUMENT
from subcuber.spec.precision import Accuracy
from subcuber.spec.request import Request


def empty(*shape, dtype=np.float16):
    return np.empty(shape, dtype)  # never touched, so it takes no memory


@pytest.mark.parametrize(
    ("a", "b", "sizes"),
    [
        (empty(2048, 1, 4096), empty(4096, 4096), {4096, 2048}),
        (empty(8, 64, 3, 512), empty(512, 256), {256, 1536}),
        (empty(512, 1024), empty(2000, 1024, 1), {512, 2000}),
        (empty(64, 2 * 10**6)[:, ::2], empty(10**6, 64), {64}),
    ],
    ids=["vectors by a matrix", "rows by a matrix", "a matrix by vectors", "a strided view"],
)
@pytest.mark.parametrize("options", [{}, {"accuracy": Accuracy.ROW}], ids=["", "row"])
def test_cublas_gets_one_plain_product(fake_gpu, a, b, sizes, options):
    PretendGpuArrays().matmul(a, b, **options)
    (work,) = fake_gpu.work
    assert work.name == "cublas" and "batch" not in work.details and {work.details["m"], work.details["n"]} == sizes


def test_a_batch_that_shares_b_is_one_product_for_a_kernel_too(fake_gpu):
    with generated_kernels() as launchers:
        PretendGpuArrays().matmul(empty(2048, 1, 4096, dtype=np.float32), empty(4096, 4096, dtype=np.float32))
    assert [(each.panel.m, each.panel.batch) for each in launchers] == [(2048, 1)]


def test_a_floating_point_scheme_never_couples_a_batch():
    a, b = np.ones((4, 8, 16), np.float16), np.ones((16, 8), np.float16)
    with generated_kernels() as launchers:
        subcuber.matmul(a, b, level=1), subcuber.matmul(a, subcuber.pack(b, level=1))
    assert [each._problem.batch for each in launchers] == [4, 4]


@on_backends("numpy", "torch_cuda")
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((5, 1, 24), (24, 7)), ((2, 5, 3, 24), (24, 7)), ((7, 24), (5, 24, 1)), ((24,), (5, 24, 7))],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_a_folded_batch_has_every_result_in_its_place(backend, a_shape, b_shape, dtype):
    draw = np.random.default_rng(0)
    a, b = draw.integers(-9, 9, a_shape).astype(dtype), draw.integers(-9, 9, b_shape).astype(dtype)
    x, y = backend.put(a), backend.put(b.swapaxes(-1, -2)).swapaxes(-1, -2)
    buffer = backend.put(np.ones((*(a @ b).shape[:-1], (a @ b).shape[-1] + 3), dtype))
    subcuber.matmul(x, y, buffer[..., :-3], beta=2)
    assert np.array_equal(backend.get(subcuber.matmul(x, y)), a @ b)
    assert np.array_equal(backend.get(buffer)[..., :-3], a @ b + 2) and (backend.get(buffer)[..., -3:] == 1).all()


@pytest.fixture
def mirrored(fake_gpu, monkeypatch):
    """The fields of the argument of each launch of the mirror."""

    def launch(function, ctas, threads, shared_bytes, stream, arguments):
        seen.append(ARGUMENT.unpack(ctypes.string_at(ctypes.c_void_p.from_address(arguments).value, ARGUMENT.size)))

    seen = []
    monkeypatch.setattr("subcuber.runtime.mirror.launch", launch)
    return seen


def test_a_gram_matrix_with_a_beta_is_not_computed_over_c(fake_gpu, mirrored):
    a, c = empty(5000, 64), empty(64, 64)
    multiply(PretendGpuArrays(), a.T, a, c, Request(), 1.0, 3.0)
    (gemm,), ((product, *_, target, _, _, _, _, _, alpha, _, beta, _, _, _),) = fake_gpu.work, mirrored
    assert gemm.details["c"] == product != target == c.ctypes.data and (alpha, beta) == (1, 3)


def test_each_mirror_gets_its_own_calls_address_and_beta(mirrored):
    a, first, second, gpu = empty(5000, 64), empty(64, 64), empty(64, 64), PretendGpuArrays()
    calls = [(first, 3.0), (second, 3.0), (first, 2.0), (first, 3.0)]
    for out, beta in calls:
        multiply(gpu, a.T, a, out, Request(), 1.0, beta)
    assert [(fields[6], fields[14]) for fields in mirrored] == [(out.ctypes.data, beta) for out, beta in calls]


def test_a_strided_gram_matrix_is_copied_once(fake_gpu):
    a, gpu = empty(6, 40, 80)[..., ::2], PretendGpuArrays()
    with mock.patch.object(gpu, "dense_copy", wraps=gpu.dense_copy) as dense_copy:
        gpu.matmul(a, a.mT)
    assert dense_copy.call_count == 1 and fake_gpu.work[0].name == "cublas"


@on_backends("torch_cuda", "cupy")
@pytest.mark.parametrize("shape", [(6, 40, 48), (40, 48), (1, 48)], ids=str)
@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.complex64])
def test_a_strided_gram_matrix_is_right_from_its_one_copy(backend, shape, dtype):
    a = np.random.default_rng(0).integers(-3, 3, shape).astype(dtype)
    x, own = backend.put(a)[..., ::2], a[..., ::2]
    assert np.array_equal(backend.get(subcuber.matmul(x, x.swapaxes(-1, -2), alpha=2)), 2 * own @ own.mT)
    assert np.array_equal(backend.get(subcuber.matmul(x.swapaxes(-1, -2), x, alpha=2)), 2 * own.mT @ own)


def test_copies_for_cublas_count_against_a_cap(fake_gpu):
    a, b = empty(64, 2048)[:, ::2], empty(1024, 64)
    PretendGpuArrays().matmul(a, b, max_workspace=a.nbytes + 4096)
    assert fake_gpu.work[0].details["workspace"][1] == 4096


def test_with_no_room_for_a_handle_the_library_multiplies_if_it_can(fake_gpu):
    fake_gpu.cublas_create_status, fake_gpu.free_bytes, gpu = (
        cublas.Status.NOT_INITIALIZED,
        40 * 10**6,
        PretendGpuArrays(),
    )
    with pytest.raises(DeviceMemoryError):
        gpu.matmul(empty(64, 32), empty(32, 8))
    with mock.patch.object(gpu, "add_product", return_value=True) as add_product:
        result = gpu.matmul(empty(64, 32), empty(32, 8))
    assert add_product.call_args.args[3] is result


@on_backends("torch_cuda", "cupy")
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_librarys_product_takes_alpha_and_beta(backend, dtype, monkeypatch):
    monkeypatch.setattr(our_cublas.CublasGemm, "__call__", mock.Mock(side_effect=DeviceMemoryError("no room")))
    a, b, c = (
        np.random.default_rng(0).integers(-3, 3, shape).astype(dtype) for shape in ((3, 9, 20), (20, 7), (3, 9, 7))
    )
    result = subcuber.matmul(*map(backend.put, (a, b, c)), alpha=0.5, beta=-2)
    assert np.array_equal(backend.get(result), a @ b / 2 - 2 * c)


@on_backends("torch_cuda")
def test_a_plain_call_is_pytorchs_own_unless_that_would_round_more(backend, monkeypatch):
    torch, gemm = backend.torch, mock.Mock(side_effect=AssertionError)
    a, b = torch.randn(2, 256, 256, device="cuda")
    with mock.patch.object(our_cublas.CublasGemm, "__call__", gemm):
        assert subcuber.matmul(a, b).equal(a @ b)
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    assert (
        (subcuber.matmul(a, b) - a.double() @ b.double()).abs().max() < 1e-4 < (a @ b - a.double() @ b.double()).max()
    )


@on_backends("torch_cuda")
@pytest.mark.parametrize("refusal", [RuntimeError("std::bad_alloc: out_of_memory"), MemoryError()], ids=repr)
def test_auto_steps_down_when_a_plugged_in_allocator_refuses(backend, refusal, monkeypatch):
    a, b = backend.torch.randn(2, 4096, 4096, device="cuda")
    monkeypatch.setattr("subcuber.calls.workspaces._SHORTAGES", {})
    with mock.patch("torch.UntypedStorage", side_effect=refusal), generated_kernels() as launchers:
        result = subcuber.matmul(a, b)
    assert not launchers and backend.torch.allclose(result, a @ b, atol=1e-3)


FAULTS = [
    SweepCall("torch", "complex64", Array((4 * 10**6,), "dense", True), Array((4 * 10**6,), "dense")),
    SweepCall("torch", "complex64", Array((4, 10**6), "transposed", True), Array((10**6,), "dense")),
    SweepCall("torch", "bfloat16", Array((2048, 1, 4096), "dense"), Array((4096, 4096), "dense")),
    SweepCall("torch", "float32", Array((64, 10**6), "strided"), Array((10**6, 64), "dense")),
    SweepCall("torch", "complex64", Array((64, 10**6), "dense", True), Array((10**6, 64), "dense")),
]
SMALL = [case for case in cases(7, 400, FLOATS[2:]) if max(np.prod(case.a.shape), np.prod(case.b.shape)) < 5000]


@on_backends("torch_cuda")
@pytest.mark.parametrize("case", FAULTS + SMALL, ids=str)
def test_every_view_gives_the_librarys_result_with_no_slow_kernel(backend, case):
    torch = backend.torch
    a, b = operands(case, lambda shape: torch.randn(shape, dtype=getattr(torch, case.dtype), device="cuda"))
    expected = a @ b
    with generated_kernels() as launchers:
        results = subcuber.matmul(a, b), subcuber.matmul(a, b, expected.clone(), alpha=2, beta=-1)
    tolerance = (0.02 if case.dtype == "bfloat16" else 1e-4) * max(a.shape[-1] ** 0.5, float(expected.abs().max()))
    assert all((result - expected).abs().max() < tolerance for result in results)
    assert case not in FAULTS or all(launcher.plan.kernel.encoding is HALVES for launcher in launchers)


@pytest.mark.filterwarnings("error")
def test_a_vector_by_a_matrix_fills_out_with_no_warning(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch._C, "_cuda_isCurrentStreamCapturing", lambda: False)
    a, b, out = torch.ones(3), torch.ones(3, 5), torch.zeros(5)
    assert library_of(a).product(a, b, out, False).tolist() == out.tolist() == [3] * 5
