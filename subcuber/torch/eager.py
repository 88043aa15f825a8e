"""A layer in plain eager mode. It goes around the dispatcher, which would double its time on the host."""

from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext

from subcuber.runtime.arrays.torch_tensors import PLAIN_TYPES, is_traced
from subcuber.torch.op import layer_product, matmul_op
from subcuber.torch.options import OpOptions


def is_plain_eager(*tensors: Tensor | None) -> bool:
    """Whether nothing but reverse-mode autograd needs to see a product of these, and no compiler awaits new frames."""
    if is_traced() or forward_ad._current_level >= 0 or get_eval_frame_callback() is not None:
        return False
    if torch._C._is_any_autocast_enabled() or torch._C._autograd._profiler_enabled():
        return False
    for depth in range(torch._C._len_torch_function_stack()):
        if type(torch._C._get_function_stack_at(depth)) is not DeviceContext:
            return False
    return all(each is None or (type(each) in PLAIN_TYPES and torch._C._has_storage(each)) for each in tensors)


def eager_layer(input: Tensor, matrix: Tensor, bias: Tensor | None, options: OpOptions) -> Tensor:
    """`input @ matrix + bias`, for real tensors that fit and are `is_plain_eager`. The input's rows are dense."""
    if torch.is_grad_enabled():
        return super(torch.autograd.Function, SubcuberLinear).apply(input, matrix, bias, options)
    return layer_product(input, matrix, bias, options)


class SubcuberLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, matrix: Tensor, bias: Tensor | None, options: OpOptions) -> Tensor:
        ctx.options, ctx.by_columns = options, matrix.stride(0) == 1
        ctx.set_materialize_grads(False)
        # Each operand serves only the other's gradient.
        ctx.save_for_backward(input if matrix.requires_grad else None, matrix if input.requires_grad else None)
        return layer_product(input, matrix, bias, options)

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Tensor | None, ...]:
        if grad is None:
            return None, None, None, None
        input, matrix = ctx.saved_tensors
        is_direct = is_plain_eager(grad, input, matrix) and not torch.is_grad_enabled()
        product = layer_product if is_direct else _op_product
        wants_input, wants_matrix, wants_bias, _ = ctx.needs_input_grad
        *leading, width = grad.shape
        rows = grad.reshape(count := grad.shape[:-1].numel(), width)
        of_input = of_matrix = None
        if wants_input:
            of_input = product(rows, matrix.t(), None, ctx.options).reshape(*leading, matrix.size(0))
        if wants_matrix:  # it gets the matrix's layout, or autograd would copy it
            inputs = input.reshape(count, input.size(-1))
            left, right = (rows, inputs) if ctx.by_columns else (inputs, rows)
            of_matrix = product(left.t(), right, None, ctx.options)
            of_matrix = of_matrix.t() if ctx.by_columns else of_matrix
        return of_input, of_matrix, rows.sum(0) if wants_bias else None, None


def _op_product(a: Tensor, b: Tensor, bias: None, options: OpOptions) -> Tensor:
    return matmul_op(a, b, bias, *options)
