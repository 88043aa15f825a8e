"""What the commands that select kernels share: the rules that a selection must meet before anything is compiled."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from subcuber.cli.products import ProductKind
from subcuber.errors import DeviceError, ScheduleError
from subcuber.kernels.catalog import DEFAULT_SCHEMES, built_in_entries, find_kernel
from subcuber.kernels.planner import draft_plan
from subcuber.runtime.driver.device import Device, present_device
from subcuber.scheme import Scheme, load_scheme
from subcuber.spec.dtypes import DType
from subcuber.spec.gpus import Gpu
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Layouts
from subcuber.spec.rules import check_kernel, check_runs_on
from subcuber.spec.schedule import Family, Kernel
from subcuber.spec.stability import check_coefficients


def device_if_usable() -> Device | None:
    """For a command that has been told what to plan for, and so is not stopped by a busy GPU."""
    try:
        return present_device()
    except DeviceError:
        return None


def named_kernel(
    name: str,
    schemes: Sequence[Scheme],
    schedule: Path | None,
    product: ProductKind,
    gpu: Gpu | None,
    dtype: DType | None,
    levels: Sequence[int] | None,
) -> Kernel:
    """The kernel of --kernel. Each of the last three options is None, or must agree with it."""
    kernel = product.kernel(find_kernel(name, schemes, schedule))
    if dtype and dtype != kernel.dtype:
        raise click.UsageError(f"{kernel.name} multiplies {kernel.dtype}, which --dtype={dtype} contradicts")
    product.check(kernel.dtype)
    if product.tf32 and not kernel.precision.is_coarse:
        raise click.UsageError(f"{kernel.name} is not a TF32 kernel, which --tf32 contradicts")
    if not product.kernels([kernel]):
        own = kernel.encoding.name
        raise click.UsageError(f"{kernel.name} has the encoding {own}, which --encoding={product.encoding} contradicts")
    if levels and kernel.level not in levels:
        typed = ",".join(map(str, levels))
        raise click.UsageError(f"{kernel.name} has level {kernel.level}, which --level={typed} contradicts")
    if gpu:
        check_runs_on(kernel, gpu)
    if error := refusal(kernel):
        raise error
    return kernel


def refusal(kernel: Kernel) -> ScheduleError | None:
    """Why these schemes cannot have this schedule, if so. It is quick, since it seldom has to plan."""
    innermost = replace(kernel, schemes=kernel.schemes[-1:])
    try:
        check_kernel(kernel)
        if not kernel.rounds_sums:  # such a Plan is quick to draft
            draft_plan(kernel, Layouts())
            return None
        check_coefficients(kernel.schemes, kernel.precision.operand)
        # Only a Plan tells how many sums `tile` keeps in registers, and only its innermost level keeps any there.
        if kernel.schedule.family is Family.TILE and not _is_built_in(kernel):
            draft_plan(innermost, Layouts())
    except ScheduleError as error:
        return ScheduleError(re.sub(rf"\b{re.escape(innermost.name)}\b", kernel.name, str(error)))
    return None


def giving(kernels: Sequence[Kernel], accuracy: Accuracy | None) -> list[Kernel]:
    """Those that can keep this promise, with the guard that it takes. If none can, raises the first one's reason."""
    if accuracy is None:
        return list(kernels)
    able = [kernel for kernel in kernels if kernel.can_give(accuracy)]
    return [kernel.giving(accuracy) for kernel in able or kernels]


def warn_of_unused(kernels: Sequence[Kernel], schemes: Sequence[Scheme], streams: int) -> None:
    """These options contradict nothing, but one who gave them would expect them to matter."""
    if len(schemes) > (deepest := max((kernel.level for kernel in kernels), default=0)):
        level = deepest + 1
        warnings.warn(f"the --scheme of level {level} is not used: no selected kernel is that deep", stacklevel=1)
    if streams > 1 and all(kernel.on_streams(streams).variant.streams == 1 for kernel in kernels):
        warnings.warn("--streams is not used: no floating-point stream or cublas_leaf kernel is selected", stacklevel=1)


def _is_built_in(kernel: Kernel) -> bool:
    has_default_scheme = kernel.schemes[-1] in map(load_scheme, DEFAULT_SCHEMES)
    return has_default_scheme and (kernel.schedule, kernel.level) in built_in_entries()
