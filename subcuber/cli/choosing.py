"""What the commands that select kernels share: the rules that a selection must meet before anything is compiled."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from subcuber.choice.admission import in_best_encodings, promise_with
from subcuber.cli.products import ProductKind
from subcuber.errors import DeviceError, ScheduleError
from subcuber.kernels.catalog import DEFAULT_SCHEMES, built_in_entries, find_kernel, list_kernels
from subcuber.kernels.planner import draft_plan
from subcuber.runtime.driver.device import Device, present_device
from subcuber.scheme import Scheme, load_scheme
from subcuber.spec import Accuracy, DType, Family, Gpu, Kernel, Layouts, Profile, Request
from subcuber.spec.rules import check_kernel, check_runs_on
from subcuber.spec.schedule import MAX_LEVEL
from subcuber.spec.stability import check_coefficients


def present_card(is_needed: bool) -> Device | None:
    """A busy GPU does not stop a command that has been told what to plan for."""
    with suppress(*() if is_needed else (DeviceError,)):
        return present_device()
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


def listed(
    profile: Profile, dtype: DType, request: Request, schemes: Sequence[Scheme], file: Path | None
) -> list[Kernel]:
    """The kernels of a schedule file, or of one scheme for each level, as `matmul` would take them."""
    deepest, gpu = MAX_LEVEL if request.max_level is None else request.max_level, profile.gpu
    if request.level is None and len(schemes) > deepest:
        raise click.UsageError(f"--scheme asks for level {len(schemes)}, which --max_level={deepest} contradicts")
    levels = [request.level] if request.level is not None else [len(schemes)] if schemes else range(deepest + 1)
    product = ProductKind.of(request, dtype)
    if not (kernels := product.kernels(list_kernels(gpu, dtype, levels, schemes, file, product.tf32))):
        raise ScheduleError(f"there is no {dtype} kernel for {gpu.name} at level {', '.join(map(str, levels))}")
    kernels = [kernel for kernel in kernels if not refusal(kernel)] or kernels
    return as_in_matmul(in_best_encodings(kernels, request, profile) or kernels, request)


def as_in_matmul(kernels: Sequence[Kernel], request: Request) -> list[Kernel]:
    return giving(kernels, promise_with(kernels, request, kernels[0].dtype))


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
    """Returns the kernels that can keep this promise, each with its guard. If none can, raises the first's reason."""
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
