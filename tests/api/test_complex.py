"""Complex products. The reference is a classical product in clongdouble."""

import numpy as np
import pytest
from api.guarded import errors_in_roundoffs, everywhere, normal, residue_kernel, run
from api.support import generated_kernels, on_backends

import subcuber
from subcuber.encodings.residues import RESIDUES
from subcuber.spec.dtypes import C64, C128, F32

both_dtypes = pytest.mark.parametrize("dtype", [C64, C128], ids=str)
M, N, K = 72, 40, 1030
KERNELS = ("plain_128x256", "sw_kernel_presum_128x256", "sw_kernel_presum_level_2_128x256")


def integers(dtype, *shape):
    return np.round(8 * normal(dtype, *shape))


@everywhere
@both_dtypes
def test_every_level_gives_the_interpreters_bits_and_a_classical_products_error(backend, dtype):
    a, b = normal(dtype, 300 if backend.on_gpu else M, K), normal(dtype, K, 261 if backend.on_gpu else N)
    outcomes = [run(backend, a, b, kernel=residue_kernel(dtype, kind)) for kind in KERNELS]
    outcomes.append(run(backend, a, b, kernel=residue_kernel(dtype, "plain_128x128", "ampere")))
    expected = subcuber.matmul(a, b, kernel=residue_kernel(dtype, KERNELS[0]))
    assert all(each.is_fast and np.array_equal(each.result, expected) for each in outcomes)
    assert errors_in_roundoffs(expected[:M, :N], a[:M], b[:, :N]).max() < 4
    assert outcomes[0].launcher.plan.kernel.planes.total == {C64: 14, C128: 30}[dtype]


@everywhere
@both_dtypes
@pytest.mark.parametrize("level", [0, 1])
def test_alpha_and_beta_are_complex(backend, dtype, level):
    a, b, c = integers(dtype, 3, M, K), integers(dtype, K, N), integers(dtype, 3, M, N)
    with generated_kernels() as launchers:
        result = subcuber.matmul(*map(backend.put, (a, b, c)), alpha=2 - 1j, beta=3j, level=level)
    assert [(each.plan.kernel.encoding is RESIDUES) for each in launchers] == [bool(level)]
    assert np.array_equal(backend.get(result), (2 - 1j) * (a @ b) + 3j * c)


@on_backends("torch_cpu", "torch_cuda")
@both_dtypes
@pytest.mark.parametrize("level", [0, 1, "auto"])
@pytest.mark.parametrize("conjugated", ["a", "b", "ab"])
def test_conjugated_views_are_not_copied(backend, dtype, level, conjugated, monkeypatch):
    a, b = integers(dtype, K, M), integers(dtype, K, N)
    views = [x.conj() if name in conjugated else x for name, x in zip("ab", map(backend.put, (a, b)), strict=True)]
    a, b = (x.conj() if name in conjugated else x for name, x in zip("ab", (a, b), strict=True))
    monkeypatch.delattr("subcuber.runtime.arrays.torch_tensors.TorchTensors.dense_copy")
    assert np.array_equal(backend.get(subcuber.matmul(views[0].T, views[1], level=level)), a.T @ b)


@on_backends("torch_cpu", "torch_cuda")
def test_out_and_a_pack_may_be_conjugated_views(backend):
    a, b, c = integers(C64, M, K), integers(C64, K, N), integers(C64, M, N)
    for level in (0, 1):
        out, packed = backend.put(c).conj(), subcuber.pack(backend.put(b).conj(), level=level)
        subcuber.matmul(backend.put(a), packed, out, beta=1j)
        assert np.array_equal(backend.get(out), a @ b.conj() + 1j * c.conj())


@everywhere
@both_dtypes
def test_the_guard_goes_by_magnitudes(backend, dtype):
    a, b = normal(dtype, M, 4096), normal(dtype, 4096, N)
    a[::2], b[:, ::2] = a[::2].real, 1j * b[:, ::2].imag  # lines with one part are in doubt, and pass
    a[7], b[:, 31] = a[7] * 1e-9, b[:, 31] * 1e-9
    a[7, 100:110], b[3000:3010, 31] = 1j, 1
    outcome = run(backend, a, b)
    assert (outcome.rows, outcome.cols, outcome.falls_back) == ([7], [31], False)
    assert errors_in_roundoffs(outcome.result, a, b).max() < 100


@everywhere
@both_dtypes
def test_hostile_data_is_computed_classically_with_beta_once(backend, dtype):
    a, b, c = normal(dtype, M, K), normal(dtype, K, N), normal(dtype, M, N)
    a[:, ::2], b[1::2] = a[:, ::2] * 1e-12, b[1::2] * 1e-12
    a[::2], b[:, ::2] = np.roll(a[::2], 1, axis=1), np.roll(b[:, ::2], 1, axis=0)  # so that no scales along k help
    outcome = run(backend, a, b)
    assert outcome.falls_back and errors_in_roundoffs(outcome.result, a, b).max() < 100
    np.testing.assert_allclose(
        run(backend, a, b, c.copy(), beta=2).result, 2 * c + a.astype(complex) @ b, atol=4 * K * dtype.roundoff
    )


@everywhere
@both_dtypes
def test_nans_zeros_and_extreme_norms_stay_in_their_lines(backend, dtype):
    a, b = normal(dtype, M, K) * F32.numpy.type(2**80), normal(dtype, K, N) * F32.numpy.type(2**-80)
    a[3, 9], a[4] = complex(1, np.nan), 0
    outcome = run(backend, a, b, np.full((M, N), np.nan, dtype.numpy))
    assert outcome.rows == [3] and np.isnan(outcome.result[3]).all() and not outcome.result[4].any()
    assert errors_in_roundoffs(outcome.result[5:], a[5:], b).max() < 4


@everywhere
@both_dtypes
def test_the_edge_of_the_range(backend, dtype):
    a = np.full((16, 2048), np.nextafter(dtype.real.numpy.type(2), 0) * (1 + 1j), dtype.numpy)
    a *= np.linspace(1, 0.5, 16, dtype=dtype.real.numpy)[:, None]
    for b in (-a.T.conj().copy(), a.T.copy()):  # the whole product in the real part, and then in the imaginary one
        outcome = run(backend, a, b)
        assert outcome.is_fast and errors_in_roundoffs(outcome.result, a, b).max() < 100


@on_backends("numpy", "torch_cuda", "cupy")
def test_alpha_0_and_k_0_only_scale(backend):
    a, c = np.full((4, 4), np.nan, C128.numpy), integers(C128, 4, 4)
    assert np.array_equal(backend.get(subcuber.matmul(*map(backend.put, (a, a, c)), alpha=0, beta=2j)), 2j * c)
    assert not backend.get(subcuber.matmul(*map(backend.put, (a[:, :0], a[:0], a)))).any()


@on_backends("torch_cpu", "torch_cuda")
@pytest.mark.parametrize("level", [1, "auto"])
def test_gradients_are_pytorchs(backend, level):
    torch = backend.torch
    a, b, upstream = (backend.put(integers(C128, *shape)) for shape in ((M, 136), (N, 136), (M, N)))

    def derivatives(multiply):
        result, pull_back = torch.func.vjp(multiply, a, b)
        return result, *pull_back(upstream), torch.func.jvp(multiply, (a, b), (1j * a, b + 1))[1]

    ours = derivatives(lambda a, b: subcuber.matmul(a, b.mH, alpha=1 + 2j, level=level))
    assert all(map(torch.equal, ours, derivatives(lambda a, b: (1 + 2j) * (a @ b.mH))))


def test_a_real_product_takes_no_complex_alpha():
    with pytest.raises(subcuber.SubcuberError, match="alpha must be a real number for float64"):
        subcuber.matmul(np.eye(2), np.eye(2), alpha=1j)


def errors_of_parts(result, a, b):
    """The largest, in units of u times the sum of the magnitudes of that part's own terms."""
    a, b, roundoff = a.astype(np.clongdouble), b.astype(np.clongdouble), np.finfo(result.dtype).eps / 2
    error, (ar, ai, br, bi) = result - a @ b, map(np.abs, (a.real, a.imag, b.real, b.imag))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.abs([error.real, error.imag]) / (roundoff * np.array([ar @ br + ai @ bi, ar @ bi + ai @ br]))
    return np.nanmax(ratios)


def from_parts(dtype, factors, *shape):
    real, imag = np.random.default_rng([len(factors), *shape]).standard_normal((2, *shape))
    return (factors[0] * real + 1j * factors[1] * imag).astype(dtype.numpy)


@everywhere
@pytest.mark.parametrize("dtype", [C64, C128], ids=str)
@pytest.mark.parametrize("step", [1e-20, 1e-3])
@pytest.mark.parametrize("partner", [(1, 0), (0, 1), (1, 1e-20)])
@pytest.mark.parametrize("side", ["a", "b"])
def test_a_small_part_keeps_its_own_digits(backend, dtype, step, partner, side):
    for small in ((1, step), (step, 1)):
        a, b = from_parts(dtype, small, 24, 512), from_parts(dtype, partner, 512, 24)
        a, b = (a, b) if side == "a" else (b.T.copy(), a.T.copy())
        assert errors_of_parts(run(backend, a, b, kernel=residue_kernel(dtype, "plain_128x256")).result, a, b) < 16


@everywhere
@pytest.mark.parametrize("dtype", [C64, C128], ids=str)
@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [((1, 1), (1, 1)), ((1, 0), (1, 0)), ((1, 0), (0, 1)), ((1, 0), (1, 1)), ((1, 1), (0, 1)), ((1, 1e-20), (1, 1))],
)
def test_parts_that_are_alike_or_absent_need_no_repair(backend, dtype, of_a, of_b):
    a, b = from_parts(dtype, of_a, 24, 1024), from_parts(dtype, of_b, 1024, 24)
    outcome = run(backend, a, b, kernel=residue_kernel(dtype, "plain_128x256"))
    assert outcome.is_fast and errors_of_parts(outcome.result, a, b) < 16


@everywhere
def test_one_row_with_a_small_part_is_repaired_alone(backend):
    a, b = from_parts(C128, (1, 0), 200, 1024), from_parts(C128, (1, 0), 1024, 136)
    a[150] += 1e-20j * a[3]
    outcome = run(backend, a, b, kernel=residue_kernel(C128, "plain_128x256"))
    assert (outcome.rows, outcome.cols) == ([150], []) and errors_of_parts(outcome.result, a, b) < 16
