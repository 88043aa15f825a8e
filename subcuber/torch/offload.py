"""Whether a layer's product goes to one of our kernels, or stays PyTorch's own."""

from functools import lru_cache
from typing import NamedTuple

import torch

from subcuber.choice.calibrations import suggest_calibrating
from subcuber.choice.chooser import candidates, cublas_seconds
from subcuber.errors import DeviceError
from subcuber.runtime.arrays.torch_tensors import TORCH_DTYPES
from subcuber.runtime.driver.device import get_device
from subcuber.spec import Problem, Profile
from subcuber.torch.options import OpOptions

REMEMBERED_PRODUCTS = 4096
# A product of ours holds the host about this long, through autograd and the op. In a shorter one the GPU would wait.
HOST_SECONDS = 120e-6


class LayerSizes(NamedTuple):
    """The arguments of `Problem.dense` after the dtype."""

    m: int
    n: int
    k: int
    batch: int
    transposes: str


def layer_products(m: int, k: int, n: int, by_rows: bool) -> tuple[LayerSizes, LayerSizes, LayerSizes]:
    """The product of m x k by k x n, and those for its two gradients. `by_rows` is for a row-major matrix."""
    forward, to_input = ("nn", "nt") if by_rows else ("nt", "nn")
    to_matrix = LayerSizes(k, n, m, 1, "tn") if by_rows else LayerSizes(n, k, m, 1, "tn")
    return LayerSizes(m, n, k, 1, forward), LayerSizes(m, k, n, 1, to_input), to_matrix


def with_settings(options: OpOptions, device: torch.device, dtype: torch.dtype, coarse: bool) -> OpOptions:
    """A layer takes TF32 where PyTorch's own would."""
    return options._replace(tf32=True) if coarse and dtype is torch.float32 and device.type == "cuda" else options


def should_offload(
    device: torch.device, dtype: torch.dtype, sizes: LayerSizes, options: OpOptions, coarse: bool
) -> bool:
    """Whether the product is ours to compute. `coarse` is what `pytorch_rounds_more` says."""
    if options.level is not None or options.kernel_name or options.encoding:
        return True
    options = with_settings(options, device, dtype, coarse)
    if coarse and device.type == "cuda" and not (options.tf32 and options.accuracy != "element"):
        # PyTorch's product is then the faster one, and too coarse only for a caller who asked for this accuracy.
        return options.accuracy == "element"
    return kernel_wins(device, dtype, sizes, options)


@lru_cache(maxsize=REMEMBERED_PRODUCTS)
def kernel_wins(device: torch.device, dtype: torch.dtype, sizes: LayerSizes, options: OpOptions) -> bool:
    profile = profile_of(device)
    if profile is None or 0 in sizes:
        return False
    problem, request = Problem.dense(TORCH_DTYPES[dtype], *sizes), options.request()
    if profile.is_measured and cublas_seconds(problem, profile, request) < HOST_SECONDS:
        return False
    suggest_calibrating(problem, profile, request)
    return next(candidates(problem, profile, request)).kernel is not None


def profile_of(device: torch.device) -> Profile | None:
    """Returns None for the CPU, and for a GPU that we have no kernels for. ROCm's devices are called "cuda" too."""
    if device.type != "cuda" or torch.version.hip:
        return None
    try:
        return get_device(device.index).profile
    except DeviceError:
        return None
