"""Arrays whose memory is not what it seems, and what a call may do to PyTorch's account of `out`."""

import numpy as np
import pytest
from api.support import assert_equal, fast_matmul, on_backends, operands, product

import subcuber
from subcuber.spec.dtypes import F32

in_torch = on_backends("torch_cpu", "torch_cuda")


def negated(tensor):
    """The same values, kept in memory with the opposite sign."""
    return (-tensor)._neg_view()


def through_the_op(a, b, bias=None):
    from subcuber.torch.op import matmul_op

    return matmul_op(a, b, bias, 1)


@pytest.mark.parametrize("name", ["a", "b", "out"])
def test_a_masked_array(name):
    a, b = operands(6, 6, 6, F32)
    arrays = {"a": a, "b": b, "out": np.zeros_like(a)}
    arrays[name] = np.ma.masked_array(arrays[name], mask=False)
    assert_equal(np.asarray(subcuber.matmul(**arrays), np.float64), product(a, b))
    arrays[name][1, 2] = np.ma.masked
    for call in (lambda: subcuber.matmul(**arrays), lambda: subcuber.pack(arrays[name])):
        with pytest.raises(subcuber.SubcuberError, match="masked"):
            call()


class Mod7(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return (getattr(ufunc, method)(*map(np.asarray, inputs), **options) % 7).view(Mod7)


class Tropical(np.ndarray):
    def __matmul__(self, other):
        return (self[:, :, None] + other).min(axis=1)


@pytest.mark.parametrize("kind", [Mod7, Tropical])
@pytest.mark.parametrize("name", ["a", "b", "out"])
def test_a_subclass_with_its_own_arithmetic_is_refused(kind, name):
    arrays = {each: np.full((5, 5), 6) for each in ("a", "b", "out")}
    arrays[name] = arrays[name].view(kind)
    for call in (lambda: subcuber.matmul(**arrays), lambda: subcuber.pack(arrays[name])):
        with pytest.raises(subcuber.SubcuberError, match=f"a {kind.__name__} has arithmetic of its own"):
            call()
    assert (np.asarray(arrays["out"]) == 6).all()


def test_a_subclass_with_plain_arithmetic_is_multiplied(tmp_path):
    a, b = operands(6, 6, 6, F32)
    mapped = np.memmap(tmp_path / "a", a.dtype, "w+", shape=a.shape)
    mapped[...] = a
    assert np.array_equal(subcuber.matmul(mapped, b), a @ b)


@in_torch
def test_zero_tensors(backend):
    b = backend.put(operands(64, 64, 64)[1])
    zeros = backend.torch._efficientzerotensor((64, 64), dtype=b.dtype, device=b.device)
    for result in (
        fast_matmul(zeros[8:], b),
        fast_matmul(b, zeros),
        fast_matmul(b, subcuber.pack(zeros, level=1)),
        through_the_op(zeros[8:], b, zeros[1]),
    ):
        assert not backend.get(result).any()
    with pytest.raises(subcuber.SubcuberError, match="cannot be written"):
        subcuber.matmul(b, b, zeros)


@in_torch
def test_the_negative_bit(backend):
    (a, b), (c, _) = operands(64, 64, 64), operands(64, 64, 64, seed=1)
    left, right, out = (negated(backend.put(each)) for each in (a, b, c))
    assert left.is_neg()
    assert_equal(backend.get(fast_matmul(left, backend.put(b))), product(a, b))
    assert_equal(backend.get(fast_matmul(backend.put(a), subcuber.pack(right, level=1))), product(a, b))
    assert_equal(backend.get(through_the_op(left, backend.put(b), out[0])), product(a, b) + c[0])
    assert fast_matmul(left, right, out, beta=2) is out
    assert_equal(backend.get(out.resolve_neg()), product(a, b) + 2 * c)


@on_backends("torch_cpu")
@pytest.mark.parametrize("bytes_left", [0, 4 * 81 - 1])
def test_a_tensor_whose_storage_was_freed(backend, bytes_left):
    whole, good = backend.torch.ones(9, 9), backend.torch.ones(8, 8)
    part, row = whole[1:, 1:], whole[8, 1:]
    whole.untyped_storage().resize_(bytes_left)
    for call in (
        lambda: subcuber.matmul(whole, whole),
        lambda: subcuber.matmul(part, good),
        lambda: subcuber.matmul(good, good, part),
        lambda: subcuber.pack(part),
        lambda: through_the_op(good, part),
        lambda: through_the_op(good, good, row),
    ):
        with pytest.raises(subcuber.SubcuberError, match=f"storage and has {bytes_left}: it was freed"):
            call()


@on_backends("torch_cpu")
def test_only_a_call_that_writes_out_invalidates_it_for_autograd(backend):
    weight, out = backend.torch.ones(4, 4, requires_grad=True), backend.torch.ones(4, 4)
    loss, a = (weight * out).sum(), backend.torch.ones(4, 4)
    for options in ({"b": a[:3]}, {"b": a, "kernel": "nothing"}, {"b": a, "stream": 0}):
        with pytest.raises(subcuber.SubcuberError):
            subcuber.matmul(a, out=out, **options)
    loss.backward(retain_graph=True)
    subcuber.matmul(a, a, out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@on_backends("torch_cpu")
def test_an_inference_tensor_is_written_only_in_inference_mode(backend):
    a = backend.torch.ones(4, 4)
    with backend.torch.inference_mode():
        out = subcuber.matmul(a, a, backend.torch.zeros(4, 4))
    with pytest.raises(subcuber.SubcuberError, match="inference mode"):
        subcuber.matmul(a, a, out, alpha=2)
    assert (out == 4).all() and (subcuber.matmul(out, a) == 16).all()


@in_torch
def test_deterministic_mode_fills_neither_workspace_nor_result(backend):
    from subcuber.runtime.arrays.torch_tensors import TORCH

    torch, (a, b) = backend.torch, operands(64, 64, 64)
    left, right = backend.put(a), backend.put(b)
    torch.use_deterministic_algorithms(True)
    try:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profile:
            TORCH.allocate(2**20, left)
            result = fast_matmul(left, right)
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(event.input_shapes[0] == [0] for event in profile.events() if event.name == "aten::fill_")
    assert_equal(backend.get(result), product(a, b))
