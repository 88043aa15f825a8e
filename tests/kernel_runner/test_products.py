"""Complex, integer, modular and Gram products, with no GPU."""

import csv
import ctypes
import json
import re

import numpy as np
import pytest
from nvmath.bindings import cublas

from kernel_runner import bench, data, dry_run, interpreted, measure
from kernel_runner.cli.selection import Selection
from kernel_runner.implementations import generated, library_implementations
from kernel_runner.oracles import Errors, exact_fault, normal_fault, normal_scale
from kernel_runner.vendor import syrk
from subcuber.cli.products import ProductKind
from subcuber.kernels.catalog import classical_kernel, find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.compiling import compiler
from subcuber.runtime.driver.device import get_device
from subcuber.spec.dtypes import BF16, C64, C128, F32, I32
from subcuber.spec.gpus import HOPPER
from subcuber.spec.problem import Layouts, Problem

GRAM = ProductKind(gram=True)
RIGHT = Errors(1, 1.0, 0.0, 1.0, 0, 0.0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--gram --m=64 --n=32", "m=64 and n=32"),
        ("--gram --layout=nn", "--layout=nn contradicts"),
        ("--gram --packed_b", "contradicts --packed_b"),
        ("--gram --dtype=i32", "the dtype is i32"),
        ("--gram --dtype=f16 --k=65000", "overflows f16"),
        ("--gram --modulus=7 --dtype=i32", "--gram contradicts"),
        ("--modulus=7", "needs i32 or i64, and the dtype is f32"),
        *((f"--dtype=i32 --modulus={each}", "is not a modulus") for each in (1, 2**31, "7.0", "-7")),
        ("--dtype=i64 --plot=out.png", "plot"),
    ],
)
def test_contradictions_name_their_cause(run, arguments, cause):
    status, out, err = run("--device=cpu", *arguments.split())
    assert (status, out) == (2, "") and cause in err


@pytest.mark.parametrize(
    ("dtype", "product", "libraries"),
    [
        (C64, ProductKind(), ["cublas_c64", "cublaslt_c64"]),
        (C128, GRAM, ["cublas_c128", "cublaslt_c128", "herk_cublas_c128"]),
        (F32, GRAM, ["cublas_f32", "cublaslt_f32", "syrk_cublas_f32"]),
        (BF16, GRAM, ["cublas_bf16", "cublaslt_bf16"]),
        (I32, ProductKind(modulus=7), []),
    ],
    ids=str,
)
@pytest.mark.parametrize("regex", [None, re.compile("sw_stream")], ids=["all", "regex"])
def test_only_the_libraries_that_apply_race(dtype, product, libraries, regex):
    implementations = Selection(HOPPER, dtype, [1], regex, product=product).implementations()
    assert [each.name for each in implementations if not each.is_generated] == libraries
    kernels = [each.kernel for each in implementations]
    assert {(kernel.variant.gram, kernel.variant.modulus, kernel.precision.is_coarse) for kernel in kernels} == {
        product[:3]
    }


def test_a_scheme_that_holds_only_modulo_2_is_checked_and_recorded(run, binary, tmp_path):
    arguments = ("--device=cpu", "--dtype=i32", "--m=64", "--scheme", binary, "--kernel_regex=stream")
    assert "modulus=2 admits it" in run(*arguments).err
    status, out, err = run(*arguments, "--modulus=2", "--csv", tmp_path / "out.csv")
    assert status == 0 and "modulus=2" in out, out + err
    _, row = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())  # after the classical kernel's
    assert row["status"] == "compiled" and list(row.items())[-2:] == [("gram", "False"), ("modulus", "2")]


def test_a_complex_gram_matrix_is_checked_and_recorded(run):
    status, out, err = run("--device=cpu", "--dtype=c64", "--m=100", "--gram", "--kernel_regex=c64_plain", "--json=-")
    *_, result = json.loads(out)["results"]
    assert status == 0 and "gram=1" in err
    assert [result.get(key) for key in ("status", "layout", "gram", "modulus")] == ["compiled", "tn", True, None]


@pytest.mark.parametrize(
    ("name", "options", "spoil"),
    [
        ("hopper_i64_residue_plain_128x256", {}, lambda c: c ^ 1),  # no double tells these apart
        ("hopper_i32_residue_sw_stream_128x256", {"modulus": 2**31 - 1}, lambda c: c - (2**31 - 1)),
        ("hopper_c128_residue_plain_128x256", {}, np.conj),
        ("hopper_c64_plain_32x128", {"gram": True}, np.transpose),
    ],
)
def test_the_dry_run_sees_a_wrong_product(monkeypatch, name, options, spoil):
    plan, interpret = derive_plan(find_kernel(name).using(**options), Layouts()), interpreted.interpret_with_marks
    assert dry_run.interpreted_checks(plan, 40, 40, 130)[0] is None
    monkeypatch.setattr(interpreted, "interpret_with_marks", lambda *a, **k: (spoil(interpret(*a, **k)[0]), None))
    assert "elements differ" in dry_run.interpreted_checks(plan, 40, 40, 130)[0]


def test_an_integer_that_is_off_by_half_its_range_differs():
    reference = np.array([5, -(2**63)])
    assert "2 of 2" in exact_fault(Errors.between(reference ^ -(2**63), reference, 1), "any")


def test_an_imaginary_part_with_too_few_digits_fails():
    a, b = np.random.default_rng(0).standard_normal((2, 64, 128), np.float32).view(np.complex64)

    def fault(output):
        return normal_fault(
            Errors.between(output, a.astype(complex) @ b, normal_scale(C64, 64)), classical_kernel(C64), 64
        )

    output = a @ b
    assert fault(output) is None
    output.imag = output.imag.astype(np.float16)
    assert "by norm" in fault(output)


@pytest.fixture
def stand_in(fake_gpu, monkeypatch):
    """No kernel runs there, so every output is taken as right."""
    monkeypatch.setattr(data, "compile_source", compiler.compile_source)
    monkeypatch.setattr(data.DataKernels, "compare", lambda *_: RIGHT)
    yield fake_gpu
    syrk._handle.cache_clear()


def test_herk_and_gemm_read_one_matrix_and_only_herk_is_mirrored(stand_in, monkeypatch):
    def cherk(handle, fill, operation, n, k, alpha, a, lda, beta, c, ldc):
        scalars = [ctypes.c_float.from_address(each).value for each in (alpha, beta)]
        stand_in.enqueue("cherk", 1, a=a, call=(fill.name, operation.name, n, k, lda, ldc, *scalars))

    monkeypatch.setattr(cublas, "cherk", cherk)
    gemm, _, herk = library_implementations(HOPPER, C64, gram=True)
    problem = GRAM.problem(Problem.dense(C64, 24, 24, 40, 1, "tn"), C64)
    assert [each.status for each in measure.measure(problem, [gemm, herk], get_device(), None)] == ["ok", "ok"]
    names = [work.name for work in stand_in.work]
    assert names[:6] == ["fill_normal", "widen", "cublas", "cublas", "cherk", "mirror_lower"]
    reference, baseline, triangle = (work.details for work in stand_in.work[2:5])
    assert [(each["transa"], each["transb"], each["a"] == each["b"]) for each in (reference, baseline)] == [
        (0, 2, True)
    ] * 2
    assert (reference["a_type"].name, baseline["a_type"].name) == ("CUDA_C_64F", "CUDA_C_32F")
    assert triangle == {"a": baseline["a"], "call": ("UPPER", "N", 24, 40, 24, 24, 1, 0)}
    (batched,) = measure.measure(Problem.dense(C64, 24, 24, 40, 2, "tn"), [herk], get_device(), None)
    assert (batched.status, batched.reason) == ("skipped", "cuBLAS's cherk takes no batch")


@pytest.mark.parametrize(("asymmetric", "status"), [(0, "ok"), (2, "wrong")])
def test_only_our_gram_matrices_must_be_symmetric(stand_in, monkeypatch, asymmetric, status):
    monkeypatch.setattr(bench.Bench, "count_asymmetric", lambda _: asymmetric)
    implementations = [
        library_implementations(HOPPER, F32, True)[0],
        generated(GRAM.kernel(find_kernel("hopper_f32_plain_128x256"))),
    ]
    results = measure.measure(Problem.dense(F32, 64, 64, 64, 1, "tn"), implementations, get_device(), None)
    assert [each.status for each in results] == ["ok", status]


def test_a_long_integer_product_gets_more_planes_and_two_references(stand_in):
    kernel = find_kernel("hopper_i32_residue_plain_128x256")
    (result,) = measure.measure(Problem.row_major(I32, 4, 4, 70000), [generated(kernel)], get_device(), None)
    names = [work.name for work in stand_in.work]
    assert result.status == "ok" and names.count("multiply_whole") == 2 and "cublas" not in names
    assert any(f"kPlanes = {kernel.planes.total + 2};" in source for source in stand_in.compiled)
