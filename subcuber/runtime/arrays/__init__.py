"""The array libraries that `matmul` takes, behind one interface."""

import sys
from functools import lru_cache

import numpy as np

from subcuber.errors import OperandError
from subcuber.runtime.arrays.base import ArrayInfo, Library

__all__ = ["ArrayInfo", "Library", "library_of"]


def library_of(array: object) -> Library:
    """No library is imported that the caller has not imported already."""
    kind: type = type(array)
    return _library_for(kind)


@lru_cache(maxsize=64)
def _library_for(kind: type) -> Library:
    if issubclass(kind, np.ndarray):
        from subcuber.runtime.arrays.numpy_arrays import NUMPY

        return NUMPY
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        from subcuber.runtime.arrays.torch_tensors import TORCH

        return TORCH
    if (cupy := sys.modules.get("cupy")) and issubclass(kind, cupy.ndarray):
        from subcuber.runtime.arrays.cupy_arrays import CUPY

        return CUPY
    if (jax := sys.modules.get("jax")) and issubclass(kind, jax.core.Tracer):
        raise OperandError(
            "under jax.jit and JAX's other transforms, arrays have no memory to multiply: "
            "keep `a @ b`, and start the program with `subcuber run -- python ...`"
        )
    if hasattr(kind, "__dlpack__") and hasattr(kind, "__dlpack_device__"):
        from subcuber.runtime.arrays.dlpack_arrays import ARRAY_API, BARE_DLPACK

        return ARRAY_API if hasattr(kind, "__array_namespace__") else BARE_DLPACK
    raise OperandError(f"a {kind.__name__} is not a NumPy, PyTorch, CuPy or other DLPack array")
