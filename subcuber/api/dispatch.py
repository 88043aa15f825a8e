"""Which calls on PyTorch's tensors must go through its dispatcher. This module never imports PyTorch."""

import sys
from typing import Any


def needs_dispatcher(*arrays: Any) -> bool:
    """Whether autograd, autocast, a compiler or a tensor subclass would miss a direct launch."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(arrays[0], torch.Tensor):
        return False
    if torch.compiler.is_compiling():
        return True
    for array in arrays:
        if type(array) is torch.Tensor or type(array) is torch.nn.Parameter:
            if array.is_meta or (array.requires_grad and torch.is_grad_enabled()):
                return True
        elif array is not None and isinstance(array, torch.Tensor):
            return True
    return bool(
        torch.is_autocast_enabled("cuda" if arrays[0].is_cuda else "cpu")
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or torch.autograd.forward_ad._current_level >= 0
    )


def carries_gradient(array: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor) and array.requires_grad and torch.is_grad_enabled()
