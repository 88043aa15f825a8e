"""The op under autocast. `torch.library.register_autocast` would fix one dtype, and cast a weight in every call."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from subcuber.runtime.arrays.torch_tensors import PLAIN_TYPES, is_traced
from subcuber.torch.op import LIBRARY, matmul_op


def autocast_dtype(tensor: Tensor) -> torch.dtype:
    """The dtype in which `torch.matmul` would take this tensor, which is on the CPU or a CUDA device."""
    device_type = "cuda" if tensor.is_cuda else "cpu"
    if torch.is_autocast_enabled(device_type) and tensor.is_floating_point() and tensor.dtype is not torch.float64:
        return torch.get_autocast_dtype(device_type)
    return tensor.dtype


def autocast(tensor: Tensor) -> Tensor:
    """A weight is cast once in an autocast region, and PyTorch's own ops share that copy."""
    dtype = autocast_dtype(tensor)
    if dtype is tensor.dtype:
        return tensor
    if is_traced() or type(tensor) not in PLAIN_TYPES or not (tensor.is_leaf and tensor.requires_grad):
        return tensor.to(dtype)
    empty = tensor.new_empty((0, 0), dtype=dtype)
    spy = Tensor._make_subclass(_CastSpy, empty)
    torch.addmm(tensor, spy, empty)
    return vars(spy)["cast"]


class _CastSpy(Tensor):
    """Autocast's cache has no Python interface. As an operand of `addmm`, this keeps what the addend was cast to."""

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, operands: Any, options: Any = None) -> Tensor:  # type: ignore[override]
        addend, spy, empty = operands
        spy.cast = addend
        return empty.clone()


@torch.compiler.disable
def _kernel(device_type: str, *arguments: Any) -> Tensor:
    cast = [autocast(each) if isinstance(each, Tensor) else each for each in arguments]
    with torch.autocast(device_type, enabled=False):
        return matmul_op(*cast)


LIBRARY.impl("matmul", partial(_kernel, "cuda"), "AutocastCUDA")
LIBRARY.impl("matmul", partial(_kernel, "cpu"), "AutocastCPU")
