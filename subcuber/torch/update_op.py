"""The op `subcuber::update`, which is alpha a b + beta c in a new tensor.

A tracer cannot see a kernel write to `out`. It sees this op instead, and then a copy into `out`.
"""

from typing import Any

import torch
from torch import Tensor

from subcuber.calls.multiply import multiply
from subcuber.calls.operands import product_shape
from subcuber.errors import OperandError
from subcuber.runtime.arrays.torch_tensors import TORCH
from subcuber.torch.derivatives import refuse_derivatives
from subcuber.torch.op import LIBRARY
from subcuber.torch.options import SCHEMA, OpOptions

LIBRARY.define(
    f"update(Tensor c, Tensor a, Tensor b, Scalar beta, {SCHEMA}) -> Tensor", tags=torch.Tag.pt2_compliant_tag
)
update_op = torch.ops.subcuber.update.default


@torch.library.impl("subcuber::update", "CompositeExplicitAutograd", lib=LIBRARY)
@torch.compiler.disable
def _kernel(c: Tensor, a: Tensor, b: Tensor, beta: complex, *arguments: Any) -> Tensor:
    options = OpOptions(*arguments)
    result = TORCH.dense_copy(c, c.shape) if beta else c.new_empty(c.shape)
    return multiply(TORCH, a, b, result, options.request(), options.factor, beta)


@torch.library.register_fake("subcuber::update", lib=LIBRARY)
def _fake(c: Tensor, a: Tensor, b: Tensor, *others: Any) -> Tensor:
    shape = product_shape(a.shape, b.shape).result
    if c.shape != shape:
        raise OperandError(f"out has shape {tuple(c.shape)}, but the product has shape {shape}")
    return c.new_empty(c.shape)


@torch.compiler.disable
def _autograd(keys: torch.DispatchKeySet, c: Tensor, a: Tensor, b: Tensor, *others: Any) -> Tensor:
    """A graph that was traced on plain tensors may later be run on ones that have derivatives."""
    refuse_derivatives("out=", a=a, b=b, out=c)
    with torch._C._AutoDispatchBelowAutograd():
        return update_op.redispatch(keys & torch._C._after_autograd_keyset, c, a, b, *others)


LIBRARY.impl("update", _autograd, "Autograd", with_keyset=True)
LIBRARY.impl("update", torch.library.fallthrough_kernel, "Conjugate")
