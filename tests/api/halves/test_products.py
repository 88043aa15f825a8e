"""Every kind of product on halves: sizes, layouts, batches, split k, Gram matrices, packs and schemes."""

import numpy as np
import pytest
from api.guarded import everywhere
from api.halves.running import COMPLEX, PORTABLE, WIDE, each_engine, exact, normal, run, worst_error
from api.support import fast_matmul, generated_kernels, on_backends

import subcuber
from subcuber.encodings.halves import HALVES
from subcuber.plan.ir import Kind

on_gpu = on_backends("torch_cuda")


def assert_fast_and_right(outcome, a, b):
    assert outcome.share < 2e-3 and worst_error(outcome.result, a, b) < 12


@everywhere
@each_engine
def test_sizes_around_each_tile_with_nothing_aligned(backend, kernel):
    def unaligned(values):
        return backend.put(np.pad(values, ((0, 0), (1, 0))))[:, 1:]

    sides = [edge + step for edge in (128, 256) for step in (-1, 0, 1)]
    for m, n, k in [(1, 1, 129), (513, 515, 770), *(each for s in sides for each in ((s, 37, 191), (21, s, s + 1)))]:
        a, b = normal(kernel, m, k), normal(kernel, k, n, seed=1)
        out = unaligned(np.full((m, n), np.nan, a.dtype))
        assert_fast_and_right(run(backend, unaligned(a), unaligned(b), out, kernel=kernel), a, b)


@everywhere
@each_engine
@pytest.mark.parametrize("size", [(264, 136, 200), (263, 135, 199)], ids=["aligned", "unaligned"])
def test_both_operands_transposed_also_under_repairs(backend, kernel, size):
    m, n, k = size
    a, b = normal(kernel, 2, m, k), normal(kernel, 2, k, n, seed=1)
    a[1, :70, 0], b[1, 0] = 2.0**40, 0
    result, share, _ = run(backend, backend.put(a.mT).mT, backend.put(b.mT).mT, kernel=kernel)
    assert 0.1 < share < 0.2 and worst_error(result, a, b) < 24


@on_backends("torch_cpu", "torch_cuda")
@pytest.mark.parametrize("kernel", COMPLEX)
@pytest.mark.parametrize("conjugated", ["a", "b", "ab"])
def test_conjugated_views_with_complex_scalars(backend, kernel, conjugated):
    a, b, c = normal(kernel, 136, 200), normal(kernel, 200, 72, seed=1), normal(kernel, 136, 72)
    a[:40, 0], b[0] = 2.0**40, 0
    a[130, 1], b[1], b[1, 9] = 2.0**10, 0, 2.0**-40  # some patches one by one, too
    left, right = (backend.put(x.conj()).conj() if n in conjugated else backend.put(x) for n, x in (("a", a), ("b", b)))
    result = fast_matmul(left, right, backend.put(c), alpha=2 - 1j, beta=3j, level=0, kernel=kernel)
    np.testing.assert_allclose(backend.get(result), (2 - 1j) * exact(a, b) + 3j * c, atol=3e-4)


@everywhere
@pytest.mark.parametrize("shared", ["a", "b"])
@pytest.mark.parametrize("kernel", [WIDE, "hopper_f32_halves_plain_presplit_a_128x128"])
def test_a_batch_that_shares_an_operand(backend, kernel, shared):
    a, b = normal(kernel, *(3,) * (shared == "b"), 136, 200), normal(kernel, *(3,) * (shared == "a"), 200, 264)
    assert_fast_and_right(run(backend, a, b, kernel=kernel), a, b)


@on_gpu
def test_a_shared_operand_is_split_once(backend):
    a, b = normal(WIDE, 8, 128, 1024), normal(WIDE, 1024, 1024)
    assert run(backend, a, b, kernel=WIDE).launcher.workspace_bytes < 1.1 * b.nbytes


@everywhere
@pytest.mark.parametrize("kernel", [WIDE, COMPLEX[0]])
@pytest.mark.parametrize("spoilt", [0, 1, 100], ids=["clean", "a_row", "all_rows"])
def test_a_long_k_is_split_in_three_launches_with_equal_bits(backend, kernel, spoilt):
    a, b, c = normal(kernel, 100, 8200), normal(kernel, 8200, 72, seed=1), normal(kernel, 100, 72)
    a[:spoilt, ::3000], b[::3000] = 2.0**40, 0
    first, *others = (run(backend, a, b, c.copy(), beta=2, encoding="halves") for _ in range(1 + 4 * backend.on_gpu))
    plan = first.launcher.plan
    assert plan.kernel.variant.split_k > 4 and [step.kind for step in plan.steps] == ["encode", "product", "repair"]
    assert (first.share > 1e-3) == bool(spoilt) and all(np.array_equal(first.result, x.result) for x in others)
    np.testing.assert_allclose(first.result, exact(a, b) + 2 * c, atol=5e-4)


@on_gpu
@pytest.mark.parametrize("spoilt", [0, 1, 512], ids=["clean", "a_row", "all_rows"])
def test_a_k_of_a_million(backend, spoilt):
    torch = backend.torch
    a, b = torch.randn(2, 512, 10**6, device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    a[:spoilt, ::1000], b[:, ::1000] = 2.0**40, 0
    result, share, _ = run(backend, a, b.T, encoding="halves")
    expected = (a[:64].double() @ b[::8].double().T).cpu().numpy()
    assert abs(share - spoilt / 512) < 0.02 and np.linalg.norm(result[:64, ::8] - expected) < 2e-6 * np.linalg.norm(
        expected
    )


@everywhere
@each_engine
@pytest.mark.parametrize("beta", [0, -2])
def test_a_gram_matrix_is_symmetric_also_under_repairs(backend, kernel, beta):
    x, c = normal(kernel, 2, 200, 392), normal(kernel, 2, 392, 392)
    x[1, :, 300] = np.eye(200)[7]
    own = backend.put(x)
    result, share, launcher = run(backend, own.mT, own, (c + c.mT), beta=beta, kernel=kernel)
    assert launcher.plan.kernel.variant.gram and 0 < share < 0.03 and np.array_equal(result, result.mT)
    np.testing.assert_allclose(result, exact(x.mT, x) + beta * (c + c.mT), atol=3e-4)


@everywhere
@each_engine
def test_a_gram_matrix_that_fails_everywhere_has_every_tile_repaired(backend, kernel):
    x = np.zeros_like(values := normal(kernel, 2, 200, 392))
    x[:, 7] = values[:, 7].real  # one-hot columns
    own = backend.put(x)
    result, share, launcher = run(backend, own.mT, own, np.full((2, 392, 392), np.nan, x.dtype), kernel=kernel)
    assert launcher.plan.kernel.variant.gram and share > 0.9
    np.testing.assert_allclose(result, exact(x.mT, x), atol=1e-5)


@on_backends("torch_cpu", "torch_cuda")
@pytest.mark.parametrize("k", [200, 8200])
def test_a_hermitian_product_has_a_real_diagonal(backend, k):
    z = normal(COMPLEX[0], k, 200)
    own = backend.put(z)
    result = backend.get(fast_matmul(own.mH, own, level=0, encoding="halves"))
    assert np.array_equal(result, result.T.conj()) and not result.diagonal().imag.any()
    np.testing.assert_allclose(result, exact(z.T.conj(), z), atol=3e-6 * k)


@everywhere
@each_engine
def test_a_pack_gives_the_bits_of_its_kernel(backend, kernel):
    a, b = normal(kernel, 136, 200), normal(kernel, 200, 264, seed=1)
    b[:, 3] = np.eye(200)[5]
    own = backend.put(b)
    pack = subcuber.pack(own, kernel=kernel)
    own *= 0
    result, _, launcher = run(backend, a, pack)
    assert np.array_equal(result, run(backend, a, b, kernel=kernel).result)
    assert any(step.kind is Kind.ENCODE for step in launcher.plan.steps) == ("presplit_a" in kernel)


@everywhere
@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("accuracy", ["row", "norm"])
def test_schemes_keep_rows_apart(backend, level, accuracy):
    a, b = normal(WIDE, 520, 776), normal(WIDE, 776, 648, seed=1)
    a[260:] *= 1000
    a[7] = np.nan
    with generated_kernels() as launchers:
        result = backend.get(fast_matmul(*map(backend.put, (a, b)), level=level, accuracy=accuracy, encoding="halves"))
    expected = exact(a, b)
    errors = np.linalg.norm(result - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert launchers[0].plan.kernel.encoding is HALVES
    assert np.flatnonzero(np.isnan(errors)).tolist() == [7] and np.nanmax(errors) < 4e-7 * 3**level


def test_a_scheme_on_halves_cannot_give_the_default_promise():
    with pytest.raises(subcuber.SubcuberError, match=r'halves at level 1 .* accuracy="element"'):
        subcuber.matmul(*normal(WIDE, 2, 8, 8), level=1, encoding="halves", accuracy="element")


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32])
def test_other_dtypes_have_no_halves(dtype):
    with pytest.raises(subcuber.SubcuberError, match=r"no generated .* in the encoding halves"):
        subcuber.matmul(*np.ones((2, 8, 8), dtype), encoding="halves")


@on_backends("torch_cpu", "torch_cuda")
@pytest.mark.parametrize("features", [264, 263])
def test_a_layer_adds_its_bias_and_has_pytorchs_gradients(backend, features):
    from subcuber.torch import Linear

    torch = backend.torch
    torch.manual_seed(0)
    layer = Linear(200, features, encoding="halves", device=backend.device)
    x = torch.randn(136, 200, device=backend.device)
    x[5] = torch.eye(200)[9]
    inputs, upstream = (x.requires_grad_(), layer.weight, layer.bias), torch.randn(136, features, device=backend.device)
    with generated_kernels() as launchers:
        ours = (y := layer(x), *torch.autograd.grad(y, inputs, upstream))
    theirs = (y := torch.nn.functional.linear(*inputs), *torch.autograd.grad(y, inputs, upstream))
    assert [launcher.plan.kernel.encoding for launcher in launchers] == [HALVES] * 3
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=5e-5)


@on_gpu
@pytest.mark.parametrize("kernel", [WIDE, "hopper_f32_halves_plain_128x64", PORTABLE])
def test_no_stage_is_released_early(backend, kernel):
    a, b = backend.put(normal(kernel, 4096, 128)), backend.put(normal(kernel, 128, 4096))
    first = fast_matmul(a, b, level=0, kernel=kernel)
    assert not sum((subcuber.matmul(a, b, kernel=kernel) != first).sum() for _ in range(1000))


@on_gpu
def test_tiles_that_follow_failing_ones_are_right(backend):
    """A warpgroup leaves a few of them to the repair, unseen."""
    a, b, c = normal(WIDE, 8192, 128), normal(WIDE, 128, 8192), normal(WIDE, 8192, 8192)
    a[:1024, 0], b[0] = 2.0**40, 0
    first, second = (run(backend, a, b, c.copy(), beta=1, kernel=WIDE) for _ in range(2))
    assert 0.2 < first.share < 0.9 and np.array_equal(first.result, second.result)
    np.testing.assert_allclose(first.result[::31], exact(a[::31], b) + c[::31], atol=1e-4)


@on_gpu
@pytest.mark.parametrize("k", [256, 4096])
def test_the_error_by_norm_is_no_more_than_cublass(backend, k):
    a, b = normal(WIDE, 1000, k), normal(WIDE, k, 2004, seed=1)
    theirs, expected = backend.get(backend.put(a) @ backend.put(b)), exact(a, b)
    assert np.linalg.norm(run(backend, a, b, kernel=WIDE).result - expected) < 1.1 * np.linalg.norm(theirs - expected)
