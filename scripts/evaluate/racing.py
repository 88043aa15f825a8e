"""Steps that are one race of `kernel_runner`, so every implementation is checked before it is timed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from kernel_runner.implementations import Implementation, baselines
from kernel_runner.results import Status
from scripts.evaluate.experiment import Claim, Record, Trial, where
from subcuber.choice.variants import useful_splits
from subcuber.runtime.compiling.build import Build
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import SUSTAINED, Effort
from subcuber.spec import Kernel, Problem

BASELINES = ("cuBLAS", "cuBLASLt")
BRIEF = Effort(heat_ms=300, settle_ms=50, timed_ms=100)  # for races that are many, or that no claim rests on


def race_step(
    problem: Problem,
    implementations: Mapping[str, Implementation],
    device: Device,
    effort: Effort = SUSTAINED,
    note: str = "",
) -> Trial:
    """`implementations` are by label. The baselines race beside them."""
    field = dict(zip(BASELINES, baselines(problem.dtype), strict=True)) | dict(implementations)

    def run() -> list[dict[str, Any]]:
        from kernel_runner.measure import measure  # loading cuBLAS is slow

        results = measure(problem, list(field.values()), device, effort)
        return [{"label": label, **asdict(result)} for label, result in zip(field, results, strict=True)]

    builds = [Build(kernel, problem.layouts) for each in field.values() for kernel in _kernels(each, problem, device)]
    libraries = [(each.name, partial(each.build, problem, device.target)) for each in field.values() if each.build]
    return Trial(f"{problem}{note}", run, builds, libraries, problem.dtype)


def _kernels(implementation: Implementation, problem: Problem, device: Device) -> list[Kernel]:
    """The kernels that a race compiles for it."""
    kernel = implementation.kernel
    if implementation.is_generated:
        kernel = implementation.fitted_to(problem, device.profile).kernel
        return [kernel.using(split_k=parts) for parts in useful_splits(kernel, problem, device.multiprocessors)]
    return [kernel] if implementation.name == kernel.name else []


def correctness(rows: Sequence[Record]) -> Iterator[Claim]:
    yield Claim("implementations that failed a check", len(where(rows, status=Status.WRONG)), at_most=0)
