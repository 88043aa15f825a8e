"""Sizes, strides and addresses that break GEMM libraries. Each forces a generated kernel."""

from contextlib import nullcontext

import numpy as np
import pytest
from api.support import (
    assert_equal,
    fast_matmul,
    generated_kernels,
    in_floating_point,
    integers,
    on_backends,
    operands,
    poisoned_workspaces,
    product,
)

import subcuber
from subcuber.spec.dtypes import F16, F32, FLOATS

SENTINEL = -77


@on_backends("numpy", "torch_cuda")
@pytest.mark.parametrize(("m", "n", "k"), [(520, 264, 1001), (520, 1032, 1032)])
def test_unaligned_rows_and_halves(backend, m, n, k, fast):
    a, b = fast.operands(m, n, k)
    assert_equal(backend.get(fast.matmul(backend.put(a), backend.put(b))), product(a, b))


@on_backends("numpy", "torch_cuda", "cupy")
def test_an_unaligned_base(backend, fast):
    big = fast.integers((1024, 1040), 1024)
    view = backend.put(big)[:, 1:1025]
    assert_equal(backend.get(fast.matmul(view, view)), product(big[:, 1:1025], big[:, 1:1025]))


@on_backends("numpy", "torch_cuda", "cupy")
@pytest.mark.parametrize(("n", "left", "width"), [(1026, 3, 1040), (1032, 8, 1056)], ids=["unaligned", "aligned"])
def test_out_among_sentinels(backend, n, left, width, fast):
    a, b = fast.operands(300, n, 136)
    expected, window = np.full((310, width), SENTINEL, fast.dtype.numpy), np.s_[5:305, left : left + n]
    buffer = backend.put(expected)
    fast.matmul(backend.put(a), backend.put(b), buffer[window])
    expected[window] = product(a, b)
    assert_equal(backend.get(buffer), expected)


@on_backends("numpy", "torch_cuda")
@pytest.mark.parametrize("transposed", ["a", "b", "ab"])
def test_transposes(backend, transposed, fast):
    a, b = fast.operands(520, 648, 776)
    left = backend.put(a.T).T if "a" in transposed else backend.put(a)
    right = backend.put(b.T).T if "b" in transposed else backend.put(b)
    assert_equal(backend.get(fast.matmul(left, right)), product(a, b))


@on_backends("numpy", "torch_cuda", "cupy")
def test_every_second_column(backend, fast):
    a, b = fast.integers((520, 528), 264), fast.integers((264, 264), 264)
    assert_equal(backend.get(fast.matmul(backend.put(a)[:, ::2], backend.put(b))), product(a[:, ::2], b))


@on_backends("numpy", "cupy")
def test_negative_strides(backend, fast):
    a, b = fast.integers((2, 300, 136), 136), fast.integers((2, 136, 264), 136)
    out = backend.put(np.full((2, 300, 264), np.nan, fast.dtype.numpy))
    fast.matmul(backend.put(a)[::-1, ::-1], backend.put(b)[..., ::-1], out[:, ::-1, ::-1])
    assert_equal(backend.get(out)[:, ::-1, ::-1], product(a[::-1, ::-1], b[..., ::-1]))


@on_backends("torch_cpu", "torch_cuda")
def test_a_stride_0_broadcast(backend, fast):
    row, column = fast.operands(1, 1, 136)
    result = fast.matmul(backend.put(row).expand(300, 136), backend.put(column).expand(136, 264))
    assert_equal(backend.get(result), np.full((300, 264), product(row, column).item()))


@on_backends("numpy", "torch_cuda")
def test_a_column_major_out(backend, fast):
    (a, b), c = fast.operands(520, 264, 136), fast.integers((264, 520), 1)
    out = fast.matmul(backend.put(a), backend.put(b), backend.put(c).T, beta=1)
    assert_equal(backend.get(out), product(a, b) + c.T)


@on_backends("numpy", "torch_cuda", "cupy")
@pytest.mark.parametrize(
    ("a_rows", "b_rows", "out_rows"), [(0, 512, 0), (0, 512, 512), (0, 0, 0), (0, 512, 256), (0, 512, 1023)]
)
def test_out_overlaps_an_input(backend, a_rows, b_rows, out_rows, fast):
    expected = fast.integers((1536, 512), 512)
    buffer = backend.put(expected)
    a, b, out = (np.s_[first : first + 512] for first in (a_rows, b_rows, out_rows))
    fast.matmul(buffer[a], buffer[b], buffer[out], beta=1)
    expected[out] = product(expected[a], expected[b]) + expected[out]
    assert_equal(backend.get(buffer), expected)


def test_an_overlap_is_seen_before_the_kernel_reads(monkeypatch):
    """The interpreter reads everything before it writes, so the test above cannot fail on it."""
    from subcuber.runtime.arrays.interpreted import InterpretedLauncher

    seen = []
    monkeypatch.setattr(InterpretedLauncher, "__call__", lambda self, pointers, *_: seen.append(pointers))
    buffer = np.zeros((24, 8), np.float32)
    a, b = buffer[7::-1], buffer[16:]
    for first, is_a_copied, is_b_copied in ((0, True, False), (7, True, False), (8, False, False), (9, False, True)):
        subcuber.matmul(a, b, buffer[first : first + 8], level=1)
        assert (seen[-1].a != a.ctypes.data, seen[-1].b != b.ctypes.data) == (is_a_copied, is_b_copied)


@on_backends("numpy", "torch_cpu", "torch_cuda", "cupy")
@pytest.mark.parametrize(("a_shape", "b_shape"), [((0, 8), (8, 8)), ((8, 8), (8, 0)), ((0, 8, 8), (8, 8))])
def test_an_empty_result(backend, a_shape, b_shape):
    a, b = np.ones(a_shape, F16.numpy), np.ones(b_shape, F16.numpy)
    with generated_kernels() as launchers:
        result = subcuber.matmul(backend.put(a), backend.put(b), level=1)
    assert tuple(result.shape) == (a @ b).shape and not launchers


@on_backends("numpy", "torch_cpu", "torch_cuda", "cupy")
def test_k_0_gives_zeros(backend):
    a, b = operands(300, 264, 0)
    out = subcuber.matmul(backend.put(a), backend.put(b), backend.put(np.full((300, 264), np.nan, F16.numpy)), level=1)
    assert_equal(backend.get(out), np.zeros((300, 264)))


@on_backends("numpy", "torch_cuda")
@pytest.mark.parametrize("size", [1030, 1032])
def test_beta_0_reads_neither_out_nor_stale_workspace(backend, size, fast):
    a, b = fast.operands(size, size, size)
    out = backend.put(np.full((size, size), np.nan, fast.dtype.numpy))
    with poisoned_workspaces() if backend.on_gpu else nullcontext():
        fast.matmul(backend.put(a), backend.put(b), out)
    assert_equal(backend.get(out), product(a, b))


@on_backends("numpy", "torch_cuda")
@pytest.mark.parametrize(("dtype", "uses_residues"), [*((dtype, False) for dtype in FLOATS), (F32, True)], ids=str)
def test_sizes_around_each_tile_and_block(backend, dtype, uses_residues):
    options = {"accuracy": "row"} if uses_residues else in_floating_point(backend, dtype)

    def unaligned(values):
        """Keeps every size in one layout class, which takes one compile."""
        return backend.put(np.pad(values, ((0, 0), (1, 0))))[:, 1:]

    sides = [edge + step for edge in (32, 64, 128, 256, 512) for step in (-1, 0, 1)]
    sizes = [size for side in sides for size in ((side, 37, 21), (21, side, 37), (37, 21, side))]
    for m, n, k in [(1, 1, 1), (1025, 2051, 515), *sizes]:
        a, b = operands(m, n, k, dtype)
        out = fast_matmul(unaligned(a), unaligned(b), unaligned(np.full((m, n), np.nan, dtype.numpy)), **options)
        assert_equal(backend.get(out), product(a, b))


@on_backends("numpy", "torch_cuda")
def test_aligned_sizes_around_each_tile_and_block(backend, fast):
    for side in (edge + step for edge in (64, 128, 256, 512) for step in (-8, 0, 8)):
        a, b = fast.operands(side, side, side)
        assert_equal(backend.get(fast.matmul(backend.put(a), backend.put(b))), product(a, b))


@on_backends("torch_cuda")
@pytest.mark.parametrize(
    ("dtype", "options"),
    [(F16, {"level": 0}), (F16, {}), (F32, {"level": 0, "kernel": "hopper_f32_halves_plain_128x256"})],
)
def test_an_odd_number_of_tiles_in_a_cluster(backend, dtype, options):
    for batch, side in (((), 2816), ((3,), 640)):
        a, b = integers((*batch, side, 256), 256, dtype), integers((*batch, 256, side), 256, dtype)
        assert_equal(backend.get(fast_matmul(backend.put(a), backend.put(b), **options)), product(a, b))
