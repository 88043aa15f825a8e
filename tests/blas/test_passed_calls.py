"""Every other call reaches cuBLAS untouched. The stand-in has no setters, so none can be called on a handle."""

import math
import os

import pytest
from blas.calls import A_AT, C_AT, ROUTINES, C, T, handle

from subcuber.errors import ToolchainError
from subcuber.runtime.compiling import build

GEMM, EX, BATCHED = "cublasSgemm_v2", "cublasGemmEx", "cublasDgemmStridedBatched_64"
CASES = [
    ("cublasCgemm_v2", {"handle": handle(math=3)}, "TF32"),
    ("cublasSsyrk_v2", {"handle": handle(math=3)}, "TF32"),
    (GEMM, {"handle": handle(math=1)}, "16-bit"),
    (BATCHED, {"handle": handle(math=2)}, "pedantic"),
    (BATCHED, {"handle": handle(math=8)}, "emulated"),
    (GEMM, {"handle": handle(math=2)}, "pedantic"),
    (GEMM, {"handle": handle(math=4)}, "emulated"),
    (EX, {"compute": 69}, "pedantic"),
    (EX, {"algorithm": 3}, "algorithm"),
    (EX, {"type_a": 2, "type_b": 2}, "the type"),
    (EX, {"type_c": 1}, "differ in type"),
    (GEMM, {"handle": handle(multiprocessors=100)}, "multiprocessors"),
    (GEMM, {"alpha": 0}, "alpha is 0"),
    (GEMM, {"beta": math.nan}, "not finite"),
    (GEMM, {"c": A_AT}, "overlap"),
    (BATCHED, {"step_c": 4096}, "overlap"),
    (GEMM, {"k": 0}, "small"),
    (BATCHED, {"batch": 0}, "small"),
    *(
        (routine, changes, "not valid")
        for routine, changes in [
            (GEMM, {"handle": 0}),
            (GEMM, {"m": -1}),
            (GEMM, {"op_a": 3}),
            (GEMM, {"lda": 4095}),
            (GEMM, {"op_b": T, "ldb": 4607}),
            (GEMM, {"ldc": 0}),
            (GEMM, {"alpha": None}),
            (GEMM, {"b": 0}),
            (GEMM, {"c": C_AT + 2}),
            (BATCHED, {"step_a": -8}),
            (BATCHED, {"k": 2**31}),
            ("cublasSsyrk_v2", {"triangle": 2}),
            ("cublasCsyrk_v2", {"op_a": C}),
            ("cublasZherk_v2", {"op_a": T}),
        ]
    ),
]


def test_every_routine_passes_a_small_call_on(program, server):
    for routine in ROUTINES:
        assert program.call(routine, m=30, n=40, k=50, op_b=T, beta=2).was_passed_to(routine), routine
    assert sum(count.calls for count in server.stats.counts()) == len(ROUTINES) and not server.requests


def test_what_is_not_supported_or_not_valid(program, server, reasons):
    for routine, changes, reason in CASES:
        result = program.call(routine, **changes)
        assert result.was_passed_to(routine) and not result.of_kind("launch") and reason in reasons(), changes
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "passed", "taken"),
    [
        ("NVIDIA_TF32_OVERRIDE", "S", "D"),
        ("CUBLAS_EMULATE_SINGLE_PRECISION", "SC", "D"),
        ("CUBLAS_EMULATE_DOUBLE_PRECISION", "DZ", "S"),
        ("CUBLAS_BATCH_INVARIANCE_FLAGS", "SD", ""),
    ],
)
def test_variables_that_change_cublass_math(program, name, passed, taken):
    program.setenv(name, "1")
    assert "".join(x for x in passed + taken if program.call(f"cublas{x}gemm_v2").was_taken) == taken
    program.setenv(name, "0")
    assert program.call(f"cublas{passed[0]}gemm_v2").was_taken


def test_a_refusal_is_remembered(program, server, reasons):
    assert all(program.call(m=64, n=16384, k=128).was_passed_to(GEMM) for _ in range(3))
    assert server.requests == 1 and "about as fast" in reasons()


def test_another_version_of_cublas(start_program, reasons):
    assert start_program("libcublas.so.11").call().was_passed_to(GEMM) and "neither 12 nor 13" in reasons()


@pytest.mark.parametrize("context", [0, 0xD0])
def test_a_thread_that_is_not_in_the_streams_context(program, reasons, context):
    program.set(context=context)
    assert program.call().was_passed_to(GEMM) and "context" in reasons()


@pytest.mark.parametrize("error", [ToolchainError("NVRTC failed"), KeyError("NVRTC failed")])
def test_a_compile_that_fails(program, reasons, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(build, "compile_plan", fail)
    assert program.call().was_passed_to(GEMM) and "NVRTC failed" in reasons()


def test_a_kernel_that_does_not_load(program, reasons):
    program.set(refuses_modules=True)
    assert program.call().was_passed_to(GEMM) and "could not load" in reasons()


def test_a_failed_launch_goes_to_cublas_unless_c_is_lost(start_program):
    names = [name for name, *_ in start_program().call().of_kind("launch")]
    writes_c = names.index("subcuber_products") + 1
    for beta, failing, is_lost in [(1, writes_c, False), (1, writes_c + 1, True), (0, writes_c + 1, False)]:
        (program := start_program()).set(failing_launch=failing)
        result = program.call(beta=beta)
        assert (result.status, result.of_kind("cublas")) == (13, []) if is_lost else result.was_passed_to(GEMM)
        assert result.of_kind("free")


def test_once_the_server_is_gone_only_known_shapes_are_taken(program, server, reasons):
    program.call()
    server.stop()
    assert program.call().was_taken
    assert program.call(k=4096).was_passed_to(GEMM) and "does not reply" in reasons()


def test_the_server_answers_no_other_user(program, server, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert program.call().was_passed_to(GEMM) and not server.requests and not server.stats.counts()


def test_the_library_listens_to_no_other_user(start_program, server, tool, tmp_path, monkeypatch):
    (tmp_path / "user.c").write_text(f"unsigned geteuid(void) {{ return {os.geteuid() + 1}; }}")
    tool("gcc", "-shared", tmp_path / "user.c", "-o", tmp_path / "user.so")
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "user.so"))
    assert start_program().call().was_passed_to(GEMM) and not server.requests
