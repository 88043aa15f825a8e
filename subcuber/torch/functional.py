"""`F.linear`, through the op where that gains something."""

import math
import sys
import warnings
from functools import lru_cache
from itertools import compress
from typing import Any

import torch
from torch import Tensor, strided
from torch._C import (
    DisableTorchFunction,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _pop_torch_function_stack,
    _push_on_torch_function_stack,
)
from torch._subclasses import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.compiler import is_dynamo_compiling
from torch.fx.experimental.symbolic_shapes import has_static_value
from torch.nn import functional

from subcuber.runtime.arrays.torch_tensors import PLAIN_TYPES, TORCH_DTYPES, pytorch_rounds_more
from subcuber.torch.autocast import autocast, autocast_dtype
from subcuber.torch.eager import eager_layer, is_plain_eager
from subcuber.torch.offload import REMEMBERED_PRODUCTS, layer_products, should_offload
from subcuber.torch.op import matmul_op
from subcuber.torch.options import OpOptions
from subcuber.torch.precompile import precompile

# A traced graph serves many sizes. It holds the op if a kernel wins at this one, and the op decides in each call.
ASSUMED_SIZE = 16384
USUAL_OPTIONS = tuple(OpOptions(as_layer=True))
LEAST_MULTIPLICATIONS = 2**26  # fewer take less than our host time on any card

# Other subclasses, such as quantized weights, give `F.linear` their own meaning and know nothing of the op.
KNOWN_TYPES: tuple[type, ...] = (*PLAIN_TYPES, FakeTensor, FunctionalTensor)
if torch.distributed.is_available():
    from torch.distributed.tensor import DTensor

    from subcuber.torch import sharding  # noqa: F401 (registers the op's rules for DTensor)

    KNOWN_TYPES += (DTensor,)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None, options: tuple[Any, ...]) -> Tensor:
    """`options` are the fields of OpOptions. PyTorch gets whatever the op does not take, mistakes included."""
    if is_small(input, weight.size(0), options) or (result := _product(input, weight, bias, options, False)) is None:
        return functional.linear(input, weight, bias)
    return result


def conv1d(input: Tensor, weight: Tensor, bias: Tensor, options: tuple[Any, ...]) -> Tensor:
    """The same for a weight with a row for each input, which its own layer gives to `torch.addmm`."""
    if is_small(input, weight.size(-1), options) or (result := _product(input, weight, bias, options, True)) is None:
        return torch.addmm(bias, input.view(-1, input.size(-1)), weight).view(*input.shape[:-1], weight.size(1))
    return result


def is_small(input: Tensor, outputs: int, options: tuple[Any, ...]) -> bool:
    """A small model is bound by the host, so it gets a test that takes a fraction of a microsecond."""
    if options != USUAL_OPTIONS or type(input) is not Tensor or is_dynamo_compiling() or _is_tracing():
        return False
    if not _is_torch_function_mode_enabled():
        return input.numel() * outputs < LEAST_MULTIPLICATIONS
    mode = _pop_torch_function_stack()  # most often a default device; `DisableTorchFunction` takes 2 us
    try:
        return input.numel() * outputs < LEAST_MULTIPLICATIONS
    finally:
        _push_on_torch_function_stack(mode)


def _product(
    input: Tensor, weight: Tensor, bias: Tensor | None, options: tuple[Any, ...], by_rows: bool
) -> Tensor | None:
    """Returns None where PyTorch is to compute it."""
    if not is_plain_eager(input, weight, bias):
        if not _is_ours(input, weight.mT if by_rows else weight, bias, options) or torch.onnx.is_in_onnx_export():
            return None
        matrix = _cast(weight)
        return _by_op(input, matrix if by_rows else matrix.t(), bias, options)  # ONNX cannot translate a traced `mT`
    with DisableTorchFunction():  # a default device would otherwise take each attribute through Python
        if not _is_ours(input, weight.mT if by_rows else weight, bias, options):
            return None
        matrix = weight if by_rows else weight.t()
        if input.ndim == 1 or input.stride(-1) != 1 or input.is_complex():
            return _by_op(input, matrix, bias, options)
        precompile(input, matrix, options)
        return eager_layer(input, matrix, bias, OpOptions(*options))


def _is_ours(input: Tensor, weight: Tensor, bias: Tensor | None, options: tuple[Any, ...]) -> bool:
    return _gains(input, weight, options) and _fits(input, weight, bias) and not _is_intercepted()


def _is_intercepted() -> bool:
    """Whether other code counts on seeing the stock call, as sharded training does. PyTorch's own modes know the op."""
    if functional.linear is not torch._C._nn.linear:
        return True
    modes = torch.overrides._get_current_function_mode_stack()
    return any(not type(mode).__module__.startswith("torch.") for mode in modes)


def _cast(weight: Tensor) -> Tensor:
    """Only the parameter itself has a cached cast, and not its transpose. A trace must not fix the dtype."""
    return weight if torch.jit.is_tracing() else autocast(weight)


def _by_op(input: Tensor, matrix: Tensor, bias: Tensor | None, options: tuple[Any, ...]) -> Tensor:
    if torch.compiler.is_exporting():
        _warn_of_quantization()
    precompile(input, matrix, options)
    if input.ndim == 1:
        return matmul_op(input.unsqueeze(0), matrix, bias, *options)[0].clone()
    return matmul_op(input, matrix, bias, *options)


@torch.compiler.assume_constant_result
def _warn_of_quantization() -> None:
    if "torchao.quantization.pt2e.quantize_pt2e" in sys.modules:
        message = (
            "torchao's export quantization skips the layers that subcuber has converted: export the stock model for it"
        )
        warnings.warn(message, stacklevel=1)


def _scripted_linear(input: Tensor, weight: Tensor, bias: Tensor | None, options: Any) -> Tensor:
    """What `torch.jit.script` compiles in place of `linear`. Its result must run without Python, which the op needs."""
    return functional.linear(input, weight, bias)


vars(linear)["__prepare_scriptable__"] = lambda: _scripted_linear


def _gains(input: Tensor, weight: Tensor, options: tuple[Any, ...]) -> bool:
    """Whether a kernel takes the forward product, or one that the backward pass will need.

    This is all the host time that a small product pays, so in eager mode it is little more than one look-up.
    """
    if type(input) not in KNOWN_TYPES or type(weight) not in KNOWN_TYPES or input.is_nested:
        return False
    dtype, trains = autocast_dtype(input), torch.is_grad_enabled()
    to_input, to_weight = trains and input.requires_grad, trains and weight.requires_grad
    is_eager = not (is_dynamo_compiling() or _is_tracing())
    if is_eager and type(input) in PLAIN_TYPES and type(weight) in PLAIN_TYPES:
        coarse = pytorch_rounds_more(dtype)
        return _any_kernel(input.device, dtype, input.shape, weight.shape, to_input, to_weight, options, coarse)
    return _graph_gains(input.device, dtype, _assumed(input), _assumed(weight), to_input, to_weight, options)


def _assumed(tensor: Tensor) -> tuple[int, ...]:
    """The shape as rows and columns, with ASSUMED_SIZE for what is known only when the graph runs."""
    if torch.jit.is_tracing():
        return ASSUMED_SIZE, ASSUMED_SIZE
    sizes = (math.prod(tensor.shape[:-1]), *tensor.shape[-1:])
    return tuple(int(size) if has_static_value(size) else ASSUMED_SIZE for size in sizes)


@torch.compiler.assume_constant_result
def _graph_gains(device: torch.device, dtype: torch.dtype, *layer: Any) -> bool:
    return _any_kernel(device, dtype, *layer, pytorch_rounds_more(dtype))


@lru_cache(maxsize=REMEMBERED_PRODUCTS)
def _any_kernel(
    device: torch.device,
    dtype: torch.dtype,
    input_shape: tuple[int, ...],
    weight_shape: tuple[int, ...],
    to_input: bool,
    to_weight: bool,
    options: tuple[Any, ...],
    coarse: bool,
) -> bool:
    if dtype not in TORCH_DTYPES or TORCH_DTYPES[dtype].is_integer or len(weight_shape) != 2:
        return False
    m, (n, k) = math.prod(input_shape[:-1]), weight_shape
    needed = compress(layer_products(m, k, n, by_rows=False), (True, to_input, to_weight))
    return any(should_offload(device, dtype, sizes, OpOptions(*options), coarse) for sizes in needed)


def _fits(input: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Whether the op means for these tensors what `F.linear` does."""
    if not (input.is_cuda or input.is_cpu) or input.layout != strided or input.ndim == 0 or weight.ndim != 2:
        return False
    device, dtype = input.device, input.dtype
    for each in (weight,) if bias is None else (weight, bias):
        if type(each) not in KNOWN_TYPES or each.layout != strided or each.device != device:
            return False
        if each.dtype != dtype and autocast_dtype(each) != autocast_dtype(input):
            return False
    if torch.jit.is_tracing():  # sizes are then tensors, and comparing them warns
        return bias is None or bias.ndim == 1
    return input.shape[-1] == weight.shape[1] and (bias is None or bias.shape == weight.shape[:1])
