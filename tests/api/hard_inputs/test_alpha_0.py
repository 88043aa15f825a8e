"""With alpha = 0, A and B are not read."""

import numpy as np
import pytest
from api.support import assert_equal, on_backends

import subcuber
from subcuber.spec.dtypes import F16, FLOATS

ALL = ("numpy", "torch_cpu", "torch_cuda", "cupy")


def nans(backend, *shape, dtype=F16):
    return backend.put(np.full(shape, np.nan, dtype.numpy))


@on_backends(*ALL)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_out_is_scaled_with_one_rounding_or_cleared(backend, dtype):
    c = np.random.default_rng(0).standard_normal((40, 48)).astype(dtype.numpy)
    a, b, memory = nans(backend, 40, 16, dtype=dtype), nans(backend, 16, 24, dtype=dtype), backend.put(c)
    out, wide = memory[:, ::2], dtype.accumulator.numpy
    assert subcuber.matmul(a, b, out, alpha=0, beta=0.3) is out
    c[:, ::2] = (c[:, ::2].astype(wide) * wide.type(0.3)).astype(dtype.numpy)
    assert_equal(backend.get(memory), c)
    out = subcuber.matmul(a, b, nans(backend, 40, 24, dtype=dtype), alpha=0)
    assert_equal(backend.get(out), np.zeros((40, 24)))


@on_backends(*ALL)
@pytest.mark.parametrize("level", ["auto", 1])
def test_with_a_pack_a_broadcast_or_vectors(backend, level):
    a, b = nans(backend, 2, 1, 8, 8), nans(backend, 3, 8, 8)
    for left, right, shape in [
        (a, b, (2, 3, 8, 8)),
        (a, subcuber.pack(b[0], level=1), (2, 1, 8, 8)),
        (b[0, 0], b[0, 0], ()),
    ]:
        assert_equal(backend.get(subcuber.matmul(left, right, alpha=-0.0, level=level)), np.zeros(shape))


@on_backends("torch_cpu", "torch_cuda")
def test_the_op_gives_the_bias(backend):
    from subcuber.torch.op import matmul_op

    a, bias = nans(backend, 8, 8), np.arange(8, dtype=np.float16)
    assert_equal(backend.get(matmul_op(a, a, backend.put(bias), alpha=0.0)), np.tile(bias, (8, 1)))
