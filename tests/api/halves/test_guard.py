"""The default promise on halves: what passes keeps the bound, what would not is repaired, and little else is."""

import numpy as np
import pytest
from api.guarded import everywhere
from api.halves.running import COMPLEX, WIDE, each_engine, each_real_engine, exact, normal, run, worst_error

from subcuber.encodings.halves.model import HalvesMachine
from subcuber.kernels.catalog import find_kernel

pytestmark = everywhere
M, N, K = 200, 264, 512
USUAL = 24  # in u: well under the bound of 58 that halves alone may reach


def pair(kernel, k=K):
    return normal(kernel, M, k), normal(kernel, k, N, seed=1)


def opposed(a, b, factor=2.0**40):
    """Large elements meet only small ones."""
    a, b = a.copy(), b.copy()
    a[..., ::8] *= factor
    b[..., ::8, :] /= factor
    return a, b


def spread(x, axis, decades):
    return x * np.expand_dims(np.logspace(0, decades, x.shape[axis], dtype=np.float32), 1 - axis)


ORDINARY = {
    "normal": lambda a, b: (a, b),
    "positive": lambda a, b: (abs(a), abs(b)),
    "rectified": lambda a, b: (np.maximum(a, 0), b),
    "sparse": lambda a, b: (a * (abs(a) > 1.6), b * (abs(b) > 1.6)),
    "unlike rows and columns": lambda a, b: (spread(a, 0, 12), spread(b, 1, -12)),
    "decaying along k": lambda a, b: (spread(a, 1, -8), b),
    "a large mean": lambda a, b: (a + 100, b - b.mean(axis=0)),
    "norms out of range": lambda a, b: (a * 2.0**80, b * 2.0**-80),
    "the other way": lambda a, b: (a * 2.0**-80, b * 2.0**80),
    "a zero line in small data": lambda a, b: (a * 1e-10 * (np.arange(M) > 0)[:, None], b),
    "just under 2": lambda a, b: (a * 0 + np.nextafter(np.float32(2), 0), b * 0 - np.nextafter(np.float32(2), 0)),
}


@each_real_engine
@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_data_needs_next_to_no_repair(backend, kernel, kind):
    a, b = (x.astype(np.float32) for x in ORDINARY[kind](*pair(kernel)))
    result, share, _ = run(backend, a, b, kernel=kernel)
    assert share < 2e-3 and worst_error(result, a, b) < USUAL


HOSTILE = {
    "opposed": opposed,
    "subnormal": lambda a, b: (a * 2.0**-135, b * 2.0**100),
    "subnormal on the right": lambda a, b: (a * 2.0**100, b * 2.0**-135),
    "near the largest float": lambda a, b: (a * 2.0**-30, b * 2.0**125),
    "nearly the identity": lambda a, b: (1e-9 * a + np.eye(M, K), 1e-9 * b + np.eye(K, N)),
}


@each_engine
@pytest.mark.parametrize("kind", HOSTILE)
def test_hostile_data_keeps_the_bound(backend, kernel, kind):
    first, second = pair(kernel)
    a, b = (x.astype(first.dtype) for x in HOSTILE[kind](first, second))
    assert worst_error(run(backend, a, b, kernel=kernel).result, a, b) < 64


def test_the_check_is_what_keeps_the_bound(backend, monkeypatch):
    a, b = opposed(*pair(WIDE))
    assert run(backend, a, b, kernel=WIDE).share > 0.99
    if not backend.on_gpu:
        monkeypatch.setattr(HalvesMachine, "_needed", lambda *_: 0)
        assert worst_error(run(backend, a, b, kernel=WIDE).result, a, b) > 1000 * K


@each_real_engine
@pytest.mark.parametrize("side", ["a", "b"])
@pytest.mark.parametrize(("margin", "fails"), [(0.9, True), (2.2, False)])
def test_the_threshold(backend, kernel, side, margin, fails):
    """Each line loses 62 elements of 2^-40 whole. A presplit partner counts as up to twice as large as it is."""
    a, b = np.zeros((128, K), np.float32), np.full((K, 128), 1.999, np.float32)
    a[:, :2], a[:, 2:64] = (1, -1), 2.0**-40
    a[:, 64] = margin * 62 * 2.0**-40 / (64 * 2.0**-24)
    a, b = (a, b) if side == "a" else (b.T.copy(), a.T.copy())
    assert run(backend, a, b, kernel=kernel).share == fails


@each_real_engine
def test_a_k_that_is_too_short_for_the_bound_is_classical(backend, kernel):
    shortest = find_kernel(kernel).engine.shortest_k
    for k in (4, shortest - 4, shortest):
        a, b = pair(kernel, k)
        result, share, _ = run(backend, a, b, kernel=kernel)
        assert round(share) == (k < shortest) and worst_error(result, a, b) <= min(k, USUAL)


@each_engine
def test_selections_copy_exactly(backend, kernel):
    a, b = pair(kernel)
    picks = np.random.default_rng(0).integers(K, size=N)
    one_hot = np.eye(K, dtype=a.dtype)[picks]
    assert np.array_equal(run(backend, a, one_hot.T.copy(), kernel=kernel).result, a[:, picks])
    assert np.array_equal(run(backend, one_hot[:M], b, kernel=kernel).result, b[picks[:M]])


@each_real_engine
def test_one_selecting_line_among_ordinary_ones(backend, kernel):
    a, b = pair(kernel)
    a[77], b[:, 130] = np.eye(K)[5], -np.eye(K)[500]
    result, share, _ = run(backend, a, b, kernel=kernel)
    assert np.array_equal(result[77], b[5]) and np.array_equal(result[:, 130], -a[:, 500]) and 0 < share < 0.04


@each_real_engine
@pytest.mark.parametrize(("left", "right"), [(2049, 2049), (4095, 2047), (2**22 + 1, 1), (1, 2**22 + 1), (2**40, 0)])
def test_whole_numbers_are_exact(backend, kernel, left, right):
    a, b = (np.rint(x / 2) for x in pair(kernel, 128))
    a[:, 9], b[9] = left, right
    assert (abs(a) @ abs(b)).max() < 2**23
    assert np.array_equal(run(backend, a, b, kernel=kernel).result, exact(a, b))


@each_real_engine
def test_whole_numbers_whose_high_halves_cancel(backend, kernel):
    a, b = np.zeros((2, 128, 128), np.float32)
    a[:, :2], b[:2] = (2049, 2), np.array([[2049], [-2099200]])
    assert np.array_equal(run(backend, a, b, kernel=kernel).result, np.ones((128, 128)))


@each_real_engine
def test_small_whole_numbers_need_no_repair(backend, kernel):
    a, b = (np.rint(20 * x) for x in pair(kernel))
    result, share, _ = run(backend, a, b, kernel=kernel)
    assert share == 0 and np.array_equal(result, exact(a, b))


@each_real_engine
def test_exact_zeros_stay_exact_and_fast(backend, kernel):
    a, b = np.tril(normal(kernel, K, K)), np.tril(normal(kernel, K, K, seed=1))
    a[4:, 3], b[-3, :-4] = 3e-5, 3e-5  # every line loses a little
    result, share, _ = run(backend, a, b, kernel=kernel)
    assert not np.triu(result, 1).any() and worst_error(result, a, b) < 64 and share < 0.06


@each_real_engine
def test_a_zero_that_is_all_lost_digits_is_repaired(backend, kernel):
    a, b = np.zeros((2, 128, 512), np.float32)
    a[:, :3], b[:, 2:4] = (1.5, 1.25, 1e-20), (1.5, 1.25)
    for left, right in ((a, b.T.copy()), (b, a.T.copy())):
        assert (run(backend, left, right, kernel=kernel).result == np.float32(1e-20) * np.float32(1.5)).all()


@each_real_engine
def test_nans_and_infinities_are_where_a_classical_product_has_them(backend, kernel):
    a, b = pair(kernel)
    b = abs(b)
    a[3, 7], a[-1], a[140, 300], b[9, 200], b[7, 5] = np.inf, np.nan, -np.inf, np.nan, 0
    a[60, 0] = np.uint32(0x7F800001).view(np.float32)  # only a low bit tells it from an infinity
    a[20], b[:, 20] = 2.0**70, 2.0**70
    result, share, _ = run(backend, a, b, kernel=kernel)
    with np.errstate(all="ignore"):
        expected = exact(a, b).astype(np.float32)
    assert np.isposinf(result[3, 6]) and share < 0.1
    np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-3)


@each_engine
@pytest.mark.parametrize("spoilt", [slice(0, 1), slice(70, 110), slice(None)], ids=["few", "some", "all"])
def test_beta_applies_once_under_repairs(backend, kernel, spoilt):
    (a, b), c = pair(kernel), normal(kernel, M, N, seed=2)
    a[spoilt, 0], b[0] = 2.0**40, 0
    result, share, _ = run(backend, a, b, c.copy(), alpha=0.5, beta=3, kernel=kernel)
    assert share > 0
    np.testing.assert_allclose(result, 0.5 * exact(a, b) + 3 * c, atol=2e-4)


@each_real_engine
def test_a_few_elements_are_repaired_alone(backend, kernel):
    a, b = pair(kernel)
    a[150, 0], b[0], b[0, 201] = 2.0**40, 1, 0
    result, share, _ = run(backend, a, b, kernel=kernel)
    assert round(share * M * N) == 8 and worst_error(result, a, b) < USUAL


@each_real_engine
def test_one_bad_entry_of_a_batch_leaves_the_others_their_bits(backend, kernel):
    a, b = normal(kernel, 3, M, K), normal(kernel, 3, K, N)
    clean = run(backend, a, b, kernel=kernel).result
    a[0, 5], a[0, 9, 1] = np.nan, 2.0**60
    assert np.array_equal(run(backend, a, b, kernel=kernel).result[1:], clean[1:])


@pytest.mark.parametrize("kernel", COMPLEX)
@pytest.mark.parametrize("step", [1e-20, 1e-3])
def test_each_part_of_a_complex_step_keeps_its_digits(backend, kernel, step):
    a, b = pair(kernel)
    stepped, real = (a.real + step * 1j * a.imag).astype(a.dtype), b.real.astype(b.dtype)
    for left, right in ((stepped, real), (1j * real.T.copy(), stepped.T.copy())):
        assert worst_error(run(backend, left, right, kernel=kernel).result, left, right) < 64


@pytest.mark.parametrize("kernel", COMPLEX)
@pytest.mark.parametrize("units", [(1, 1), (1, 1j), (1j, 1j)], ids=str)
def test_real_data_stored_as_complex_needs_no_repair(backend, kernel, units):
    a, b = (x.real.copy() for x in pair(kernel))
    a[:, 1] = b[1] = 1e-12  # every line has a tiny element
    a, b = ((unit * x).astype(np.complex64) for unit, x in zip(units, (a, b), strict=True))
    result, share, _ = run(backend, a, b, kernel=kernel)
    assert share < 1e-3 and worst_error(result, a, b) < USUAL


@each_engine
@pytest.mark.parametrize("seed", range(4))
def test_mixtures_of_spikes_scales_and_zeros(backend, kernel, seed):
    random = np.random.default_rng(seed)

    def mixed(x):
        exponents = sum(
            random.integers(-span, span + 1, shape) * (random.random(shape) < random.choice([0, 0.02, 1]))
            for span, shape in ((20, (len(x), 1)), (12, (1, x.shape[1])), (16, x.shape))
        )
        return (x * 2.0**exponents * (random.random(x.shape) < random.choice([0.02, 0.5, 1]))).astype(x.dtype)

    a, b = map(mixed, pair(kernel))
    assert worst_error(run(backend, a, b, kernel=kernel).result, a, b) < 128


@each_engine
def test_hopper_gives_up_a_tile_whose_start_fails_and_no_other(backend, kernel):
    a, b = pair(kernel, 2048)
    sparse = a * (np.random.default_rng(0).random(a.shape) < 0.01)
    assert run(backend, sparse, b, kernel=kernel).share < 0.01
    a[:, :128:8] *= 2.0**-40
    b[:128] *= np.where(np.arange(128) % 8, 2.0**-40, 1)[:, None].astype(np.float32)
    result, share, _ = run(backend, a, b, kernel=kernel)
    assert share > 0.6 if backend.on_gpu and kernel.startswith("hopper") else share < 0.01
    assert worst_error(result, a, b) < USUAL
