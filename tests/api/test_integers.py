"""Integer products, which wrap around or are taken modulo a number. The reference is in Python's own integers."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from api.guarded import everywhere, residue_kernel
from api.support import fast_matmul, generated_kernels, on_backends

import subcuber
from subcuber.spec.dtypes import I32, I64

both_dtypes = pytest.mark.parametrize("dtype", [I32, I64], ids=str)
M, N, K = 261, 270, 515
PLAIN = {"hopper": "plain_128x256", "ampere": "plain_128x128"}
STRASSEN = subcuber.load_scheme("strassen")
UNSIGNED = subcuber.Scheme(
    *([list(map(abs, row)) for row in x] for x in (STRASSEN.u, STRASSEN.v, STRASSEN.w)), modulus=2
)


def full_range(dtype, *shape):
    limits = np.iinfo(dtype.numpy)
    values = np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype.numpy, endpoint=True)
    values.flat[::7], values.flat[::11] = limits.min, limits.max
    return values


def modulo(a, b, modulus):
    """By halves of 16 bits, whose products fit."""
    a, b = a.astype(np.int64) % modulus, b.astype(np.int64) % modulus
    return ((a >> 16) @ b % modulus * 2**16 + (a & 0xFFFF) @ b) % modulus


def fetched(array):
    return array if isinstance(array, np.ndarray) else array.get() if hasattr(array, "get") else array.cpu().numpy()


def multiplied(backend, *arrays, **options):
    with generated_kernels() as launchers:
        result = fetched(subcuber.matmul(*map(backend.put, arrays), **options))
    (launcher,) = launchers
    assert result.dtype == arrays[0].dtype
    return result, launcher.plan.kernel


@everywhere
@both_dtypes
@pytest.mark.parametrize("level", ["hopper", 1, 2, "ampere"])
def test_products_wrap_around_as_numpys_do(backend, dtype, level):
    a, b = full_range(dtype, 2, M, K), full_range(dtype, K, N)
    options = {"kernel": residue_kernel(dtype, PLAIN[level], level)} if level in PLAIN else {"level": level}
    assert np.array_equal(multiplied(backend, a, b, **options)[0], a @ b)


@everywhere
@both_dtypes
@pytest.mark.parametrize("k", [2**16, 2**16 + 8, 2**18])
def test_the_largest_sums_of_a_long_k(backend, dtype, k):
    limits = np.iinfo(dtype.numpy)
    a = np.array([[limits.min], [limits.max]], dtype.numpy).repeat(k, 1)
    result, kernel = multiplied(backend, a, a.T.copy(), kernel=residue_kernel(dtype, "plain_128x256"))
    assert np.array_equal(result, a @ a.T) and kernel.planes.total == {I32: 10, I64: 19}[dtype] + 2 * (k > 2**16)


THIN = {
    "tiny batch": ((700, 3, 3), (700, 3, 3), "(64x64|4x4)", False),
    "outer": ((300, 2), (2, 131), "64x64", False),
    "vectors": ((300_001,), (300_001,), "4x4", True),
    "matrix by vector": ((37, 5000), (5000,), "4x4", False),
    "long k": ((2, 61, 20_001), (20_001, 35), "64x64", True),
}


@everywhere
@pytest.mark.parametrize("kind", THIN)
@pytest.mark.parametrize(("dtype", "modulus"), [(I32, None), (I64, None), (I32, 2**31 - 1), (I64, 65537)], ids=str)
def test_small_and_thin_products_are_classical(backend, kind, dtype, modulus):
    a_shape, b_shape, tile, is_split = THIN[kind]
    a, b = full_range(dtype, *a_shape), full_range(dtype, *b_shape[::-1]).T
    c = full_range(dtype, *np.shape(a @ b) or [1]).reshape(np.shape(a @ b))
    with generated_kernels() as launchers:
        x, y = backend.put(a), backend.put(b.T)
        y = y.permute(*range(y.ndim)[::-1]) if backend.on_gpu else y.T
        result = fetched(subcuber.matmul(x, y, backend.put(c), alpha=-5, beta=3, modulus=modulus))
    kernel = launchers[0].plan.kernel
    assert re.search(f"{dtype}_plain_{tile}$", kernel.name) and is_split <= (kernel.variant.split_k > 1)
    ring = modulus or 2 ** (8 * dtype.size)
    exact = (
        (a.astype(object) @ b.astype(object)) if a.shape[-1] > 2**16 else modulo(a, b, modulus) if modulus else a @ b
    )
    assert not np.any((result.astype(object) + 5 * np.asarray(exact).astype(object) - 3 * c.astype(object)) % ring)
    assert not modulus or 0 <= result.min() <= result.max() < modulus


@on_backends("numpy", "torch_cuda", "cupy")
@pytest.mark.parametrize(("alpha", "beta"), [(2**53 + 1, 0), (-3, -(2**63)), (2**64 + 5, 7.0), (0, 2**60 + 1)])
def test_alpha_and_beta_are_exact(backend, alpha, beta):
    a, b, c = full_range(I64, 2, 9, K), full_range(I64, K, 8), full_range(I64, 2, 9, 8)
    result = subcuber.matmul(*map(backend.put, (a, b, c)), alpha=alpha, beta=beta, level=0)
    expected = alpha * (a.astype(object) @ b.astype(object)) + int(beta) * c.astype(object)
    assert np.array_equal(fetched(result).view(np.uint64), (expected % 2**64).astype(np.uint64))


@everywhere
@pytest.mark.parametrize(
    ("dtype", "modulus", "planes"),
    [(I32, 2, 1), (I64, 251, 1), (I32, 256, 1), (I32, 257, 5), (I64, 2**31 - 1, 10), (I32, 2**31 - 1, 10)],
    ids=str,
)
def test_a_modulus_takes_negative_entries_and_gives_residues(backend, dtype, modulus, planes):
    a, b, c = full_range(dtype, M, K), full_range(dtype, K, N), full_range(dtype, M, N)
    result, kernel = multiplied(backend, a, b, modulus=modulus, level=1)
    expected = modulo(a, b, modulus)
    assert np.array_equal(result, expected) and kernel.planes.total == planes
    updated, _ = multiplied(backend, a, b, c, alpha=-5, beta=2**70 + 1, modulus=modulus, level=1)
    assert np.array_equal(updated, (-5 * expected.astype(object) + (2**70 + 1) * c.astype(object)) % modulus)


@everywhere
@pytest.mark.parametrize(("k", "alpha"), [(0, 1), (8, 0), (8, 251)])
def test_with_nothing_to_multiply_beta_c_is_still_reduced(backend, k, alpha):
    a, c = np.ones((8, k), np.int64), full_range(I64, 8, 8)
    result, _ = multiplied(backend, a, a.T.copy(), c, alpha=alpha, beta=3, modulus=251)
    assert np.array_equal(result, 3 * c.astype(object) % 251)


@everywhere
def test_a_scheme_that_holds_only_modulo_2(backend):
    a, b = full_range(I32, M, K), full_range(I32, K, N)
    result, kernel = multiplied(backend, a, b, modulus=2, scheme=UNSIGNED, level=2)
    assert kernel.schemes == (UNSIGNED,) * 2 and np.array_equal(result, modulo(a, b, 2))


@everywhere
def test_the_published_rank_47(backend):
    path = Path(os.environ.get("SUBCUBER_SCHEMES", "")) / "exp/444-47-mod2.exp"
    if not path.is_file():
        pytest.skip("needs the published schemes: set SUBCUBER_SCHEMES")
    a, b = full_range(I32, 1000, K), full_range(I32, K, 1016)
    result, kernel = multiplied(backend, a, b, modulus=2, scheme=path, level=1)
    assert kernel.schemes[0].rank == 47 and np.array_equal(result, modulo(a, b, 2))


@everywhere
def test_a_scheme_that_halves_runs_under_an_even_modulus(backend):
    halving = subcuber.Scheme([[1, 1], [1, -1]], [[1, 1], [1, -1]], [["1/2"], ["1/2"]])
    a, b = full_range(I32, 40, K), full_range(I32, K, 24)
    result, kernel = multiplied(backend, a, b, modulus=4, scheme=halving, level=1)
    assert kernel.planes.total > 1 and np.array_equal(result, modulo(a, b, 4))


@everywhere
def test_a_pack_of_integers(backend):
    a, b = full_range(I32, M, K), full_range(I32, K, N)
    packed = subcuber.pack(backend.put(b), level=1)
    assert np.array_equal(fetched(fast_matmul(backend.put(a), packed)), a @ b)
    with pytest.raises(subcuber.SubcuberError, match="modulus=7 rules out"):
        subcuber.matmul(backend.put(a), packed, modulus=7)


@on_backends("torch_cpu")
@pytest.mark.parametrize("options", [{"alpha": 2**53 + 1}, {"modulus": 2, "scheme": UNSIGNED, "level": 1}])
def test_a_traced_call_is_exact_too(backend, options):
    from torch.fx.experimental.proxy_tensor import make_fx

    a, b = backend.put(full_range(I64, 9, 8)), backend.put(full_range(I64, 8, 7))
    traced = make_fx(lambda a, b: subcuber.matmul(a, b, **options))(a, b)
    assert "subcuber.matmul" in traced.code and traced(a, b).equal(subcuber.matmul(a, b, **options))


@pytest.mark.parametrize(
    ("dtype", "options", "complaint"),
    [
        (np.int32, {"alpha": 0.5}, "alpha must be a whole number for int32"),
        (np.float32, {"modulus": 7}, "modulus=7 needs int32 or int64"),
        *((np.int32, {"modulus": each}, "modulus must be None or a whole") for each in (1, 2**31, 7.0, True)),
        (np.int32, {"scheme": UNSIGNED}, "holds only modulo 2"),
        (np.int32, {"scheme": UNSIGNED, "modulus": 4, "level": 1}, "holds only modulo 2"),
        (np.float32, {"scheme": UNSIGNED}, "holds only modulo 2"),
    ],
)
def test_refusals_name_the_cause(dtype, options, complaint):
    with pytest.raises(subcuber.SubcuberError, match=complaint):
        subcuber.matmul(np.eye(4, dtype=dtype), np.eye(4, dtype=dtype), **options)
