"""An implementation that calls `subcuber.matmul` on PyTorch tensors, as a user's program does."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

import subcuber
from kernel_runner.implementations import Implementation
from scripts.evaluate.tensors import gpu, torch_type, with_schemes
from subcuber.choice.chooser import candidates, kernel_for_pack
from subcuber.kernels.catalog import classical_kernel
from subcuber.runtime.driver.device import Device
from subcuber.runtime.params import Pointers
from subcuber.spec import Problem, Request


def through_matmul(problem: Problem, device: Device, packed: bool = False) -> Implementation:
    """It has the name of what the call will choose. The problem is row-major."""
    asked = problem, device.profile, Request(packed=packed, **with_schemes(problem.dtype))
    chosen = kernel_for_pack(*asked) if packed else next(candidates(*asked)).kernel
    load = partial(_Matmul, packed)
    if chosen:
        return Implementation(chosen.name, load, chosen)
    return Implementation(f"cublas_{problem.dtype}", load, classical_kernel(problem.dtype))


class _Matmul:
    workspace_bytes = 0  # the call takes it from PyTorch

    def __init__(self, packed: bool, problem: Problem, device: Device) -> None:
        self._packed, self._problem, self._options = packed, problem, with_schemes(problem.dtype)
        self._bound: tuple[Pointers, int] | None = None

    def prepare(self, pointers: Pointers, stream: int) -> None:
        m, n, k = self._problem.m, self._problem.n, self._problem.k
        if self._bound != (pointers, stream):
            torch.cuda.empty_cache()  # PyTorch keeps each stream's workspaces apart
            self._tensors = self._view(pointers.a, m, k), self._view(pointers.b, k, n), self._view(pointers.c, m, n)
            self._bound = pointers, stream
        a, b, c = self._tensors
        self._arguments = a, subcuber.pack(b, stream=stream, **self._options) if self._packed else b, c

    def __call__(self, pointers: Pointers, stream: int) -> None:
        subcuber.matmul(*self._arguments, stream=stream, **self._options)

    def _view(self, address: int, rows: int, cols: int) -> Any:
        """The view is made by way of bytes, since the interface has no bf16."""
        dtype = self._problem.dtype
        interface = {"shape": (rows, cols * dtype.size), "typestr": "|u1", "data": (address, False), "version": 3}
        data = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=gpu())
        return data.view(torch_type(dtype))
