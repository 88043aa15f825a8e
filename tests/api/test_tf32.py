"""tf32=True. The reference is a classical product in f64."""

import numpy as np
import pytest
from api.guarded import everywhere, normal, run
from api.support import generated_kernels, on_backends, product

import subcuber
from subcuber.spec.dtypes import F16, F32, F64

M, N, K = 520, 504, 1096
KERNELS = [
    "hopper_f32_tf32_plain_cooperative_128x256",
    "hopper_f32_tf32_sw_kernel_presum_cooperative_128x256",
    "hopper_f32_tf32_sw_interleaved_presum_cooperative_128x256",
]


def to_tf32(values):
    return ((values.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


def error(result, a, b):
    """By norm, after each row and column has been brought to the same size."""
    a, b = a.astype(float), b.astype(float)
    sizes = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=0)) / np.sqrt(len(b))
    return np.sqrt(np.mean(np.square((result - a @ b) / sizes)))


@everywhere
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_error_is_tf32s_over_the_range_of_f32(backend, kernel):
    exponents = np.random.default_rng(0).integers(-60, 50, M + N)
    a, b = np.ldexp(normal(F32, M, K), exponents[:M, None]), np.ldexp(normal(F32, K, N), exponents[M:])
    outcome, usual = run(backend, a, b, kernel=kernel), error(product(to_tf32(a), to_tf32(b)), a, b)
    assert outcome.is_fast and 0.9 * usual < error(outcome.result, a, b) < (1.1 if "plain" in kernel else 4) * usual


@everywhere
@pytest.mark.parametrize("kernel", KERNELS[:2])
def test_lines_that_cannot_be_scaled_are_repaired_under_beta(backend, kernel):
    a, b, c = normal(F32, M, K), normal(F32, K, N) * np.float32(2**-20), normal(F32, M, N) * np.float32(2**-20)
    a[1], a[2], a[3], a[4, 9] = a[1] * 2.0**120, a[2] * 2.0**-100, 0, np.inf
    a.view(np.uint32)[300, 5] = 0x7F800001  # a NaN that rounding would turn into an infinity
    outcome = run(backend, a, b, c.copy(), beta=2, kernel=kernel)
    assert (outcome.rows, outcome.cols) == ([1, 2, 4, 300], []) and np.array_equal(outcome.result[2:4], 2 * c[2:4])
    assert np.isnan(outcome.result[300]).all() and np.array_equal(outcome.result[4], np.inf * b[9])
    others = np.delete(np.arange(M), [2, 3, 4, 300])
    assert error(outcome.result[others] - 2 * c[others].astype(float), a[others], b) < 4 * F16.roundoff


@everywhere
@pytest.mark.parametrize(
    ("dtype", "options", "is_tf32"),
    [
        (F32, {"tf32": True, "level": 0}, True),
        (F32, {"tf32": True, "level": 1, "accuracy": "norm"}, True),
        (F32, {"tf32": True, "level": 0, "accuracy": "element"}, False),
        (F32, {"level": 0, "accuracy": "norm"}, False),
        (F64, {"tf32": True, "level": 0}, False),
    ],
)
def test_it_runs_only_where_it_is_allowed(backend, dtype, options, is_tf32):
    a, b = normal(dtype, M, K), normal(dtype, K, N)
    with generated_kernels() as launchers:
        result = backend.get(subcuber.matmul(backend.put(a), backend.put(b), **options))
    assert [each.plan.kernel.precision.is_coarse for each in launchers] == [is_tf32] and (
        error(result, a, b) > 1e-4
    ) == is_tf32


@everywhere
def test_a_pack_and_a_gram_matrix(backend):
    a, b = normal(F32, M, K), normal(F32, K, N)
    x, y = backend.put(a), backend.put(b)
    with generated_kernels() as launchers:
        packed = backend.get(subcuber.matmul(x, subcuber.pack(y, tf32=True, level=0)))
        gram = backend.get(subcuber.matmul(y.T, y, tf32=True, level=0))
    assert [each.plan.kernel.precision.is_coarse for each in launchers] == [True, True] and np.array_equal(gram, gram.T)
    assert max(error(packed, a, b), error(gram, b.T, b)) < F16.roundoff


@on_backends("torch_cuda")
def test_where_no_kernel_wins_cublass_tf32_runs(backend):
    a, b = normal(F32, M, K), normal(F32, K, N)
    with generated_kernels() as launchers:
        result = backend.get(subcuber.matmul(backend.put(a), backend.put(b), tf32=True))
    assert not launchers and 1e-4 < error(result, a, b) < 2 * F16.roundoff


def errors_in_tf32_roundoffs(result, a, b):
    a, b = a.astype(float), b.astype(float)
    return np.abs(result - a @ b) / (F16.roundoff * (np.abs(a) @ np.abs(b)))


@everywhere
@pytest.mark.parametrize("span", [2.0**-27, 2.0**-36, 2.0**-60])
@pytest.mark.parametrize("lines", [3, M])
def test_a_line_that_spans_more_than_f16s_range_keeps_its_small_elements(backend, span, lines):
    a, b = normal(F32, M, K), normal(F32, K, N)
    a[:lines, 1:] *= span
    b[0] = 0  # so only the small elements count
    outcome = run(backend, a, b, tf32=True, level=0)
    assert errors_in_tf32_roundoffs(outcome.result, a, b).max() < 0.5
    assert outcome.falls_back if lines == M else (outcome.rows, outcome.cols) == ([0, 1, 2], [])


@everywhere
@pytest.mark.parametrize("is_sparse", [False, True])
def test_small_elements_that_do_not_matter_need_no_repair(backend, is_sparse):
    a, b = (np.maximum(x, 0) if is_sparse else x for x in (normal(F32, M, K), normal(F32, K, N)))
    a[:, 7], b[9] = 1e-20, 1e-30
    outcome = run(backend, a, b, tf32=True, level=0)
    assert outcome.is_fast and errors_in_tf32_roundoffs(outcome.result, a, b).max() < 0.5


@everywhere
def test_lines_that_lose_nothing_need_no_repair_however_little_they_meet(backend):
    a, b = np.eye(M, K, dtype=np.float32), np.triu(1 + np.abs(normal(F32, K, N)))
    outcome = run(backend, a, b, tf32=True, level=0)
    assert outcome.is_fast and np.array_equal(outcome.result, b[:M].astype(np.float16))
