"""Compiles the kernels of a training step side by side, when its forward pass first needs one."""

import math
from contextlib import suppress
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from subcuber.choice.chooser import candidates
from subcuber.errors import SubcuberError
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.arrays.torch_tensors import PLAIN_TYPES, TORCH_DTYPES, is_traced, pytorch_rounds_more
from subcuber.runtime.compiling.build import Build, compile_parts
from subcuber.spec import Problem
from subcuber.torch.autocast import autocast_dtype
from subcuber.torch.offload import (
    REMEMBERED_PRODUCTS,
    LayerSizes,
    layer_products,
    profile_of,
    should_offload,
    with_settings,
)
from subcuber.torch.options import OpOptions

# Of layers that were converted and may not have run yet: the arguments of `_products` after m.
_expected: set[tuple[int, int, bool, bool]] = set()


def expect(inputs: int, outputs: int, by_rows: bool, trains_matrix: bool) -> None:
    """The next layer to compile takes this one's kernels along, as they would be for its own number of rows."""
    _expected.add((inputs, outputs, by_rows, trains_matrix))


def precompile(input: Tensor, matrix: Tensor, options: tuple[Any, ...]) -> None:
    """For the layer `input @ matrix`. It only fills the cache, so a wrong guess costs time and changes no result."""
    if is_traced() or not (torch.is_grad_enabled() and (input.requires_grad or matrix.requires_grad)):
        return
    if type(input) in PLAIN_TYPES and type(matrix) in PLAIN_TYPES:
        dtype = autocast_dtype(input)
        layer = math.prod(input.shape[:-1]), *matrix.shape, matrix.stride(1) == 1, matrix.requires_grad
        _compile_step(input.device, dtype, layer, options, pytorch_rounds_more(dtype))


def _products(m: int, k: int, n: int, by_rows: bool, trains_matrix: bool) -> tuple[LayerSizes, ...]:
    """A first layer has no gradient of its input, but the next has, and most often takes the same kernel for it."""
    return layer_products(m, k, n, by_rows)[: 2 + trains_matrix]


@lru_cache(maxsize=REMEMBERED_PRODUCTS)
def _compile_step(
    device: torch.device, dtype: torch.dtype, layer: tuple[Any, ...], fields: tuple[Any, ...], coarse: bool
) -> None:
    if (profile := profile_of(device)) is None:
        return
    options, builds, others = OpOptions(*fields), set(), _expected.copy()
    _expected.difference_update(others)
    with suppress(SubcuberError):  # the product that needs a kernel reports its error, or goes to cuBLAS
        request = with_settings(options, device, dtype, coarse).request()
        for sizes in (each for own in (layer[1:], *others) for each in _products(layer[0], *own)):
            if 0 not in sizes and should_offload(device, dtype, sizes, options, coarse):
                problem = Problem.dense(TORCH_DTYPES[dtype], *sizes)
                if kernel := next(candidates(problem, profile, request)).kernel:
                    builds.add(Build(kernel, problem.layouts))
        _compile(frozenset(builds), profile.gpu.target)


@lru_cache(maxsize=256)  # many sizes take the same kernels
def _compile(builds: frozenset[Build], target: str) -> None:
    parts = {(part.kernel, part.layouts): part for build in builds for part in derive_plan(*build).parts}
    compile_parts(list(parts.values()), target)
