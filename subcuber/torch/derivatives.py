"""The op's derivatives, in reverse and in forward mode.

They sit at the dispatcher's Autograd key, as a built-in op's do. `torch.func` sends an op through that key once
for each of its nested transforms, so those work too, also in compiled and exported graphs.
"""

import math
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import statically_known_true

from subcuber.errors import OperandError
from subcuber.runtime.arrays.torch_tensors import is_traced
from subcuber.torch.op import LIBRARY, matmul_op


class _Dispatch(NamedTuple):
    """What the dispatcher needs to go on with a call, below autograd."""

    keys: torch.DispatchKeySet
    options: tuple[Any, ...]
    reverse_mode: bool
    forward_mode: bool


class SubcuberMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, bias: Tensor | None, call: _Dispatch) -> Tensor:
        ctx.options, ctx.a_shape, ctx.b_shape = call.options, a.shape, b.shape
        ctx.a_by_columns, ctx.b_by_columns = _is_column_major(a), _is_column_major(b)
        ctx.set_materialize_grads(False)
        # Each operand serves only the other's gradient.
        ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)
        ctx.save_for_forward(a, b)
        # A Function turns both modes off in here, but an outer transform of `torch.func` has yet to see the op.
        with (
            torch.set_grad_enabled(call.reverse_mode),
            forward_ad._set_fwd_grad_enabled(call.forward_mode),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            result = matmul_op.redispatch(call.keys & torch._C._after_autograd_keyset, a, b, bias, *call.options)
        ctx.result_shape = result.shape
        return result

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Tensor | None, ...]:
        def product(left: Tensor, right: Tensor, by_columns: bool) -> Tensor:
            """A gradient gets its operand's layout, as with `torch.mm`. Otherwise autograd would copy it."""
            if by_columns:
                return matmul_op(right.mT, left.mT, None, *options).mT
            return matmul_op(left, right, None, *options)

        grad_a = grad_b = grad_bias = None
        if grad is None:
            return None, None, None, None
        a, b = (each.conj() if grad.is_complex() and each is not None else each for each in ctx.saved_tensors)
        options = [each.conjugate() if isinstance(each, complex) else each for each in ctx.options]
        wants_a, wants_b, wants_bias, _ = ctx.needs_input_grad
        if wants_bias:
            grad_bias = grad.sum(tuple(range(grad.ndim - 1)))
        if any(statically_known_true(stride == 0) for stride in grad.stride()):
            # The gradient of a sum is one broadcast value, which cuBLAS cannot take and a kernel would be compiled for.
            grad = grad.contiguous()
        if wants_a:
            grad_a = product(grad, b.mT, ctx.a_by_columns and b.ndim == 2).sum_to_size(ctx.a_shape)
        if wants_b and len(ctx.b_shape) == 2:
            # The sum over the batch is then part of the product, and is neither stored nor rounded.
            grad_b = product(_rows(a).mT, _rows(grad), ctx.b_by_columns)
        elif wants_b:
            grad_b = product(a.mT, grad, False).sum_to_size(ctx.b_shape)
        return grad_a, grad_b, grad_bias, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        of_a, of_b, of_bias, _ = tangents
        # An outer `torch.func.jvp` differentiates these products. This level must not, so its tangents are left out.
        with forward_ad._set_fwd_grad_enabled(True):
            a, b = (forward_ad.unpack_dual(each, level=0).primal for each in ctx.saved_tensors)
            pairs = [(left, right) for left, right in ((of_a, b), (a, of_b)) if left is not None and right is not None]
            terms = [matmul_op(left, right, None, *ctx.options) for left, right in pairs]
            if of_bias is not None:
                terms.append(of_bias if terms else of_bias.expand(ctx.result_shape).clone())
            return reduce(torch.add, terms)


def refuse_derivatives(feature: str, **arrays: Any) -> None:
    """For the features that have none, so that a gradient or a tangent is never dropped in silence."""
    for name, array in arrays.items():
        if isinstance(array, Tensor) and array.requires_grad and torch.is_grad_enabled():
            raise OperandError(f"{name} requires grad, and {feature} does not support autograd: pass {name}.detach()")
        if isinstance(array, Tensor) and forward_ad.unpack_dual(array).tangent is not None:
            raise OperandError(f"{name} has a forward-mode tangent, and {feature} does not support autograd")


def _rows(batch: Tensor) -> Tensor:
    """`flatten` would do, but `torch.autograd.grad(is_grads_batched=True)` has no rule for it."""
    return batch.reshape(math.prod(batch.shape[:-1]), batch.shape[-1])


def _is_column_major(operand: Tensor) -> bool:
    """Asks nothing of a symbolic size that would make the compiler specialize on it."""
    return [statically_known_true(stride == 1) for stride in operand.stride()] == [True, False]


def _has_derivative(tensor: Tensor) -> bool:
    # PyTorch has one level of forward mode. A compiled graph enters it without telling `forward_ad`.
    return (tensor.requires_grad and torch.is_grad_enabled()) or torch._unpack_dual(tensor, 0)[1] is not None


@torch.compiler.disable
def _autograd(keys: torch.DispatchKeySet, a: Tensor, b: Tensor, bias: Tensor | None = None, *options: Any) -> Tensor:
    if not (is_traced() or _has_derivative(a) or _has_derivative(b) or (bias is not None and _has_derivative(bias))):
        with torch._C._AutoDispatchBelowAutograd():  # a Function would cost more host time than a small product
            return matmul_op.redispatch(keys & torch._C._after_autograd_keyset, a, b, bias, *options)
    call = _Dispatch(keys, options, torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled())
    # `Function.apply` would hand the call back to `torch.func`, which is already at work on it.
    with enable_single_level_autograd_function():
        return super(torch.autograd.Function, SubcuberMatmul).apply(a, b, bias, call)


LIBRARY.impl("matmul", _autograd, "Autograd", with_keyset=True)
