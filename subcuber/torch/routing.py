"""`subcuber.matmul` and `subcuber.pack`, for calls that PyTorch's dispatcher must see."""

from typing import Any

import torch
from torch import Tensor

from subcuber.calls.multiply import mixed_kinds, multiply_arrays
from subcuber.calls.operands import product_shape
from subcuber.calls.options import with_scheme
from subcuber.calls.pack import Packed, make_pack
from subcuber.errors import OperandError
from subcuber.runtime.arrays.torch_tensors import PLAIN_TYPES, TORCH, is_traced
from subcuber.spec import Request
from subcuber.torch.derivatives import refuse_derivatives
from subcuber.torch.op import matmul_op
from subcuber.torch.options import as_scalar, op_options
from subcuber.torch.update_op import update_op

UNTRACEABLE = "a tracer, a dispatch mode or a torch.func transform is active, and cannot see"


def dispatched_matmul(
    a: Tensor, b: Any, out: Any, request: Request, scheme: Any, alpha: complex, beta: complex, stream: int | None
) -> Tensor:
    if out is not None or isinstance(b, Packed):
        return _without_autograd(a, b, out, request, scheme, alpha, beta, stream)
    if not isinstance(b, Tensor):
        raise mixed_kinds(a, "b", b)
    if stream is not None:
        with TORCH.entering(stream, a):
            return dispatched_matmul(a, b, None, request, scheme, alpha, beta, None)
    arguments = op_options(request, scheme, as_scalar("alpha", alpha, a.dtype, request.modulus))
    if a.ndim > 1 and b.ndim > 1:
        return matmul_op(a, b, None, *arguments)
    shape = product_shape(a.shape, b.shape).result
    a, b = a if a.ndim > 1 else a.unsqueeze(0), b if b.ndim > 1 else b.unsqueeze(1)
    return torch.ops.aten._unsafe_view.default(matmul_op(a, b, None, *arguments), shape)


@torch.compiler.disable
def dispatched_pack(b: Tensor, request: Request, scheme: Any, stream: int | None) -> Packed:
    if is_traced():
        raise OperandError(f"{UNTRACEABLE} a pack being made: pass the matrix itself to matmul")
    refuse_derivatives("a pack", b=b)
    _refuse_subclasses("a pack", b=b)
    return make_pack(b, with_scheme(request, scheme), stream)


@torch.compiler.disable
def _without_autograd(
    a: Tensor, b: Any, out: Any, request: Request, scheme: Any, alpha: complex, beta: complex, stream: int | None
) -> Tensor:
    """A call with `out` or a pack. As with PyTorch's own `out=`, autocast does not apply."""
    feature, traced = "a packed b" if out is None else "out=", is_traced()
    if traced and isinstance(b, Packed):
        raise OperandError(f"{UNTRACEABLE} a product with a pack: pass the matrix itself")
    refuse_derivatives(feature, a=a, b=b, out=out)
    if not traced:
        _refuse_subclasses(feature, a=a, b=b, out=out)
        return multiply_arrays(a, b, out, with_scheme(request, scheme), alpha, beta, stream)
    for name, array in (("b", b), ("out", out)):
        if not isinstance(array, Tensor):
            raise mixed_kinds(a, name, array)
    if stream is not None:
        with TORCH.entering(stream, a):
            return _without_autograd(a, b, out, request, scheme, alpha, beta, None)
    alpha = as_scalar("alpha", alpha, a.dtype, request.modulus)
    beta = as_scalar("beta", beta, a.dtype, request.modulus)
    return out.copy_(update_op(out, a, b, beta, *op_options(request, scheme, alpha)))


def _refuse_subclasses(feature: str, **arrays: Any) -> None:
    for name, array in arrays.items():
        if isinstance(array, Tensor) and type(array) not in PLAIN_TYPES:
            raise OperandError(f"{name} is a {type(array).__name__}, and {feature} needs plain tensors")
