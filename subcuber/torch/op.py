"""The op `subcuber::matmul`, which is alpha a b + bias on matrices or batches of them: its schema and its kernels."""

import math
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.flop_counter import register_flop_formula

from subcuber.calls.multiply import multiply
from subcuber.calls.operands import product_shape
from subcuber.errors import OperandError
from subcuber.runtime.arrays.torch_tensors import TORCH, TORCH_DTYPES, pytorch_rounds_more
from subcuber.spec.dtypes import NUMPY_NAMES
from subcuber.spec.problem import ALIGNMENT
from subcuber.torch.offload import REMEMBERED_PRODUCTS, LayerSizes, should_offload, with_settings
from subcuber.torch.options import SCHEMA, OpOptions

# `torch.library.custom_op` would bring its own autograd kernel, which drops forward-mode tangents without a word.
LIBRARY = torch.library.Library("subcuber", "DEF")
LIBRARY.define(f"matmul(Tensor a, Tensor b, Tensor? bias=None, {SCHEMA}) -> Tensor", tags=torch.Tag.pt2_compliant_tag)
matmul_op = torch.ops.subcuber.matmul.default
LIBRARY.impl("matmul", torch.library.fallthrough_kernel, "Conjugate")  # or PyTorch would copy a conjugated view


@torch.library.impl("subcuber::matmul", "CompositeExplicitAutograd", lib=LIBRARY)
@torch.compiler.disable
def _kernel(a: Tensor, b: Tensor, bias: Tensor | None = None, *arguments: Any) -> Tensor:
    _check(a, b, bias)
    options = OpOptions(*arguments)
    return layer_product(a, b, bias, options) if options.as_layer else _product(a, b, bias, options)


def _product(a: Tensor, b: Tensor, bias: Tensor | None, options: OpOptions) -> Tensor:
    if bias is not None and (not bias.is_contiguous() or bias.is_conj() or bias.data_ptr() % ALIGNMENT):
        bias = TORCH.dense_copy(bias, bias.shape)
    request = options.request() if options.scheme else _known_request(options)  # a scheme's file may change
    return multiply(TORCH, a, b, None, request, options.factor, int(bias is not None), bias=bias)


_known_request = lru_cache(maxsize=256)(OpOptions.request)


def layer_product(a: Tensor, b: Tensor, bias: Tensor | None, options: OpOptions) -> Tensor:
    if a.ndim > 2 and b.ndim == 2:
        # It stays a tensor of its own. An in-place operation on a view would lose the view's hooks.
        return layer_product(a.flatten(0, -2), b, bias, options).resize_(*a.shape[:-1], b.shape[1])
    a, b = _by_lines(a), _by_lines(b)
    sizes = _sizes(a.shape, b.shape, a.stride(-1) == 1, b.stride(-1) == 1)
    device, dtype = a.device, a.dtype
    coarse = pytorch_rounds_more(dtype)
    if options.factor != 1 or should_offload(device, dtype, sizes, options, coarse):
        return _product(a, b, bias, with_settings(options, device, dtype, coarse))
    if b.ndim == 2:
        return functional.linear(a, b.mT, bias)
    return (a @ b if bias is None else a @ b + bias).contiguous()


@lru_cache(maxsize=REMEMBERED_PRODUCTS)
def _sizes(a_shape: torch.Size, b_shape: torch.Size, a_by_rows: bool, b_by_rows: bool) -> LayerSizes:
    shape = product_shape(a_shape, b_shape)
    transposes = "".join("n" if by_rows else "t" for by_rows in (a_by_rows, b_by_rows))
    return LayerSizes(shape.m, shape.n, shape.k, math.prod(shape.batch), transposes)


def _by_lines(matrix: Tensor) -> Tensor:
    """Copies a matrix that has neither dense rows nor dense columns, as PyTorch would for cuBLAS."""
    strides = matrix.stride()[-2:]
    return matrix if 1 in strides and 0 not in strides else matrix.contiguous()


@torch.library.register_fake("subcuber::matmul", lib=LIBRARY)
def _fake(a: Tensor, b: Tensor, bias: Tensor | None = None, *options: Any) -> Tensor:
    _check(a, b, bias)
    return a.new_empty(product_shape(a.shape, b.shape).result)


@register_flop_formula(torch.ops.subcuber.matmul)
def _flops(a_shape: torch.Size, *others: Any, out_shape: torch.Size, **options: Any) -> int:
    """Counts the operations of the classical product, so that a model's count does not change when it is converted."""
    return 2 * math.prod(out_shape) * a_shape[-1]


def _check(a: Tensor, b: Tensor, bias: Tensor | None) -> None:
    if a.ndim < 2 or b.ndim < 2:
        raise OperandError(f"the op multiplies matrices, and got shapes {tuple(a.shape)} and {tuple(b.shape)}")
    if a.dtype not in TORCH_DTYPES:
        raise OperandError(f"a has dtype {a.dtype}: use one of {NUMPY_NAMES}")
    for name, other in (("b", b), ("bias", bias)):
        if other is not None and (other.dtype != a.dtype or other.device != a.device):
            raise OperandError(f"a is {a.dtype} on {a.device}, but {name} is {other.dtype} on {other.device}")
    if bias is not None and bias.shape != b.shape[-1:]:
        raise OperandError(f"bias has shape {tuple(bias.shape)}, but the product has {b.shape[-1]} columns")
