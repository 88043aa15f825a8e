"""Diagonals, spikes and unlike scales along k stay on residues, and each element keeps its bound."""

from fractions import Fraction

import numpy as np
import pytest
from api.guarded import errors_in_roundoffs, everywhere, normal, residue_kernel, run, spiked
from api.test_properties import SEEDED
from hypothesis import given, settings
from hypothesis import strategies as st

import subcuber
from subcuber.spec.dtypes import C64, C128, F32, F64

pytestmark = everywhere
each_dtype = pytest.mark.parametrize("dtype", [F32, F64, C64, C128], ids=str)
M, N, K = 72, 136, 2048
USUAL_ERROR = 8  # in roundoffs


def multiplied(backend, dtype, a, b, out=None, kind="plain_128x256", **options):
    a, b = (x.astype(dtype.numpy, copy=False) if type(x) is np.ndarray else x for x in (a, b))
    return run(backend, a, b, out, kernel=residue_kernel(dtype, kind), **options)


def along_k(a, b, scales):
    return a * scales, b / scales[:, None]


def squared_distances(p, q):
    p, q = p.copy(), q.copy()
    p[:, 0], q[1] = (abs(p) ** 2).sum(axis=1), (abs(q) ** 2).sum(axis=0)
    p[:, 1] = q[0] = 1
    return p, q


STRUCTURED = {
    "near the identity": lambda a, b: (np.eye(M, K) + 1e-9 * a, np.eye(K, N) + 1e-3 * b),
    "tridiagonal": lambda a, b: (np.triu(np.tril(a, 1), -1), b),
    "a band of stride 32": lambda a, b: (a, b * sum(np.eye(K, N, -32 * i) for i in range(4))),
    "spikes": lambda a, b: (spiked(a, 2), spiked(b.T, 3).T.copy()),
    "squared distances": squared_distances,
    "outlier channels": lambda a, b: along_k(a, b, np.where(np.arange(K) % 128, 1e3, 1)),
    "opposite halves": lambda a, b: along_k(a, b, np.where(np.arange(K) % 2, 1e-6, 1e6)),
    "scales along k": lambda a, b: along_k(a, b, 2 ** np.random.default_rng(0).uniform(-20, 20, K)),
    "those and spikes": lambda a, b: along_k(spiked(a, 1), b, 2 ** np.random.default_rng(0).uniform(-5, 5, K)),
}


@each_dtype
@pytest.mark.parametrize("kind", STRUCTURED)
def test_structured_data_needs_no_repair(backend, dtype, kind):
    a, b = STRUCTURED[kind](normal(dtype, M, K), normal(dtype, K, N))
    outcome = multiplied(backend, dtype, a, b)
    assert outcome.is_fast and errors_in_roundoffs(outcome.result, a, b).max() < USUAL_ERROR


@pytest.mark.parametrize("kind", ["spikes", "scales along k"])
@pytest.mark.parametrize("schedule", ["plain_128x256", "sw_kernel_presum_128x256"])
def test_transposed_and_ragged_operands_under_alpha_and_beta(backend, kind, schedule):
    a, b = STRUCTURED[kind](normal(F64, M, K), normal(F64, K, N))
    a, b, c = a[:-1, :-3], b[:-3, :-1], normal(F64, M - 1, N - 1)
    left, right = (backend.put(x.T.copy()).T for x in (a, b))
    outcome = multiplied(backend, F64, left, right, c.copy(), schedule, alpha=-2, beta=3)
    assert outcome.is_fast and (abs(outcome.result - (3 * c - 2 * a @ b)) < 1e-14 * (abs(a) @ abs(b))).all()


def test_a_batch_with_a_shared_operand_and_a_row_to_repair(backend):
    b = normal(F64, K, N)
    a, b = along_k(spiked(normal(F64, 3, M, K), 1), b, 2 ** np.random.default_rng(0).uniform(-5, 5, K))
    a[1, 5, 9] = np.nan
    outcome = multiplied(backend, F64, a, b)
    assert (outcome.rows, outcome.cols) == ([5], []) and np.isnan(outcome.result[1, 5]).all()
    assert errors_in_roundoffs(np.delete(outcome.result, 5, 1), np.delete(a, 5, 1), b).max() < USUAL_ERROR


def test_a_pack_keeps_its_outliers(backend):
    a, b = STRUCTURED["spikes"](normal(F64, M, K), normal(F64, K, N))
    outcome = run(backend, a, subcuber.pack(backend.put(b), kernel=residue_kernel(F64, "plain_128x256")))
    assert outcome.is_fast and errors_in_roundoffs(outcome.result, a, b).max() < USUAL_ERROR


@pytest.mark.parametrize("dtype", [F64, C128], ids=str)
def test_a_gram_matrix_with_outliers_is_symmetric(backend, dtype):
    a = spiked(normal(dtype, N, K), 2).astype(dtype.numpy)
    x = backend.put(a)
    is_hermitian = dtype.is_complex and backend.on_gpu  # NumPy's conjugate is a copy
    outcome = multiplied(backend, dtype, x, x.mH if is_hermitian else x.T)
    assert outcome.launcher.plan.kernel.variant.gram and outcome.is_fast
    assert np.array_equal(outcome.result, outcome.result.T.conj() if is_hermitian else outcome.result.T)
    assert errors_in_roundoffs(outcome.result, a, a.T.conj() if is_hermitian else a.T).max() < USUAL_ERROR


@each_dtype
def test_selections_copy_exactly_with_no_repair(backend, dtype):
    picks = np.random.default_rng(0).integers(K, size=N)
    one_hot, values = np.eye(K)[picks], spiked(normal(dtype, M, K), 1).astype(dtype.numpy)
    for a, b, expected in ((values, one_hot.T.copy(), values[:, picks]), (one_hot, values.T.copy(), values.T[picks])):
        outcome = multiplied(backend, dtype, a, b)
        assert outcome.is_fast and np.array_equal(outcome.result, expected)


@pytest.mark.parametrize("largest", [2**4, 2**10, 2**15])
def test_whole_numbers_with_unlike_scales_along_k_are_exact(backend, largest):
    """Evening them out divides the large ones, whose last bits must not be lost."""
    draw, is_large = np.random.default_rng(0), np.arange(K) % 32 == 5
    a = draw.integers(-largest, largest, (M, K)) * is_large + draw.integers(-1, 2, (M, K))
    b = draw.integers(-3, 4, (K, N))
    assert (abs(a) @ abs(b)).max() < 2**23
    assert np.array_equal(multiplied(backend, F32, a, b).result, a @ b)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "side"), [(F32, 200), (F64, 200), (C64, 136), (C128, 136)], ids=str)
@pytest.mark.parametrize("marked", [slice(3, 4), slice(None)], ids=["one line", "all"])
def test_a_long_k_is_repaired_in_parts_with_equal_bits(backend, dtype, side, marked):
    a, b, c = normal(dtype, side, 20001), normal(dtype, 20001, side), normal(dtype, side, side)
    a[marked, 40:50], b[40:50] = 2.0**70, 0
    first, second = (multiplied(backend, dtype, a, b, c.copy(), beta=2) for _ in range(2))
    assert first.falls_back == (marked == slice(None)) and not first.is_fast
    assert np.array_equal(first.result, second.result)
    assert np.linalg.norm(first.result - 2 * c - a.astype(complex) @ b) < 100 * dtype.roundoff * np.linalg.norm(
        first.result
    )


@pytest.mark.parametrize("rows", [200, 1400], ids=["few tiles", "a whole wave"])
def test_either_the_repair_or_the_fallback_takes_all_of_c(backend, rows):
    """On Hopper the repair takes the fallback's place where tiles are few. Were both to run, beta would apply twice."""
    a, b, c = normal(F64, rows, 2048), normal(F64, 2048, 1536), normal(F64, rows, 1536)
    a[:, 40:50], b[40:50] = 2.0**70, 0
    outcome = multiplied(backend, F64, a, b, c.copy(), beta=3)
    assert outcome.falls_back
    np.testing.assert_allclose(outcome.result, a @ b + 3 * c, atol=1e-11)


@st.composite
def mixtures(draw, dtype, lines, k):
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    x = normal(dtype, lines, k, seed=random.integers(2**16))
    exponents = draw(st.sampled_from([0, 0, 3, 15])) * random.uniform(-1, 1, k) + random.uniform(-10, 10, (lines, 1))
    exponents += draw(st.sampled_from([0, 8, 20])) * (random.random(x.shape) < draw(st.integers(1, 4)) / k)
    offsets = abs(np.arange(k) - np.arange(lines)[:, None])
    x = x * np.where(offsets > draw(st.integers(0, 2)), draw(st.sampled_from([1, 1, 1e-4, 0])), 1)
    x = x * 2**exponents * (random.random(x.shape) < draw(st.sampled_from([1, 1, 0.3])))
    x[random.integers(lines), random.integers(k)] = draw(st.sampled_from([0, 0, 0, 1, np.inf, np.nan]))
    return x.astype(dtype.numpy)


def exact(values):
    """As whole multiples of 2^-200."""
    return np.vectorize(int, otypes=[object])(np.ldexp(values.astype(float), 200))


@each_dtype
@settings(SEEDED, max_examples=12)
@given(data=st.data())
def test_mixtures_keep_each_parts_bound(backend, dtype, data):
    k = data.draw(st.sampled_from([24, 520, 1536]))
    a, b = data.draw(mixtures(dtype, 24, k)), data.draw(mixtures(dtype, 24, k)).T.copy()
    result = multiplied(backend, dtype, a, b).result
    rows, cols = np.isfinite(a).all(axis=1), np.isfinite(b).all(axis=0)
    assert np.array_equal(np.isfinite(result), np.outer(rows, cols))

    a, b, result = a[rows][::3], b[:, cols][:, ::3], result[rows][::3, cols][:, ::3]
    parts = [(result.real, a.real, b.real)]
    if dtype.is_complex:
        both = np.hstack([a.real, a.imag])
        parts = [(result.real, both, np.vstack([b.real, -b.imag])), (result.imag, both, np.vstack([b.imag, b.real]))]
    for own, left, right in (map(exact, each) for each in parts):
        assert (abs(own * 2**200 - left @ right) <= k * Fraction(dtype.roundoff) * (abs(left) @ abs(right))).all()
