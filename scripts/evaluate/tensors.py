"""Races of calls on PyTorch tensors, as a user's program makes them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

import subcuber
from kernel_runner.telemetry import Telemetry
from scripts.evaluate.experiment import Scale
from subcuber.choice.chooser import candidates
from subcuber.errors import ToolchainError
from subcuber.runtime.compiling.build import Build
from subcuber.runtime.driver.device import Device
from subcuber.runtime.params import Pointers
from subcuber.runtime.timing import SWING_MS, Effort, Workload, race
from subcuber.spec import Accuracy, DType, Problem, Request

Call = Callable[[], object]
STOCK, OURS = "PyTorch", "SubCuber"
WHOLE_SWINGS = Effort(settle_ms=100, timed_ms=SWING_MS)
EFFORTS = {Scale.TINY: Effort(0, 0, 1, rounds=1), Scale.QUICK: WHOLE_SWINGS, Scale.FULL: WHOLE_SWINGS}


def gpu() -> torch.device:
    if not torch.cuda.is_available():
        raise ToolchainError(f"this experiment needs PyTorch with CUDA, and PyTorch {torch.__version__} finds no GPU")
    return torch.device("cuda")


def torch_type(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.numpy_name)


def normal(dtype: DType, *shape: int) -> Tensor:
    return torch.randn(shape, device=gpu(), dtype=torch_type(dtype))


def stock(a: Tensor, b: Tensor, c: Tensor) -> Call:
    return partial(torch.mm, a, b, out=c)


def ours(a: Tensor, b: Tensor, c: Tensor, **options: Any) -> Call:
    return partial(subcuber.matmul, a, b, c, **options)


def enqueuing(gemm: Callable[[Pointers, int], None], *tensors: Tensor) -> Call:
    """Calls it on the addresses of A, B, C and perhaps a workspace, and on PyTorch's current stream."""
    return lambda: gemm(Pointers(*(each.data_ptr() for each in tensors)), torch.cuda.current_stream().cuda_stream)


@contextmanager
def allowing_tf32(is_allowed: bool) -> Iterator[None]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high" if is_allowed else "highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


def with_schemes(dtype: DType, tf32: bool = False) -> dict[str, Any]:
    """The options under which "auto" may take a scheme. The 16-bit types and TF32 get one only on request."""
    return {"accuracy": Accuracy.ROW} if dtype.size == 2 or tf32 else {}


def builds_for(problem: Problem, device: Device, **options: Any) -> list[Build]:
    """What a call with these options compiles: one kernel, or none where it takes cuBLAS."""
    chosen = next(candidates(problem, device.profile, Request(**options))).kernel
    return [Build(chosen, problem.layouts)] if chosen else []


def choice_for(problem: Problem, device: Device, **options: Any) -> dict[str, Any]:
    """The columns that say what such a call runs."""
    for kernel, _ in builds_for(problem, device, **options):
        return {"kernel": kernel.name, "level": kernel.level, "groups": kernel.variant.plane_groups}
    return {"kernel": f"cublas_{problem.dtype}", "level": 0}


def distance(result: Tensor, expected: Tensor) -> float:
    return ((result.to(expected.dtype) - expected).norm() / expected.norm()).item()


def raced(calls: Mapping[str, Call], device: Device, effort: Effort) -> dict[str, dict[str, Any]]:
    """A row for each call, by its label. The speed-ups are over the first."""
    with Telemetry(device) as telemetry:
        timings = race(device, [Workload(partial(_on_stream, call)) for call in calls.values()], effort)
    clock, power = telemetry.medians()
    return {
        label: {"label": label, "median_ms": timing.median_ms, "spread": timing.spread}
        | {"speedup": timings[0].median_ms / timing.median_ms, "sm_clock_mhz": clock, "power_w": power}
        for label, timing in zip(calls, timings, strict=True)
    }


def _on_stream(call: Call, stream: int) -> None:
    with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
        call()
