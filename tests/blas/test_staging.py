"""Calls whose product is computed into workspace first. test_on_gpu.py checks their numbers."""

import struct

from blas.calls import A_AT, B_AT, C_AT, UPPER, T, handle

M, N, K = 4096, 4608, 5120
LINES = "Pqq?"
GATHER, SCATTER = struct.Struct(f"{LINES * 2}0qiiq"), struct.Struct(f"{LINES * 3}0qiiiPPdd???")


def staged(result, name, layout):
    return [layout.unpack_from(details["bytes"]) for own, _, details in result.of_kind("launch") if own == name]


def product_of(result):
    return next(details["params"] for *_, details in result.of_kind("launch") if "params" in details)


def test_scalars_on_the_device_are_read_by_the_last_launch_alone(program):
    result = program.call(handle=handle(pointer_mode=1), alpha_at=0x1000, beta_at=0x2000, ldc=M + 1)
    ((workspace, size, _),), params = result.of_kind("allocate"), product_of(result)
    c = params.matrices[2]
    assert result.was_taken and (params.alpha, params.beta) == (1, 0) and c.data + 4 * M * N == workspace + size
    caller = (C_AT, 4 * (M + 1), 0, False)
    expected = (c.data, 4 * M, 0, False, *caller, *caller, 1, N, M, 0x1000, 0x2000, 0, 0, False, False, False)
    assert staged(result, "subcuber_scatter_f32", SCATTER) == [expected]


def test_a_rank_update_finishes_only_its_triangle(program):
    result = program.call("cublasZherk_v2", handle=handle(pointer_mode=1), triangle=UPPER, n=8192)
    assert [each[-3:] for each in staged(result, "subcuber_scatter_c128", SCATTER)] == [(True, False, True)]


def test_arrays_of_pointers_are_gathered_and_scattered(program):
    result = program.call("cublasSgemmBatched", op_a=T, lda=K + 3, batch=3, alpha=2, beta=5)
    a, b, c = (params := product_of(result)).matrices[:3]
    assert result.was_taken and (params.alpha, params.beta, params.batch) == (2, 0, 3)
    assert staged(result, "subcuber_gather", GATHER) == [
        (B_AT, 4 * K, 0, True, a.data, 4 * K, 4 * K * N, False, 3, N, 4 * K),
        (A_AT, 4 * (K + 3), 0, True, b.data, 4 * K, 4 * K * M, False, 3, M, 4 * K),
    ]
    ((*_, pointers, _, _, is_array, batch, _, _, alpha, beta, host_beta, _, _, _, _),) = staged(
        result, "subcuber_scatter_f32", SCATTER
    )
    assert (pointers, is_array, batch, alpha, beta, host_beta) == (C_AT, True, 3, 0, 0, 5)
    assert c.data + 12 * M * N == a.data and a.data + 12 * K * N == b.data


def test_copies_that_would_eat_the_gain_are_not_made(program, reasons):
    sizes = {"m": 256, "n": 256, "k": 256, "batch": 512}
    assert program.call("cublasSgemmStridedBatched", **sizes).was_taken
    assert program.call("cublasSgemmBatched", **sizes).was_passed_to("cublasSgemmBatched") and "as fast" in reasons()
