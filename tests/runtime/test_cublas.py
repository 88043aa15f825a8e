"""What cuBLAS is told, and how many handles there are, against the stand-in for the driver."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from nvmath.bindings import cublas

from subcuber.errors import DeviceError, DeviceMemoryError
from subcuber.runtime.cublas import CublasGemm
from subcuber.runtime.driver.device import LEGACY_STREAM, get_device
from subcuber.runtime.params import Pointers
from subcuber.spec.blas import after_copies, as_blas_call
from subcuber.spec.dtypes import C64, F16, F32
from subcuber.spec.problem import Problem, Side, Strides

POINTERS = Pointers(0x100, 0x200, 0x300, 0x400)


def gemm(dtype=F32, batch=1, transposes="nn", **options):
    return CublasGemm(Problem.dense(dtype, 5, 6, 7, batch, transposes), get_device(), **options)


def test_a_row_major_product_is_passed_as_its_transpose(fake_gpu):
    gemm(transposes="tn")(POINTERS)
    gemm(batch=3)(POINTERS)
    single, batched = (work.details for work in fake_gpu.work)
    shared = {"m": 6, "n": 5, "k": 7, "a": 0x200, "lda": 6, "b": 0x100, "c": 0x300, "ldc": 6, "transa": 0}
    assert single.items() >= {**shared, "transb": 1, "ldb": 5}.items()
    assert batched.items() >= {**shared, "ldb": 7, "stride_a": 42, "stride_b": 35, "stride_c": 30, "batch": 3}.items()


def test_each_call_has_its_own_stream_and_workspace(fake_gpu):
    lent, side = gemm(workspace_bytes=4096), fake_gpu.new_stream()
    lent(POINTERS)
    lent(POINTERS._replace(workspace=0x500), side)
    gemm()(POINTERS, side)
    seen = [(work.stream, work.details["workspace"]) for work in fake_gpu.work]
    assert seen == [(LEGACY_STREAM, (0x400, 4096)), (side, (0x500, 4096)), (side, None)]


def test_threads_share_one_handle_and_contexts_do_not(fake_gpu):
    call, streams = gemm(), [fake_gpu.new_stream() for _ in range(40)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda stream: call(POINTERS._replace(c=stream), stream), streams))
    assert sorted((work.stream, work.details["c"]) for work in fake_gpu.work) == [(each, each) for each in streams]
    assert fake_gpu.calls["cublas_create"] == 1
    fake_gpu.context_stack.append(green := fake_gpu.new_context())
    call(POINTERS)
    assert fake_gpu.calls["cublas_create"] == 2 and fake_gpu.work[-1].context == green


def test_the_first_call_does_not_disturb_a_capture_elsewhere(fake_gpu):
    fake_gpu.capturing.add(fake_gpu.new_stream())
    gemm()(POINTERS)
    assert len(fake_gpu.work) == 1


@pytest.mark.parametrize(
    ("status", "free_bytes", "expected"),
    [
        (cublas.Status.ALLOC_FAILED, 2**30, DeviceMemoryError),
        (cublas.Status.NOT_INITIALIZED, 2**20, DeviceMemoryError),
        (cublas.Status.NOT_INITIALIZED, 2**30, DeviceError),
    ],
)
def test_a_handle_that_cannot_be_created(fake_gpu, status, free_bytes, expected):
    fake_gpu.cublas_create_status, fake_gpu.free_bytes = status, free_bytes
    with pytest.raises(DeviceError) as failure:
        gemm()(POINTERS)
    assert failure.type is expected
    fake_gpu.cublas_create_status = None
    gemm()(POINTERS)
    assert len(fake_gpu.work) == 1


def test_the_tf32_override_is_overruled_and_costs_16_bit_types_nothing(fake_gpu, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    gemm(F32)(POINTERS)
    gemm(F16)(POINTERS)
    types = [work.details["compute"].name for work in fake_gpu.work]
    assert types == ["COMPUTE_32F_PEDANTIC", "COMPUTE_32F"]


def test_exactly_the_matrices_that_blas_cannot_take_are_copied():
    strides = [Strides(*each) for each in ((8, 1, 64), (1, 8, 64), (9, 1), (4, 1), (16, 2), (2**31, 1), (8, 1, -64))]
    for sizes, three, flags in product([(8, 8), (1, 8), (8, 1), (1, 1)], product(strides, repeat=3), range(4)):
        problem = Problem(C64, *sizes, 8, 2, *three, flags)
        copied, sides = after_copies(problem)
        assert as_blas_call(copied) and bool(sides) == (as_blas_call(problem) is None)
        assert all(copied.strides(side) == problem.strides(side) for side in Side if side not in sides)


@pytest.mark.parametrize(
    ("m", "n", "flags"), [(1, 1, 0), (1, 1, 1), (1, 1, 2), (1, 1, 3), (4, 1, 1), (1, 4, 1), (4, 1, 2)]
)
def test_a_vector_comes_second_and_is_not_conjugated(m, n, flags):
    call = as_blas_call(after_copies(Problem.dense(C64, m, n, 1000, 1, "tn")._replace(flags=flags))[0])
    assert call.n == 1 and not call.second.conjugated
