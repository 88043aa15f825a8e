"""accuracy="row" for schemes in floating point: no line spoils another. The reference is a classical product in f64."""

import numpy as np
import pytest
from api.guarded import everywhere, normal, run
from api.support import fast_matmul, generated_kernels, product
from plan.support import expected_error

import subcuber
from subcuber.kernels.catalog import find_kernel
from subcuber.spec.dtypes import BF16, F16, F32

pytestmark = everywhere
M, N, K = 504, 488, 1096
CHAIN = "cooperative_max_fusion_128x256"
ON_THE_SIDE = [f"hopper_{dtype}_sw_interleaved_presum_{CHAIN}" for dtype in (F16, BF16)]
IN_A_PASS = [f"hopper_bf16_sw_kernel_presum_{CHAIN}", "ampere_f16_sw_stream_128x128", "hopper_f32_sw_stream_128x256"]
every_form = pytest.mark.parametrize("kernel", [pytest.param(find_kernel(x), id=x) for x in ON_THE_SIDE + IN_A_PASS])


def operands(kernel):
    return normal(kernel.dtype, M, K), (normal(F32, K, N) / 32).astype(kernel.dtype.numpy)


def times(matrix, factors):
    return (matrix.astype(np.float32) * factors).astype(matrix.dtype)


def sizes(count, largest):
    return largest ** np.random.default_rng(count).random(count)


def guarded(backend, kernel, a, b, *out, **options):
    """With the default accuracy, which these kernels give as "row"."""
    outcome = run(backend, a, b, *out, kernel=kernel.name, **options)
    assert outcome.launcher.plan.measures_on_the_side == (kernel.name in ON_THE_SIDE)
    return outcome


def worst_line(result, a, b):
    """The RMS error of the worst row or column, relative to what its elements would usually be."""
    a, b = a.astype(float), b.astype(float)
    usual = np.linalg.norm(a, axis=-1)[..., None] * np.linalg.norm(b, axis=-2)[..., None, :] / np.sqrt(a.shape[-1])
    errors = np.square((result.astype(float) - a @ b) / usual)
    return np.sqrt(max(errors.mean(axis=-1).max(), errors.mean(axis=-2).max()))


def assert_usual_error(result, a, b, kernel):
    """Lines that are summed together may still differ by a factor of two, in A and in B."""
    assert worst_line(result, a, b) < 4 * expected_error(kernel, K)


@every_form
@pytest.mark.parametrize("uneven", ["rows", "columns", "both", "one row"])
def test_lines_of_unlike_size_keep_the_usual_error(backend, kernel, uneven):
    a, b = operands(kernel)
    rows = {"rows": sizes(M, 300), "both": sizes(M, 30), "one row": np.where(np.arange(M), 1, 300)}.get(
        uneven, np.ones(M)
    )
    a, b = times(a, rows[:, None]), times(b, {"columns": sizes(N, 300), "both": sizes(N, 30)}.get(uneven, 1))
    outcome = guarded(backend, kernel, a, b)
    assert outcome.is_fast
    assert_usual_error(outcome.result, a, b, kernel)
    unguarded = backend.get(fast_matmul(backend.put(a), backend.put(b), kernel=kernel.name, accuracy="norm"))
    assert worst_line(unguarded, a, b) > 5 * worst_line(outcome.result, a, b)


@pytest.mark.parametrize("transposes", ["tn", "nt"])
def test_transposed_batches_are_measured_on_the_side(backend, transposes):
    kernel = find_kernel(ON_THE_SIDE[1])
    a, b = times(normal(BF16, 3, M, K), sizes(3 * M, 1e6).reshape(3, M, 1)), times(normal(BF16, K, N), sizes(N, 1e6))
    left, right = (backend.put(x.mT).mT if form == "t" else x for x, form in zip((a, b), transposes, strict=True))
    outcome = guarded(backend, kernel, left, right)
    assert outcome.is_fast
    assert_usual_error(outcome.result, a, b, kernel)


@pytest.mark.parametrize("name", ON_THE_SIDE)
def test_lines_of_like_size_are_not_scaled(backend, name):
    a, b = operands(kernel := find_kernel(name))
    outcome = guarded(backend, kernel, a, b)
    assert outcome.is_fast and np.array_equal(
        outcome.result, backend.get(fast_matmul(backend.put(a), backend.put(b), kernel=name, accuracy="norm"))
    )


@every_form
def test_a_zero_line_gives_zeros_and_leaves_the_others_their_scales(backend, kernel):
    a, b = operands(kernel)
    rows, cols = [3, 9, 9 + 256, M - 1], [5, N - 1]
    a = times(a, 1 / 64 if a.dtype == F16.numpy else 1e-10)
    a[rows], b[:, cols] = 0, 0
    outcome = guarded(backend, kernel, a, b)
    assert outcome.is_fast and not outcome.result[rows].any() and not outcome.result[:, cols].any()
    others = np.delete(np.delete(outcome.result, rows, 0), cols, 1)
    assert_usual_error(others, np.delete(a, rows, 0), np.delete(b, cols, 1), kernel)


@every_form
@pytest.mark.parametrize("beta", [0, -2])
def test_nans_and_infinities_stay_in_their_lines_as_themselves(backend, kernel, beta):
    a, b = operands(kernel)
    b, c = np.abs(b) + b.dtype.type(0.01), normal(kernel.dtype, M, N)
    a[1, 5], a[300, 700], a[-1], b[9, 400] = np.inf, -np.inf, np.nan, np.inf
    result = guarded(backend, kernel, a, b, c.copy(), beta=beta).result.astype(float)
    with np.errstate(invalid="ignore"):
        expected = product(a, b) + beta * c.astype(float)
    special = ~np.isfinite(expected)
    assert np.array_equal(result[special], expected[special], equal_nan=True)
    assert np.abs(result[~special] - expected[~special]).max() < 40 * expected_error(kernel, K)


@every_form
@pytest.mark.parametrize("filler", ["mask", "garbage"])
def test_masks_and_uninitialised_padding_spoil_no_other_line(backend, kernel, filler):
    a, b = operands(kernel)
    garbage = np.random.default_rng(0).integers(0, 256, a[400:].nbytes, np.uint8).view(a.dtype).reshape(-1, K)
    a[400:] = garbage if filler == "garbage" else np.triu(np.full((M - 400, K), -kernel.dtype.largest), 500)
    assert_usual_error(guarded(backend, kernel, a, b).result[:400], a[:400], b, kernel)


@every_form
def test_one_bad_entry_of_a_batch_spoils_no_other(backend, kernel):
    a, b = operands(kernel)
    a = np.stack([a, a[::-1]])
    a[0, 7] = np.nan
    result = guarded(backend, kernel, a, b).result
    assert np.isnan(result[0, 7].astype(float)).all()
    assert_usual_error(result[1], a[1], b, kernel)


@every_form
def test_norms_out_of_range(backend, kernel):
    a, b = operands(kernel)
    factor = 2.0 ** (12 if a.dtype == F16.numpy else 80)
    a, b = times(a, 1 / factor / 16), times(b, factor)
    outcome = guarded(backend, kernel, a, b)
    assert outcome.falls_back == (kernel.name in ON_THE_SIDE)
    assert_usual_error(outcome.result, a, b, kernel)


@pytest.mark.parametrize("name", [ON_THE_SIDE[0], IN_A_PASS[1]])
def test_noise_does_not_overflow_f16(backend, name):
    random = np.random.default_rng(0)
    is_in_a = random.random((512, 512)) < 0.5
    a, b = (random.uniform(-30000, 30000, (512, 512)) * own for own in (is_in_a, ~is_in_a))
    outcome = guarded(backend, find_kernel(name), a.astype(F16.numpy), b.T.astype(F16.numpy, order="C"))
    assert outcome.falls_back and not outcome.result.diagonal().any()


def test_a_line_is_not_scaled_past_the_range_of_f16(backend):
    a, b = operands(kernel := find_kernel(ON_THE_SIDE[0]))
    a[0], a[256] = times(a[0], 1900), 0
    a[256, 800] = 5  # the nearest power of two would make it 81920
    outcome = guarded(backend, kernel, a, b)
    assert outcome.is_fast
    assert_usual_error(outcome.result, a, b, kernel)


def test_a_pack_keeps_the_promise(backend):
    a, b = operands(kernel := find_kernel(ON_THE_SIDE[1]))
    a, b = times(a, sizes(M, 1e4)[:, None]), times(b, sizes(N, 1e4))
    outcome = run(backend, a, subcuber.pack(backend.put(b), kernel=kernel.name))
    assert outcome.is_fast
    assert_usual_error(outcome.result, a, b, kernel)


def test_a_layer_keeps_the_rows_beside_a_huge_first_token(backend):
    """In a language model, a few channels of the first token are thousands of times the usual size."""
    torch = pytest.importorskip("torch")
    x, weight = normal(BF16, 512, 576), normal(BF16, 512, 576, seed=1)
    x[0, [17, 300, 301]] = 3000, -800, 20000
    errors = {}
    for accuracy in (None, "norm"):
        layer = subcuber.torch.Linear(576, 512, False, dtype=torch.bfloat16, level=1, accuracy=accuracy)
        layer.weight.data = torch.from_numpy(weight.astype(np.float32)).bfloat16()
        device = "cuda" if backend.on_gpu else "cpu"
        with generated_kernels() as launchers, torch.no_grad():
            result = layer.to(device)(torch.from_numpy(x.astype(np.float32)).to(device, torch.bfloat16))
        expected = product(x, weight.T)
        assert len(launchers) == 1
        errors[accuracy] = np.max(
            np.linalg.norm(result.double().cpu().numpy() - expected, axis=1) / np.linalg.norm(expected, axis=1)
        )
    assert errors[None] < 0.015 < errors["norm"]
