"""All that hooks into PyTorch: its op `torch.ops.subcuber.matmul`, which importing this registers, and layers on it."""

from subcuber.torch import autocast, derivatives, onnx, op, update_op, vmap  # noqa: F401 (each registers its part)
from subcuber.torch.conversion import convert
from subcuber.torch.linear import Linear

__all__ = ["Linear", "convert"]
