"""Offsets past 2^31 elements, in C, in A and in the workspace."""

import pytest
from api.support import fast_matmul, generated_kernels

from subcuber.spec.dtypes import F16, F32

pytestmark = pytest.mark.gpu
SIDE = 49152
NEEDED_BYTES = 24 * 2**30


@pytest.fixture
def torch(torch_cuda):
    torch = torch_cuda.torch
    if torch.cuda.mem_get_info()[0] < NEEDED_BYTES:
        pytest.skip("needs 24 GiB of free GPU memory")
    torch.manual_seed(0)
    yield torch
    torch.cuda.empty_cache()


def ternary(torch, dtype, *shape):
    return torch.empty(shape, dtype=getattr(torch, dtype.numpy_name), device="cuda").random_(-1, 2)


def assert_sampled_rows_are_exact(torch, result, a, b):
    middle = len(a) // 2
    for rows in (slice(0, 128), slice(middle - 128, middle + 128), slice(-256, None)):
        assert torch.equal(result[rows].float(), a[rows].float() @ b.float())


def test_c_past_32_bits(torch, fast):
    a, b = ternary(torch, fast.dtype, SIDE, 256), ternary(torch, fast.dtype, 256, SIDE)
    out = torch.full((SIDE, SIDE), torch.nan, dtype=a.dtype, device="cuda")
    assert_sampled_rows_are_exact(torch, fast.matmul(a, b, out), a, b)


@pytest.mark.parametrize("first_column", [0, 1], ids=["aligned", "unaligned"])
def test_a_past_32_bits(torch, first_column, fast):
    a, b = (
        ternary(torch, fast.dtype, SIDE, SIDE)[:, first_column : first_column + 256],
        ternary(torch, fast.dtype, 256, 512),
    )
    assert_sampled_rows_are_exact(torch, fast.matmul(a, b), a, b)


def test_the_workspace_past_32_bits(torch):
    # A is unaligned, so that even its lone blocks are copied. B is sparse, so that no long sum rounds.
    a, b = ternary(torch, F16, 43008, SIDE + 1)[:, 1:], ternary(torch, F16, SIDE, 512)
    b *= torch.rand(b.shape, device="cuda") < 0.005
    with generated_kernels() as launchers:
        result = fast_matmul(a, b)
    assert len(a) * a.stride(0) < 2**31 < launchers[0].workspace_bytes // a.element_size()
    assert_sampled_rows_are_exact(torch, result, a, b)


def test_presplit_halves_past_32_bits(torch):
    a, b = ternary(torch, F32, 256, 512), ternary(torch, F32, 512, 2**22 + 256)
    with generated_kernels() as launchers:
        result = fast_matmul(a, b, level=0, kernel="hopper_f32_halves_plain_128x256")
    assert launchers[0].workspace_bytes > 4 * 2**31
    assert_sampled_rows_are_exact(torch, result.T, b.T, a.T)
