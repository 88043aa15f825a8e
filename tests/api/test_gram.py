"""Products whose b is a's transpose, in the same memory."""

import numpy as np
import pytest
from api.guarded import everywhere, normal, residue_kernel, run
from api.support import generated_kernels, on_backends

import subcuber
from subcuber.plan.buffers import B_SUMS
from subcuber.plan.geometry import Geometry
from subcuber.spec.dtypes import BF16, C64, C128, F16, F32, F64, FLOATS

K, N = 264, 520  # an odd number of tiles along each side; some tests have an even one


def wide(array):
    return array.astype(complex if np.iscomplexobj(array) else float)


def assert_close(result, expected, dtype):
    """A sum's error goes by its terms' magnitudes, which add up to about K even where the terms cancel."""
    assert np.abs(result - expected).max() < 24 * dtype.roundoff * max(np.abs(expected).max(), K)


def gram(backend, a, *out, **options):
    """Gives the launchers too."""
    a = backend.put(a)
    with generated_kernels(with_leaves=True) as launchers:
        result = backend.get(subcuber.matmul(a.mT, a, *map(backend.put, out), **options))
    assert all(each.plan.kernel.variant.gram for each in launchers)
    return result, launchers


EXPLICIT = [
    *((dtype, {"level": 0}) for dtype in (*FLOATS, C64)),
    *((dtype, {"kernel": residue_kernel(dtype, "plain_128x256")}) for dtype in (F32, F64, C64)),
    (F32, {"kernel": residue_kernel(F32, "plain_128x128", "ampere")}),
    (F32, {"kernel": residue_kernel(F32)}),
    *((dtype, {"kernel": f"hopper_{dtype}_plain_64x64"}) for dtype in (*FLOATS, C64, C128)),
    (F16, {"kernel": "ampere_f16_plain_128x128"}),
    (BF16, {"kernel": "hopper_bf16_sw_interleaved_presum_cooperative_max_fusion_128x256"}),
    (F64, {"kernel": "hopper_f64_sw_stream_128x128", "accuracy": "norm"}),
]


@everywhere
@pytest.mark.parametrize(("dtype", "options"), EXPLICIT, ids=lambda each: str(each).replace(" ", ""))
def test_an_explicit_kernel_runs_and_gives_a_symmetric_batch(backend, dtype, options):
    a, c = normal(dtype, 2, K, N), normal(dtype, 2, N, N)
    result, (launcher,) = gram(backend, a, np.full_like(c, np.nan), **options)
    assert launcher.name == options.get("kernel", launcher.name) and np.array_equal(result, result.mT)
    assert_close(result, wide(a).mT @ wide(a), dtype)
    assert_close(gram(backend, a, c, alpha=0.5, beta=-64, **options)[0], result / 2 - 64 * wide(c), dtype)


@on_backends("torch_cuda")
@pytest.mark.parametrize("dtype", [*FLOATS, C64, C128], ids=str)
@pytest.mark.parametrize("side", [5, 70])
def test_cublas_gives_a_symmetric_batch_too(backend, dtype, side):
    a, c = normal(dtype, 3, 5000, side), normal(dtype, 3, side, side)
    result, launchers = gram(backend, a, alpha=2**-6)
    assert not launchers and np.array_equal(result, result.mT)
    assert_close(result, wide(a).mT @ wide(a) / 64, dtype)
    added, launchers = gram(backend, a, c, alpha=2**-6, beta=8)
    assert not launchers
    assert_close(added, result + 8 * wide(c), dtype)


@on_backends("torch_cpu", "torch_cuda")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"level": 0},
        {"level": 1},
        {"kernel": "hopper_c64_plain_64x64"},
        {"kernel": residue_kernel(C64, "plain_128x256")},
    ],
)
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_conjugated_view_gives_a_hermitian_product(backend, options, side):
    values = normal(C64, K, 300)
    z = backend.put(values)
    a, b = (z.mH, z) if side == "left" else (z.mT, z.conj())
    result, expected = backend.get(subcuber.matmul(a, b, **options)), backend.get(a) @ backend.get(b)
    assert np.array_equal(result, result.conj().T) and not result.diagonal().imag.any()
    assert_close(result, expected, C64)
    assert_close(backend.get(subcuber.matmul(a, b, alpha=1j, **options)), 1j * expected, C64)


@everywhere
def test_the_operand_is_encoded_once_and_only_one_triangle_is_multiplied(backend):
    _, (launcher,) = gram(backend, normal(F32, K, N), kernel=residue_kernel(F32, "plain_128x256"))
    geometry = Geometry(launcher.plan, launcher._problem, 132)
    assert geometry.regions[B_SUMS].size == 0 and geometry.tiles == 2 * (3 * 4 // 2)


@everywhere
@pytest.mark.parametrize("beta", [0, 1])
def test_repaired_lines_are_mirrored_too(backend, beta):
    a, c = np.round(8 * normal(F32, K, N)), np.round(normal(F32, N, N))
    a[5, 300], a[:, 500] = np.nan, 0
    a[40:50, 500] = 3  # a few elements that the guard's sample misses
    x = backend.put(a)
    outcome = run(backend, x.T, x, c.copy(), beta=beta, kernel=residue_kernel(F32, "plain_128x256"))
    assert outcome.launcher.plan.kernel.variant.gram and not outcome.falls_back
    assert outcome.rows == outcome.cols == [300, 500]
    assert np.array_equal(outcome.result, a.T @ a + beta * c, equal_nan=True)


@everywhere
def test_operands_that_only_look_alike_get_the_general_product(backend):
    values = np.round(8 * normal(F32, 256, 260))
    for views in (
        lambda x: (x[:, :256].T, x[:, 1:257]),
        lambda x: (x[:, :256].T, x[:, :128]),
        lambda x: (x[:, :256], x[:, :256]),
        lambda x: (x[::2, :256].T, x[:128, :256]),
    ):
        with generated_kernels() as launchers:
            result = subcuber.matmul(*views(backend.put(values)), level=0)
        assert not launchers[0].plan.kernel.variant.gram
        assert np.array_equal(backend.get(result), np.matmul(*views(values)))


@everywhere
def test_an_operand_that_must_be_copied_is_still_a_gram_matrix(backend):
    values = normal(F32, 2, 3, 136, 136)
    scrambled, overwritten = backend.put(values).swapaxes(0, 1), backend.put(values[0])
    with generated_kernels() as launchers:
        first = subcuber.matmul(scrambled.mT, scrambled, level=0)
        second = subcuber.matmul(overwritten.mT, overwritten, overwritten, level=0)
    assert [each.plan.kernel.variant.gram for each in launchers] == [True, True]
    assert_close(backend.get(first), (wide(values).mT @ wide(values)).swapaxes(0, 1), F32)
    assert_close(backend.get(second), wide(values[0]).mT @ wide(values[0]), F32)


@everywhere
def test_badly_scaled_columns_keep_a_cholesky_factor(backend):
    a = (normal(F64, 4096, 384) * np.geomspace(1, 1e5, 384)).astype(np.float32)
    x = backend.put(a)
    outcome = run(backend, x.T, x, kernel=residue_kernel(F32, "plain_128x256"))
    exact = wide(a).T @ wide(a)
    assert outcome.is_fast and np.isfinite(np.linalg.cholesky(outcome.result)).all()
    assert (np.abs(outcome.result - exact) < 1e-5 * np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))).all()
