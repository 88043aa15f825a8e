"""The guard at its threshold, and on the products that a classical kernel gets exactly right."""

import math

import numpy as np
import pytest
from api.guarded import assert_keeps_the_element_bound, both_dtypes, everywhere, normal, residue_kernel, run

from subcuber.encodings.residues.moduli import moduli_for
from subcuber.spec.dtypes import C64, C128, F32, F64

pytestmark = everywhere


def multiplied(backend, dtype, a, b):
    return run(backend, a.astype(dtype.numpy), b.astype(dtype.numpy), kernel=residue_kernel(dtype, "plain_128x256"))


@pytest.mark.parametrize("size", [1.0, 1.2, 1.45, 1.7])
def test_elements_that_rounding_drops_add_up_to_no_more_than_the_bound(backend, size):
    """Each row is one large element, and many that all lose nearly half of a step."""
    for share in (0.1, 0.16, 0.22, 0.3):
        a, b = np.full((8, 16), share * F64.roundoff * size), np.ones((16, 8))
        a[:, 0], b[0] = size, 0.11
        assert_keeps_the_element_bound(multiplied(backend, F64, a, b).result, a, b)


@pytest.mark.parametrize(
    ("dtype", "k"), [(F32, 32), (F64, 32), (C64, 32), (C128, 32), (F32, 1024), (F64, 1024)], ids=str
)
@pytest.mark.parametrize("factor", [0.9, 1.25])
def test_a_pair_passes_just_above_the_manuals_cosine_and_fails_just_below(backend, dtype, k, factor):
    """The first row meets each column only in the first element of k, which is sampled."""
    room = moduli_for(dtype).largest_norm * dtype.roundoff * (k - 4)
    cosine = factor * max(2.01 * math.sqrt(dtype.parts * k) / room, 1 / 256)
    a, b = np.ones((8, k)), np.ones((k, 8))
    a[0, k // 2 :] = b[: k // 2] = 0
    a[0, 0] = b[0] = math.sqrt(cosine / (1 - cosine) * k / 2)
    outcome = multiplied(backend, dtype, a, b)
    assert (outcome.rows, outcome.cols) == ([0] if factor < 1 else [], [])


@both_dtypes
@pytest.mark.parametrize("side", ["a", "b"])
def test_a_selection_copies_exactly_even_where_the_sample_sees_it(backend, dtype, side):
    values = (1 + np.random.default_rng(0).random((1024, 40))).astype(dtype.numpy)
    selecting = normal(dtype, 40, 1024)
    selecting[:4] = np.eye(4, 1024)
    outcome = multiplied(backend, dtype, *((selecting, values) if side == "a" else (values.T, selecting.T)))
    assert not outcome.falls_back and np.array_equal(
        (outcome.result if side == "a" else outcome.result.T)[:4], values[:4]
    )


@both_dtypes
def test_small_sums_of_large_whole_numbers_are_exact(backend, dtype):
    """Six terms stay under 2^23 in f32, and 2^52 in f64, though the rows are too large to be encoded whole."""
    eighth, draw = 1 / dtype.roundoff / 16, np.random.default_rng(0)
    a, b = np.ones((40, 16384), dtype.numpy), np.zeros((16384, 8), dtype.numpy)
    a[:4], b[:6] = draw.integers(1.3 * eighth, 1.33 * eighth, (4, 16384)) | 1, 1
    outcome = multiplied(backend, dtype, a, b)
    assert not outcome.falls_back and np.array_equal(outcome.result[:4], a[:4].astype(np.int64) @ b.astype(np.int64))
