"""A default call is as right as the library's own, on data and at sizes where a scheme in floating point is not."""

import math

import pytest
from api.support import generated_kernels, levels_of, on_backends

import subcuber

SIDE = 12288


def error(torch, result, a, b):
    """By norm, on some rows from each half of C."""
    exact = a[::97].double() @ b.double()
    return float(torch.linalg.norm(result[::97].double() - exact) / torch.linalg.norm(exact))


def with_a_mean(torch, mean):
    x, w = torch.randn(2, SIDE, SIDE, device="cuda", generator=torch.Generator("cuda").manual_seed(0))
    return x + mean, w - w.mean(0)


def smooth_by_cosines(torch):
    t = (torch.arange(SIDE, device="cuda") + 0.5) / SIDE
    return 280 + 5 * torch.sin(40 * t[:, None] + 9 * t), torch.cos(
        math.pi * t[:, None] * torch.arange(1, SIDE + 1).cuda()
    )


@on_backends("torch_cuda")
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("make", [lambda torch: with_a_mean(torch, 100), smooth_by_cosines], ids=["mean", "cosines"])
def test_a_large_mean_that_cancels(backend, dtype, make):
    torch = backend.torch
    a, b = (each.to(getattr(torch, dtype)) for each in make(torch))
    usual = error(torch, a @ b, a, b)
    assert error(torch, subcuber.matmul(a, b), a, b) <= 1.1 * usual
    assert error(torch, subcuber.matmul(a, subcuber.pack(b)), a, b) <= 1.1 * usual


@on_backends("torch_cuda")
def test_a_large_mean_in_tf32(backend, monkeypatch):
    torch = backend.torch
    a, b = with_a_mean(torch, 30)
    with generated_kernels() as launchers:
        result = subcuber.matmul(a, b, tf32=True)
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    assert levels_of(launchers) == [0] and error(torch, result, a, b) <= 1.1 * error(torch, a @ b, a, b)


@on_backends("torch_cuda")
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_copies_and_zeros_are_exact(backend, dtype):
    torch = backend.torch
    a = torch.randn(SIDE, SIDE, device="cuda", dtype=getattr(torch, dtype))
    identity, labels = torch.eye(SIDE, device="cuda", dtype=a.dtype), torch.randint(SIDE, (SIDE,), device="cuda")
    assert subcuber.matmul(a, identity).equal(a) and subcuber.matmul(identity[labels], a).equal(a[labels])
    assert not subcuber.matmul(a.triu(), a.triu()).tril(-1).any()


@on_backends("torch_cpu")
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_pack_has_a_scheme_only_if_one_is_asked_for(backend, dtype):
    b = backend.torch.zeros(8192, 8192, dtype=getattr(backend.torch, dtype))
    assert "_plain_" in subcuber.pack(b).kernel and "_plain_" in subcuber.pack(b, max_level=2).kernel
    assert "_sw_" in subcuber.pack(b, accuracy="norm").kernel and "_sw_" in subcuber.pack(b, level=1).kernel
