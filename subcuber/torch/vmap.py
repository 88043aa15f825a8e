"""The op under `torch.vmap`: the mapped dimension becomes the first batch dimension of one call."""

from typing import Any

import torch
from torch import Tensor

from subcuber.torch.op import LIBRARY, matmul_op
from subcuber.torch.options import OpOptions


@torch.library.register_vmap("subcuber::matmul", lib=LIBRARY)
def _mapped(
    info: Any, mapped_dims: tuple[Any, ...], a: Tensor, b: Tensor, bias: Tensor | None = None, *options: Any
) -> tuple[Tensor, int]:
    a_dim, b_dim, bias_dim = (*mapped_dims, None)[:3]
    a_ndim, b_ndim = a.ndim - (a_dim is not None), b.ndim - (b_dim is not None)

    def mapped_first(tensor: Tensor, dim: int | None) -> Tensor:
        """Broadcasting aligns the last dimensions, so the mapped one must precede all of the other operand's."""
        if dim is None:
            return tensor
        missing = max(a_ndim, b_ndim) + 1 - tensor.ndim
        return tensor.movedim(dim, 0)[(slice(None), *[None] * missing)]

    a, b, fused_bias = mapped_first(a, a_dim), mapped_first(b, b_dim), bias if bias_dim is None else None
    if OpOptions(*options).as_layer and b_dim is not None and b_ndim == 2:
        # An ensemble of layers. Each weight meets all of its rows at once, and so is not copied for each sequence.
        rows = a.flatten(-a_ndim, -2)
        result = matmul_op(rows, b.flatten(0, -3), fused_bias, *options).unflatten(1, a.shape[-a_ndim:-1])
    else:
        result = matmul_op(a, b, fused_bias, *options)
    if bias is not None and bias_dim is not None:
        result = result + mapped_first(bias, bias_dim).to(result.dtype)
    return result, 0
