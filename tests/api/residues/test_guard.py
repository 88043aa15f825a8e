"""accuracy="element" against data chosen to break it. The reference is a classical product in longdouble."""

import numpy as np
import pytest
from api.guarded import (
    assert_keeps_the_element_bound,
    both_dtypes,
    errors_in_roundoffs,
    everywhere,
    normal,
    run,
)
from api.support import BACKENDS

from subcuber.spec.dtypes import F32

pytestmark = [everywhere, both_dtypes]
M, N, K = 40, 48, 4096
USUAL_ERROR = 8  # in roundoffs; a classical product's is from 4 to 60 on such data


def pair(dtype, m=M, n=N, k=K):
    return normal(dtype, m, k), normal(dtype, k, n)


def draws(*shape):
    return np.random.default_rng(shape).random(shape)


ORDINARY = {
    "normal": lambda a, b: (a, b),
    "uniform": lambda a, b: (draws(*a.shape), draws(*b.shape)),
    "relu by normal": lambda a, b: (np.maximum(a, 0), b),
    "relu by relu": lambda a, b: (np.maximum(a, 0), np.maximum(b, 0)),
    "mostly zeros": lambda a, b: (a * (draws(*a.shape) < 0.1), b),
    "lines of unlike size": lambda a, b: (a * 10 ** (20 * draws(M, 1) - 10), b * 10 ** (20 * draws(1, N) - 10)),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_data_needs_no_repair(backend, dtype, kind):
    a, b = (x.astype(dtype.numpy) for x in ORDINARY[kind](*pair(dtype)))
    outcome = run(backend, a, b)
    assert outcome.is_fast and errors_in_roundoffs(outcome.result, a, b).max() < USUAL_ERROR


def small_where_the_partner_is_large(a, b):
    sizes = np.where(np.arange(K) % 2, 1e-12, 1)
    return a * sizes, b * (1e-12 / sizes)[:, None]


def opposite_in_half_of_the_lines(a, b):
    """No scales along k suit both halves."""
    (a, b), (c, d) = small_where_the_partner_is_large(a, b), small_where_the_partner_is_large(b.T, a.T)
    return np.vstack([a[: M // 2], d.T[M // 2 :]]), np.hstack([b[:, : N // 2], c.T[:, N // 2 :]])


def large_only_within_the_sample(a, b):
    """Half of the lines meet in ten sampled elements, and the rest of those rows is lost when it is rounded."""
    a, b = a.copy(), b.copy()
    a[::2] *= 1e-19
    a[::2, :10], b[:10, ::2] = 1, 1e-18
    return a, b


HOSTILE = {
    "wide ranges": lambda a, b: (a * np.exp(4 * a[::-1]), b * np.exp(4 * b[:, ::-1])),
    "exp(2 normal)": lambda a, b: (a * np.exp(2 * a[::-1]), b * np.exp(2 * b[:, ::-1])),
    "near a wide band": lambda a, b: (
        np.tri(M, K, 9) - np.tri(M, K, -1) + 1e-6 * a,
        np.tri(K, N, 9) - np.tri(K, N, -1) + 1e-6 * b,
    ),
    "opposite sizes": opposite_in_half_of_the_lines,
    "ten large elements": large_only_within_the_sample,
    "subnormal": lambda a, b: (a * (1000 * np.finfo(a.dtype).smallest_subnormal), b * 2.0**60),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_hostile_data_is_computed_classically(backend, dtype, kind):
    a, b = (x.astype(dtype.numpy) for x in HOSTILE[kind](*pair(dtype)))
    outcome = run(backend, a, b)
    assert outcome.falls_back
    assert_keeps_the_element_bound(outcome.result, a, b)


def test_the_guard_is_what_keeps_the_bound(backend, dtype):
    a, b = (x.astype(dtype.numpy) for x in small_where_the_partner_is_large(*pair(dtype)))
    outcome = run(backend, a, b, accuracy="row")
    assert outcome.is_fast and errors_in_roundoffs(outcome.result, a, b).max() > K
    norms = np.linalg.norm(a.astype(float), axis=1)[:, None] * np.linalg.norm(b.astype(float), axis=0)
    assert (np.abs(outcome.result - a.astype(np.longdouble) @ b) < 8 * dtype.roundoff * norms).all()


@pytest.mark.parametrize("k", [1, 3, 4, 8, 40, 200])
def test_a_short_k_keeps_its_tighter_bound(backend, dtype, k):
    a, b = pair(dtype, k=k)
    a, b = a * np.exp(a[::-1]), b * np.exp(b[:, ::-1])
    assert_keeps_the_element_bound(run(backend, a, b).result, a, b)


def test_rounding_errors_that_all_point_one_way(backend, dtype):
    """Every small element of A rounds to zero and meets a large one of B, at overlaps around the guard's threshold."""
    a, b = np.zeros((M, K), dtype.numpy), np.ones((K, N), dtype.numpy)
    a[...] = dtype.roundoff / 20
    for row in range(M):
        a[row, : 1 + row] = 1 / np.sqrt(1 + row)
    b[:M] = np.geomspace(1, 1e-4, N)
    assert_keeps_the_element_bound(run(backend, a, b).result, a, b)


def test_a_hostile_line_marks_itself_alone(backend, dtype):
    a, b = pair(dtype)
    a[7], b[:, 30] = a[7] * 1e-9, b[:, 30] * 1e-9
    a[7, 100:110], b[3000:3010, 30] = 1, 1  # too many to be outliers
    outcome = run(backend, a, b)
    assert (outcome.rows, outcome.cols, outcome.falls_back) == ([7], [30], False)
    assert_keeps_the_element_bound(outcome.result, a, b)
    assert np.delete(np.delete(errors_in_roundoffs(outcome.result, a, b), 7, 0), 30, 1).max() < USUAL_ERROR


def test_a_repaired_row_has_the_same_bits_alone_and_among_many(backend, dtype):
    a, b = pair(dtype, m=400)
    results = []
    for count in (1, 16, 17, 40):
        a[:count, 100:110] = 1e9
        outcome = run(backend, a, b)
        assert (outcome.rows, outcome.cols) == (list(range(count)), [])
        results.append(outcome.result[0])
    assert all(np.array_equal(each, results[0]) for each in results)
    assert_keeps_the_element_bound(outcome.result[:48], a[:48], b)


def test_scattered_uneven_rows_are_each_judged_on_their_own(backend, dtype):
    a, b = normal(dtype, 2, 300, K), normal(dtype, K, 130)
    a[:, 10::7] *= draws(42, K) < 0.1  # in doubt, but cleared
    a[0, 3::41, 40:50], a[1, 5::97, 60:70] = 1e9, 1e9
    hostile = sorted({*np.flatnonzero(a.max(axis=(0, 2)) == 1e9).tolist()})
    outcome = run(backend, a, b)
    assert (outcome.rows, outcome.cols, outcome.falls_back) == (hostile, [], False) and len(hostile) > 8
    assert_keeps_the_element_bound(outcome.result[:, :48], a[:, :48], b)


def test_a_hostile_column_is_blamed_even_where_the_rows_are_as_uneven(backend, dtype):
    a, b = pair(dtype)
    a[:, ::2] = 0
    b[1::2, 5] *= 1e-12
    outcome = run(backend, a, b)
    assert (outcome.rows, outcome.cols) == ([], [5])
    assert_keeps_the_element_bound(outcome.result, a, b)


def test_triangular_data_marks_only_its_shortest_rows(backend, dtype):
    a, b = pair(dtype, m=1024, n=128, k=1024)
    a = np.tril(a)
    outcome = run(backend, a, b)
    assert outcome.rows and max(outcome.rows) < 256 and len(outcome.cols) < 4 and not outcome.falls_back
    assert_keeps_the_element_bound(outcome.result, a, b)
    if backend.on_gpu:
        assert len(set(outcome.rows) ^ set(run(BACKENDS["numpy"](), a, b).rows)) <= 1


def test_whole_numbers_stay_exact_where_large_terms_cancel(backend, dtype):
    a, b = (np.round(16 * x) for x in pair(dtype, m=200, n=200, k=1024))
    a[:, 512:], b[512:] = -a[:, :512], b[:512]
    a[:, 0], b[0], a[:, 512] = 1, 2.0 ** (np.arange(200) % 3), 0
    outcome = run(backend, a, b)
    assert outcome.is_fast and np.array_equal(outcome.result, np.broadcast_to(b[0], (200, 200)))


def test_exact_zeros_stay_exact(backend, dtype):
    a, b = pair(dtype)
    a[3], b[:, 9] = 0, 0
    a[11, 1::2], b[1::2] = -a[11, ::2], b[::2]
    outcome = run(backend, a, b)
    assert outcome.is_fast and not outcome.result[[3, 11]].any() and not outcome.result[:, 9].any()


def test_nans_and_infinities_are_where_a_classical_product_has_them(backend, dtype):
    a, b = pair(dtype)
    b = np.abs(b)
    a[1, 5], a[2, 6], a[-1], b[9, 4], a[20] = np.inf, -np.inf, np.nan, np.inf, 0
    outcome = run(backend, a, b, np.full((M, N), np.nan, dtype.numpy))
    assert (outcome.rows, outcome.cols) == ([1, 2, M - 1], [4])
    with np.errstate(invalid="ignore"):
        expected = a.astype(np.longdouble) @ b
    special = ~np.isfinite(expected)
    assert np.array_equal(~np.isfinite(outcome.result), special)
    assert np.array_equal(outcome.result[special], expected[special], equal_nan=True)


@pytest.mark.parametrize("spoilt_rows", [1, 130, 600], ids=["one", "two tiles", "falls back"])
def test_beta_applies_once_under_repairs(backend, dtype, spoilt_rows):
    random = np.random.default_rng(0)
    a, b, c = (random.integers(1, 9, shape).astype(dtype.numpy) for shape in ((1200, 520), (520, 200), (1200, 200)))
    elsewhere = np.arange(520) // 2 != 20  # leaves two elements, which the sample misses
    a[: 2 * spoilt_rows : 2, elsewhere], b[elsewhere, 17], a[-1, 3] = 0, 0, np.nan
    outcome = run(backend, a, b, c.copy(), alpha=2, beta=-3)
    assert outcome.falls_back == (spoilt_rows == 600) and (outcome.falls_back or 17 in outcome.cols)
    assert outcome.falls_back or len(outcome.rows) == spoilt_rows + 1
    assert np.array_equal(outcome.result, 2 * (a @ b) - 3 * c, equal_nan=True)


def test_one_bad_entry_of_a_batch_leaves_the_others_their_bits(backend, dtype):
    a, b = normal(dtype, 12, 40, 1024), normal(dtype, 1024, 24)
    clean = run(backend, a, b)
    a[0] = np.nan
    outcome = run(backend, a, b)
    assert clean.is_fast and not outcome.falls_back and np.isnan(outcome.result[0]).all()
    assert np.array_equal(outcome.result[1:], clean.result[1:])


def test_norms_out_of_range(backend, dtype):
    a, b = pair(dtype)
    for power in (80, 90) if dtype is F32 else (600, 900):
        left, right = np.ldexp(a, power), np.ldexp(b, -power)
        outcome = run(backend, left, right)
        assert outcome.is_fast and errors_in_roundoffs(outcome.result, left, right).max() < USUAL_ERROR


def test_results_that_underflow_or_overflow(backend, dtype):
    a, b = pair(dtype)
    half = np.finfo(dtype.numpy).maxexp // 2
    tiny = run(backend, np.ldexp(a, -half - 6), np.ldexp(b, -half - 6))
    assert tiny.is_fast and tiny.result.any()
    assert_keeps_the_element_bound(tiny.result, np.ldexp(a, -half - 6), np.ldexp(b, -half - 6))
    huge = run(backend, np.ldexp(np.abs(a), half), -np.ldexp(np.abs(b), half))
    assert huge.is_fast and (huge.result == -np.inf).all()


@pytest.mark.parametrize("k", [4096, 4000, 2896])
def test_the_edge_of_the_range(backend, dtype, k):
    a = np.full((16, k), np.nextafter(dtype.numpy.type(2), 0))
    a *= np.linspace(1, 0.5, 16, dtype=dtype.numpy)[:, None]
    outcome = run(backend, a, -a.T.copy())
    assert outcome.is_fast and errors_in_roundoffs(outcome.result, a, -a.T).max() < 100
