"""A call that is taken launches what `subcuber.matmul` would."""

import pytest
from blas.calls import A_AT, B_AT, C_AT, LOWER, STREAM, UPPER, C, T, handle
from blas.calls import N as AS_IT_IS

from subcuber.choice.chooser import candidates
from subcuber.runtime.driver.device import LEGACY_STREAM, get_device
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.params import Pointers
from subcuber.spec.dtypes import C64, C128, F32, F64
from subcuber.spec.problem import Flag, Problem, Strides
from subcuber.spec.request import Request

M, N, K = 4096, 4608, 5120


def transposed(dtype, batch=1, a=None, b=None, c=None):
    """cuBLAS's C = A B by columns is C^T = B^T A^T by rows. The strides are those of A^T, B^T and C^T."""
    dense = Problem.row_major(dtype, N, M, K, batch)
    return dense._replace(a=b or dense.a, b=a or dense.b, c=c or dense.c)


def assert_launches_as_python(result, fake_gpu, problem, pointers=(B_AT, A_AT, C_AT), alpha=1, beta=0, cap=None):
    assert result.was_taken
    ((workspace, size, _),) = result.of_kind("allocate")
    device = get_device()
    kernel, panel, *_ = next(
        candidates(problem, device.profile, Request(max_workspace=cap, gram=pointers[0] == pointers[1]))
    )
    launcher = Launcher(kernel, problem, device, panel)
    fake_gpu.work.clear()
    launcher(Pointers(*pointers, workspace), STREAM, alpha, beta)
    assert not kernel.is_classical and size == launcher.workspace_bytes
    assert result.of_kind("launch") == [(work.name, work.stream, work.details) for work in fake_gpu.work]
    assert result.events[-1] == ("free", workspace, STREAM)
    return launcher


@pytest.mark.parametrize(("letter", "dtype"), [("S", F32), ("D", F64), ("C", C64), ("Z", C128)])
def test_every_form_of_gemm_is_taken(program, fake_gpu, letter, dtype):
    alpha, beta = (1.5 + 3j, -2 + 0.5j) if dtype.is_complex else (1.5, -2)
    for name in (f"{letter}gemm_v2", f"{letter}gemmStridedBatched", "GemmEx", "GemmStridedBatchedEx"):
        for width in ("", "_64"):
            result = program.call(f"cublas{name}{width}", letter=letter, alpha=alpha, beta=beta)
            problem = transposed(dtype, 2 if "Batched" in name else 1)
            assert_launches_as_python(result, fake_gpu, problem, alpha=alpha, beta=beta)


def test_transposes_leading_dimensions_and_alignment(program, fake_gpu):
    result = program.call(op_a=T, lda=K + 8, ldb=K + 4, ldc=M + 12)
    problem = transposed(F32, a=Strides(1, K + 8), b=Strides(K + 4, 1), c=Strides(M + 12, 1))
    assert_launches_as_python(result, fake_gpu, problem)

    result = program.call("cublasSgemmStridedBatched", op_b=T, step_a=0, c=C_AT + 4)
    problem = transposed(F32, 2, a=Strides(M, 1, 0), b=Strides(1, N, N * K), c=Strides(M, 1, M * N, aligned=False))
    assert_launches_as_python(result, fake_gpu, problem, (B_AT, A_AT, C_AT + 4))


def test_a_conjugate_transpose(program, fake_gpu):
    problem = transposed(C64, a=Strides(1, K))._replace(flags=Flag.CONJUGATE_B)
    assert_launches_as_python(program.call("cublasCgemm_v2", op_a=C), fake_gpu, problem)
    assert program.call(op_a=C).params.flags == 0


@pytest.mark.parametrize(
    ("routine", "dtype", "triangle", "operation", "flags"),
    [
        ("Ssyrk_v2", F32, LOWER, AS_IT_IS, Flag.SKIP_LOWER),
        ("Csyrk_v2_64", C64, UPPER, T, Flag.SKIP_UPPER),
        ("Cherk_v2", C64, LOWER, C, Flag.SKIP_LOWER | Flag.REAL_DIAGONAL | Flag.CONJUGATE_B),
        ("Zherk_v2_64", C128, UPPER, AS_IT_IS, Flag.SKIP_UPPER | Flag.REAL_DIAGONAL | Flag.CONJUGATE_A),
    ],
)
def test_a_rank_update_fills_one_triangle(program, fake_gpu, routine, dtype, triangle, operation, flags):
    """By rows, cuBLAS's lower triangle is the upper one."""
    result = program.call(f"cublas{routine}", triangle=triangle, op_a=operation, n=8192, alpha=3, beta=2)
    problem = Problem.dense(dtype, 8192, 8192, K, transposes="nt" if operation else "tn")._replace(flags=flags)
    assert_launches_as_python(result, fake_gpu, problem, (A_AT, A_AT, C_AT), alpha=3, beta=2)


def test_a_gemm_is_a_gram_matrix_only_if_b_is_all_of_a_transposed(program, fake_gpu):
    problem = Problem.dense(F32, M, M, K, transposes="nt")
    assert_launches_as_python(program.call(op_a=T, n=M, b=A_AT), fake_gpu, problem, (A_AT, A_AT, C_AT))
    for changes in ({"ldb": K + 4}, {"n": N}, {"b": A_AT + 16}):
        source = program.call(**{"op_a": T, "n": M, "b": A_AT} | changes).of_kind("launch")[0][2]["source"]
        assert "kIsGram = false" in source


def test_a_cap_cuts_c_into_panels(program, server, fake_gpu):
    server.max_workspace = cap = 30 * 2**20
    launcher = assert_launches_as_python(program.call(), fake_gpu, transposed(F32), cap=cap)
    assert launcher.panel != transposed(F32) and launcher.workspace_bytes <= cap


def test_the_null_stream_is_the_legacy_one(program):
    result = program.call(handle=handle(stream=0, math=16), routine="cublasGemmEx", algorithm=99)
    assert result.was_taken and {stream for _, stream, _ in result.of_kind("launch")} == {LEGACY_STREAM}


def test_a_shape_is_asked_about_once_and_a_kernel_loaded_once(program, server):
    first, again, other = program.call(), program.call(a=A_AT + 256, alpha=3), program.call(k=K + 128)
    assert again.was_taken and other.was_taken and server.requests == 2
    assert first.of_kind("load") and not again.of_kind("load") and not other.of_kind("load")
    program.set(context_id=2)  # as after cudaDeviceReset
    assert program.call().of_kind("load")


def test_threads_and_processes_share_the_server_and_the_stats(start_program, server):
    one, other = start_program(), start_program("libcublas.so.12")
    launches = len(one.call().of_kind("launch"))
    result = other.call(threads=8)
    assert result.was_taken and len(result.of_kind("launch")) == 8 * launches
    other.process.kill()
    assert [(each.calls, each.shape, each.dtype) for each in sorted(server.stats.counts())] == [
        (calls, (M, N, K, 1), "f32") for calls in (1, 8)
    ]


def test_a_math_mode_concerns_its_own_precision_alone(program):
    def source(routine, **changes):
        return program.call(routine, m=8192, n=8192, k=8192, **changes).of_kind("launch")[0][2]["source"]

    single, double = source("cublasSgemm_v2"), source("cublasDgemm_v2")
    assert all(source("cublasDgemm_v2", handle=handle(math=mode)) == double for mode in (1, 3, 4, 3 + 16))
    assert source("cublasSgemm_v2", handle=handle(math=8)) == single and "tf32" not in single
    assert source("cublasSgemm_v2", handle=handle(math=3)) == source("cublasGemmEx", compute=77)
    assert "tf32" in source("cublasGemmEx", compute=77)
    program.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert source("cublasSgemm_v2", handle=handle(math=3)) == single
