"""trsm and its kin. What the library enqueues is replayed in NumPy, and must come to what the whole call would."""

import struct
from copy import deepcopy

import pytest
from blas.calls import A_AT, B_AT, C_AT, Result, handle, scalar
from blas.level3 import PARAMETERS, Case, apply, assert_agrees, cases, symbol, view
from blas.stand_ins.driver import low

from subcuber.spec.problem import Flag

SOLVE = Case("trsm", "S", 0, 0, 0, 0, False)


def call(program, case, values, width="", **changes):
    names, values = PARAMETERS[case.name].split(), values | {"handle": handle()} | changes
    words = [scalar(values[name], case.letter) if name in ("alpha", "beta") else values[name] for name in names]
    places = {
        symbol(name, case.letter, each): [1 + i for i, one in enumerate(own.split()) if one in ("alpha", "beta")]
        for name, own in PARAMETERS.items()
        for each in ("", "_64")
    }
    program.set(scalar_places=places)
    return Result(*program.ask("call", symbol(case.name, case.letter, width), [values["handle"], *words]))


def replay(result, case, memory):
    """Returns how many products our kernels ran."""
    products, scalars = 0, []
    for kind, *event in result.events:
        if kind == "scalars":
            scalars = [complex(*struct.unpack("2f", each[:8])) for each in event[0]]
        elif kind == "cublas":
            name = event[0][7:].partition("_")[0]
            values = dict(zip(PARAMETERS[name].split(), event[1][1:], strict=False))
            values |= {key: low(word) for key, word in values.items() if key not in "abc"}
            values |= zip(("alpha", "beta"), (x if case.letter == "C" else x.real for x in scalars), strict=False)
            apply(name, memory, values)
        elif kind == "launch" and event[0] == "subcuber_products":
            params, products = event[2]["params"], products + 1
            a, b, c = (view(memory, x.data, x.rows, x.cols, (x.row_stride, x.col_stride)) for x in params.matrices[:3])
            a, b = (
                x.conj() if params.flags & flag else x for x, flag in ((a, Flag.CONJUGATE_A), (b, Flag.CONJUGATE_B))
            )
            alpha, beta = complex(params.alpha, params.alpha_imag), complex(params.beta, params.beta_imag)
            c[:] = alpha * (a @ b) + beta * c if case.letter == "C" else alpha.real * (a @ b) + beta.real * c
    return products


def check(program, case, size, other, width=""):
    memory, values = case.call(size, other, (A_AT, B_AT, C_AT))
    apply(case.name, expected := deepcopy(memory), values)
    result = call(program, case, values, width)
    products = replay(result, case, memory)
    assert result.status == 0, case
    assert_agrees(memory, expected, 1e-4)
    return products, [name for name, _ in result.of_kind("cublas")]


@pytest.fixture
def program(program):
    program.set(cublas_status=0)
    return program


@pytest.mark.parametrize("letter", ["S", pytest.param("C", marks=pytest.mark.slow)])
def test_every_side_triangle_and_transpose(program, letter):
    for number, case in enumerate(cases(letter)):
        products, leaves = check(program, case, 1100, 3200, width := "_64" * (number % 2))
        assert products and leaves == [symbol(case.name, letter, width)] * 2, case


@pytest.mark.parametrize("name", ["trsm", "trmm", "symm", "syr2k"])
def test_halves_are_halved_again(program, name):
    products, leaves = check(program, Case(name, "S", 1, 0, 1, 0, name == "trmm"), 2400, 3200)
    assert products >= 3 and len(leaves) >= 4


def test_with_no_memory_cublas_multiplies_the_blocks(program):
    program.set(free_bytes=0)
    assert check(program, SOLVE, 1100, 2000) == (0, ["cublasStrsm_v2", "cublasSgemm_v2_64", "cublasStrsm_v2"])


def test_a_call_that_is_not_valid_or_gains_nothing_goes_to_cublas_whole(program, reasons):
    values = SOLVE.matrices(4096, 2048)[1] | {"a": A_AT, "b": B_AT, "lda": 4096, "ldb": 4096}
    refused = [({name: 7}, "not valid") for name in ("side", "triangle", "op", "unit", "lda", "ldb")]
    refused += [({"m": 1000}, "small"), ({"n": 8}, "small"), ({"alpha": 0}, "alpha is 0")]
    refused += [({"handle": handle(pointer_mode=1)}, "on the device"), ({"handle": handle(math=3)}, "TF32")]
    program.set(cublas_status=77)
    for changes, reason in refused:
        assert call(program, SOLVE, values, **changes).was_passed_to("cublasStrsm_v2") and reason in reasons(), changes


def test_the_first_failure_ends_the_call(program):
    program.set(cublas_status=13)
    result = call(program, SOLVE, SOLVE.matrices(4096, 2048)[1] | {"a": A_AT, "b": B_AT, "lda": 4096, "ldb": 4096})
    assert result.status == 13 and len(result.of_kind("cublas")) == 1 and not result.of_kind("launch")


@pytest.mark.parametrize(("name", "planes"), [("trsm", 15), ("trmm", 14)])
def test_only_a_solve_takes_one_more_modulus(program, name, planes):
    case = Case(name, "D", 0, 0, 0, 0, False)
    matrices = {"a": A_AT, "b": B_AT, "c": C_AT, "lda": 8192, "ldb": 8192, "ldc": 8192}
    launches = call(program, case, case.matrices(8192, 4096)[1] | matrices).of_kind("launch")
    assert {details["work"][-1] for function, _, details in launches if function == "subcuber_encode"} == {planes}
