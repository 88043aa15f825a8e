"""cublasLtMatmul, with the real cuBLASLt's descriptors."""

import struct

import pytest
from blas.calls import A_AT, B_AT, BIAS_AT, C_AT, STREAM, Result, T, scalar

ROUTINE, D_AT = "cublasLtMatmul", 5 << 40
M, N, K = 4096, 4608, 5120
SCALE_TYPE, POINTER_MODE, TRANSA, FILL_MODE, EPILOGUE, BIAS, BIAS_STEP, SM_COUNT, A_SCALE = 1, 2, 3, 6, 7, 8, 10, 15, 17
COMPUTE, BIAS_TYPE = 0, 26
TYPE, ORDER, ROWS, COLS, LD, BATCH, STEP, PLANE = range(8)


def word(value):
    return struct.pack("i", value)


def wide(value):
    return struct.pack("q", value)


WITH_BIAS = {EPILOGUE: word(4), BIAS: wide(BIAS_AT)}
SHAPES = {"a": (M, K), "b": (K, N), "c": (M, N), "d": (M, N)}
BATCHED = {name: {BATCH: word(2), STEP: wide(rows * cols)} for name, (rows, cols) in SHAPES.items()}
BY_ROWS = {name: {ORDER: word(1), LD: wide(cols)} for name, (_, cols) in SHAPES.items()}


@pytest.fixture
def matmul(start_program):
    program = start_program("libcublasLt_stand_in.so")

    def call(operation=None, alpha=1, beta=0, c_at=C_AT, d_at=C_AT, workspace=(0, 0), **changes):
        a, b, c, d = (
            program.ask("descriptor", "MatrixLayout", (0, rows, cols, rows), changes.get(name, {}))
            for name, (rows, cols) in SHAPES.items()
        )
        descriptor = program.ask("descriptor", "MatmulDesc", (68, 0), operation or {})
        values = [1, descriptor, scalar(alpha, "S"), A_AT, a, B_AT, b, scalar(beta, "S"), c_at, c, d_at, d, 0]
        return Result(*program.ask("call", ROUTINE, [*values, *workspace, STREAM]))

    return call


def test_taken_calls(matmul):
    result = matmul({TRANSA: word(T)}, beta=1, a={ROWS: wide(K), COLS: wide(M), LD: wide(K + 4)})
    assert result.was_taken and {stream for _, stream, _ in result.of_kind("launch")} == {STREAM}
    assert result.params.matrices[:3] == [(B_AT, K, 1, 0, N, K), (A_AT, 1, K + 4, 0, K, M), (C_AT, M, 1, 0, N, M)]

    result = matmul(**BY_ROWS)
    assert result.params.matrices[:3] == [(A_AT, K, 1, 0, M, K), (B_AT, N, 1, 0, K, N), (C_AT, N, 1, 0, M, N)]
    assert matmul(**BATCHED).params.matrices[2] == (C_AT, M, 1, M * N, N, M)

    apart = matmul(d_at=D_AT)
    assert apart.was_taken and apart.params.matrices[2].data == D_AT
    assert matmul(c_at=0, d_at=D_AT).params.matrices[2].data == D_AT  # as XLA calls it
    assert "tf32" in matmul({COMPUTE: word(77)}).of_kind("launch")[0][2]["source"]


def test_what_no_kernel_adds_is_added_by_a_last_launch(matmul):
    for changes in ({"d_at": D_AT}, {"operation": WITH_BIAS}, {"operation": {POINTER_MODE: word(1)}}):
        result = matmul(beta=3, **changes)
        name, _, details = result.of_kind("launch")[-1]
        addend, target = struct.unpack_from("32xP24xP", details["bytes"])
        assert result.was_taken and (name, addend, target) == ("subcuber_scatter_f32", C_AT, changes.get("d_at", C_AT))


def test_alpha_does_not_scale_a_bias(matmul):
    result, scaled = matmul(WITH_BIAS, alpha=3), matmul(alpha=3, beta=1)
    assert result.was_taken and result.params.addend == (BIAS_AT, 0, 1, 0, N, M)
    assert (result.params.alpha, result.params.beta) == (scaled.params.alpha, scaled.params.beta)


def test_passed_calls(matmul, reasons):
    cases = [
        ({"c_at": 0, "beta": 1}, "not valid"),
        ({"c": {LD: wide(0)}}, "not valid"),
        ({"c": {LD: wide(M + 4)}}, "not valid"),
        ({"b": {ROWS: wide(K - 1)}}, "not valid"),
        ({"d": BATCHED["d"]}, "not valid"),
        ({"workspace": (0, 1024)}, "not valid"),
        ({"c": {TYPE: word(2)}}, "differ in type"),
        ({"a": {TYPE: word(14)}}, "the type"),
        ({"a": {ORDER: word(2)}}, "tiled"),
        ({"a": {PLANE: wide(2**30)}}, "planar"),
        ({"operation": {COMPUTE: word(69)}}, "pedantic"),
        ({"operation": {SCALE_TYPE: word(1)}}, "not valid"),
        ({"operation": {FILL_MODE: word(0)}}, "not valid"),
        ({"operation": {A_SCALE: wide(D_AT)}}, "not valid"),
        ({"operation": {POINTER_MODE: word(2)}}, "a vector"),
        ({"operation": {SM_COUNT: word(64)}}, "multiprocessors"),
        ({"operation": WITH_BIAS | {EPILOGUE: word(6)}}, "more than a bias"),
        ({"operation": WITH_BIAS | {POINTER_MODE: word(1)}}, "on the device"),
        ({"operation": WITH_BIAS | {BIAS: wide(0)}}, "not valid"),
        ({"operation": WITH_BIAS | {BIAS: wide(BIAS_AT + 4)}}, "not aligned"),
        ({"operation": WITH_BIAS | {BIAS_TYPE: word(2)}}, "differ in type"),
        ({"operation": WITH_BIAS, **BY_ROWS}, "not valid"),
        ({"operation": WITH_BIAS | {BIAS_STEP: wide(M)}, **BATCHED}, "its own bias"),
    ]
    for changes, reason in cases:
        assert matmul(**changes).was_passed_to(ROUTINE) and reason in reasons(), changes
