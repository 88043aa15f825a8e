"""Compiles Strassen-like schemes into CUDA kernels for large matrix products."""

import importlib
from typing import TYPE_CHECKING, Any

from subcuber.errors import SubcuberError

if TYPE_CHECKING:
    from subcuber.api import matmul, pack
    from subcuber.scheme import Scheme, load_scheme

# `torch` is left out, so that a star import neither needs PyTorch nor hides it.
__all__ = ["Scheme", "SubcuberError", "load_scheme", "matmul", "pack"]

_HOMES = {"matmul": "api", "pack": "api", "Scheme": "scheme", "load_scheme": "scheme"}


def __getattr__(name: str) -> Any:
    """Names are imported on first use: sympy, CUDA's bindings and PyTorch are each slow to load."""
    if name == "torch":
        return importlib.import_module("subcuber.torch")
    if name not in _HOMES:
        raise AttributeError(f"module 'subcuber' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"subcuber.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
