"""Results: kinds, dtypes, broadcasting, alpha and beta, and the options."""

import numpy as np
import pytest
from api.support import (
    assert_equal,
    fast_matmul,
    generated_kernels,
    integers,
    levels_of,
    on_backends,
    operands,
    product,
)

import subcuber
from subcuber.calls.plan_cache import plan_call
from subcuber.plan.check.accuracy import error_limits
from subcuber.spec.dtypes import BF16, F16, F32, F64, FLOATS

ALL = ("numpy", "torch_cpu", "torch_cuda", "cupy")
STREAM = "hopper_f32_strassen_stream_128x256"


@on_backends(*ALL)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_result_is_of_the_same_kind_and_within_the_expected_error(backend, dtype):
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(dtype.numpy) for shape in ((520, 776), (776, 648)))
    left = backend.put(a)
    with generated_kernels() as launchers:
        result = subcuber.matmul(left, backend.put(b), level=1)
    assert (type(result), result.dtype, result.device) == (type(left), left.dtype, left.device)
    rows = slice(None, None, 13)
    wide = np.longdouble if dtype is F64 else np.float64
    error = backend.get(result)[rows] - a[rows].astype(wide) @ b.astype(wide)
    (launcher,) = launchers
    assert np.sqrt(np.mean(error**2) / 776) < error_limits(launcher.plan.kernel, 776, error.size).norm


@on_backends(*ALL)
@pytest.mark.parametrize(
    ("a_batch", "b_batch"),
    [((3,), (3,)), ((3,), ()), ((), (3,)), ((1,), (1,)), ((2, 3), (2, 3)), ((2, 1), (3,)), ((2, 3), (3,))],
)
def test_batches_broadcast_in_one_call(backend, a_batch, b_batch):
    a, b = integers((*a_batch, 300, 136), 136), integers((*b_batch, 136, 264), 136)
    assert_equal(backend.get(fast_matmul(backend.put(a), backend.put(b))), product(a, b))


@on_backends(*ALL)
@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((33,), (33, 5)), ((7, 33), (33,)), ((33,), (33,)), ((33,), (2, 33, 5)), ((2, 7, 33), (33,))],
)
def test_vectors(backend, a_shape, b_shape):
    a, b = integers(a_shape, 33), integers(b_shape, 33, seed=1)
    expected = product(a, b)
    assert_equal(backend.get(fast_matmul(backend.put(a), backend.put(b))), expected)
    out = backend.put(np.full(expected.shape, np.nan, F16.numpy))
    fast_matmul(backend.put(a), backend.put(b), out)
    assert_equal(backend.get(out), expected)


@on_backends("numpy", "torch_cuda")
def test_a_nan_stays_in_its_own_entry_of_the_batch(backend):
    a, b = integers((2, 256, 64), 64), integers((64, 256), 64)
    a[1] = np.nan
    assert_equal(backend.get(fast_matmul(backend.put(a), backend.put(b)))[0], product(a[0], b))


@on_backends(*ALL)
def test_alpha_and_beta(backend):
    (a, b), c = operands(300, 264, 136), integers((300, 264), 1)
    out = backend.put(c)
    assert fast_matmul(backend.put(a), backend.put(b), out, alpha=-0.5, beta=np.float32(3)) is out
    assert_equal(backend.get(out), -0.5 * product(a, b) + 3 * c)


@on_backends(*ALL)
@pytest.mark.parametrize("beta", [0, 2])
def test_an_out_whose_batch_has_no_single_stride(backend, beta):
    a, b, c = integers((2, 3, 40, 24), 24), integers((24, 16), 24), integers((3, 2, 40, 16), 1)
    out = backend.put(c).swapaxes(0, 1)
    assert fast_matmul(backend.put(a), backend.put(b), out, beta=beta) is out
    assert_equal(backend.get(out), product(a, b) + beta * c.swapaxes(0, 1))


@on_backends("torch_cuda", "cupy")
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_auto_gives_a_small_product_to_cublas(backend, dtype):
    a, b, c = integers((2, 40, 24), 24, dtype), integers((56, 24), 24, dtype), integers((2, 40, 56), 1, dtype)
    out = backend.put(c)
    with generated_kernels() as launchers:
        subcuber.matmul(backend.put(a), backend.put(b).T, out, alpha=2, beta=-1)
    assert not launchers
    assert_equal(backend.get(out), 2 * product(a, b.T) - c.astype(np.float64))


@on_backends("numpy", "torch_cuda")
def test_auto_leaves_a_strided_view_to_its_library_or_else_takes_level_0(backend):
    a, b = integers((41, 66), 33), integers((33, 27), 33)
    with generated_kernels() as launchers:
        result = subcuber.matmul(backend.put(a)[:, ::2], backend.put(b))
    assert levels_of(launchers) == ([] if backend.on_gpu else [0])
    assert_equal(backend.get(result), product(a[:, ::2], b))


def test_strides_that_are_not_whole_elements():
    a, b = operands(9, 5, 7, F32)
    records = np.zeros(a.shape, [("flag", np.uint8), ("value", np.float32)])
    records["value"] = a
    assert_equal(fast_matmul(records["value"], b).astype(np.float64), product(a, b))


@pytest.mark.parametrize(
    ("options", "name", "accuracy"),
    [
        ({"level": 1}, "_residue_sw_", "element"),
        ({"level": 1, "accuracy": "row"}, "_residue_sw_", "row"),
        ({"level": np.int64(2)}, "_level_2_", "element"),
        ({"level": 3}, "_level_3_", "row"),
        ({"level": 1, "scheme": "strassen"}, "_strassen_", "element"),
        ({"level": 1, "scheme": subcuber.load_scheme("strassen")}, "_strassen_", "element"),
        ({"kernel": STREAM}, STREAM, "row"),
        ({"kernel": STREAM, "accuracy": "norm"}, STREAM, "norm"),
        ({"kernel": STREAM, "accuracy": "norm", "scaling": True}, STREAM, "row"),
        ({"level": 1, "scaling": True}, "_sw_", "element"),
    ],
)
def test_options_reach_the_kernel(options, name, accuracy):
    a, b = operands(50, 40, 30, F32)
    with generated_kernels() as launchers:
        result = subcuber.matmul(a, b, **options)
    (launcher,) = launchers
    assert name in launcher.name and launcher.plan.kernel.accuracy == accuracy
    assert_equal(result.astype(np.float64), product(a, b))


def test_a_scheme_file_is_read_again_when_it_changes(tmp_path):
    a, b = operands(8, 8, 8, F32)
    for name in ("strassen", "winograd"):
        scheme = subcuber.load_scheme(name)
        scheme.save(tmp_path / "scheme.json")
        with generated_kernels() as launchers:
            subcuber.matmul(a, b, level=1, scheme=tmp_path / "scheme.json")
        assert launchers[0].plan.kernel.schemes[0].u == scheme.u


def test_a_warm_call_prepares_nothing():
    subcuber.matmul(*operands(8, 8, 8, BF16), level=1)
    misses = plan_call.cache_info().misses
    subcuber.matmul(*operands(8, 8, 8, BF16, seed=1), level=1)
    assert plan_call.cache_info().misses == misses


@on_backends("numpy", "torch_cuda")
def test_a_column_major_out_is_stored_by_rows_as_the_transposed_product(backend):
    a, b = operands(264, 520, 136)
    out = backend.put(np.ones((520, 264), a.dtype)).T
    with generated_kernels() as launchers:
        subcuber.matmul(backend.put(a), backend.put(b), out, beta=2, level=0)
    assert [tuple(each.plan.layouts) for each in launchers] == [("col", "col", "row")]
    assert_equal(backend.get(out), product(a, b) + 2)
