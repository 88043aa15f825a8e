"""`subcuber compile`."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from subcuber.cli import options
from subcuber.cli.products import ProductKind
from subcuber.errors import ScheduleError, ToolchainError
from subcuber.spec import F32, Accuracy, DType, Gpu, Kernel, Layout, Layouts, Problem
from subcuber.spec.dtypes import DTYPES, FLOATS
from subcuber.spec.gpus import HOPPER, gpu_named
from subcuber.spec.profile import H100
from subcuber.spec.rules import check_runs_on
from subcuber.spec.schedule import ALL_LEVELS

if TYPE_CHECKING:
    from subcuber.scheme import Scheme


@click.command("compile")
@options.kernel
@options.gpu
@click.option("--dtype", type=options.DTYPE, help="If left out, f16, bf16, f32 and f64; with --modulus, i32 and i64.")
@click.option("--level", "levels", type=options.LEVELS, help="0 to 3, a list, or all.")
@options.regex
@options.schemes
@options.schedule
@options.product
@click.option("--unaligned", is_flag=True, help="For any sizes, strides and addresses, in place of --layout.")
@options.streams
@options.kernel_accuracy
@options.max_workspace
@click.option("--standalone", is_flag=True, help="Export one kernel as a folder for a C++ project.")
@click.option("--skip-unsupported", is_flag=True, help="If this CUDA cannot target the GPU, say so and succeed.")
@click.option("-o", "--output", default="build/kernels", help="A folder, or - to print one kernel's source.")
def compile_command(
    name: str | None,
    gpu: Gpu | None,
    dtype: DType | None,
    levels: Sequence[int] | None,
    regex: re.Pattern[str] | None,
    schemes: Sequence["Scheme"],
    schedule: Path | None,
    product: ProductKind,
    layout: str,
    unaligned: bool,
    streams: int,
    accuracy: Accuracy | None,
    max_workspace: int | None,
    standalone: bool,
    skip_unsupported: bool,
    output: str,
) -> None:
    """Write each selected kernel's CUDA source and cubin. Needs no GPU."""
    from subcuber.cli import choosing

    if name:
        kernel = choosing.named_kernel(name, schemes, schedule, product, gpu, dtype, levels)
        kernels = choosing.giving([kernel], accuracy)
        if regex and not regex.search(kernels[0].name):
            raise click.UsageError(f"{kernels[0].name} does not match --kernel_regex={regex.pattern}")
        if not gpu:  # the GPU present if it is of the kernel's family, and otherwise that family's first
            device, family = choosing.present_card(is_needed=False), kernel.schedule.gpu
            check_runs_on(kernel, gpu := device.gpu if device and device.gpu.family == family else gpu_named(family))
    else:
        gpu = gpu or (device.gpu if (device := choosing.present_card(is_needed=True)) else HOPPER)
        kernels = _matching(gpu, _dtypes(dtype, product, schedule), product, levels, regex, schemes, schedule, accuracy)
    choosing.warn_of_unused(kernels, schemes, streams)
    if max_workspace is not None and not standalone:
        warnings.warn("--max_workspace is not used: only a --standalone export has a launcher to keep it", stacklevel=1)
    layouts = Layouts(Layout.ANY, Layout.ANY, Layout.ANY) if unaligned else Layouts.transposing(layout)
    kernels = [kernel.on_streams(streams) for kernel in kernels]
    if output == "-":
        if standalone:
            raise click.UsageError("--standalone writes a folder, which cannot go to stdout: name one with --output")
        return _print(_only(kernels, "--output=- prints"), layouts, gpu)
    folder = options.FOLDER.convert(output, None, None)
    if standalone:
        return _export(_only(kernels, "--standalone exports"), layouts, gpu, folder, max_workspace)
    _compile(kernels, layouts, gpu, folder, skip_unsupported)


def _dtypes(given: DType | None, product: ProductKind, schedule: Path | None) -> Sequence[DType]:
    """The dtypes to compile. A schedule file is compiled in all that it names and that the product can have."""
    if given:
        product.check(given)
        return [given]
    if product.tf32:
        product.check(F32)
        return [F32]
    if product.modulus:
        return [dtype for dtype in DTYPES if dtype.is_integer]
    return [dtype for dtype in DTYPES if not (product.gram and dtype.is_integer)] if schedule else FLOATS


def _matching(
    gpu: Gpu,
    dtypes: Sequence[DType],
    product: ProductKind,
    levels: Sequence[int] | None,
    regex: re.Pattern[str] | None,
    schemes: Sequence["Scheme"],
    schedule: Path | None,
    accuracy: Accuracy | None,
) -> list[Kernel]:
    """Kernels that these schemes cannot have are skipped, with the reason, unless that leaves none."""
    from subcuber.cli.choosing import giving, refusal
    from subcuber.kernels.catalog import list_kernels

    levels = levels or ([len(schemes)] if schemes else ALL_LEVELS)
    listed = (kernel for each in dtypes for kernel in list_kernels(gpu, each, levels, schemes, schedule, product.tf32))
    matching = product.kernels(kernel for kernel in listed if not regex or regex.search(kernel.name))
    refusals = {kernel: refusal(kernel) for kernel in giving(matching, accuracy)}
    if all(refusals.values()):
        among = f"{gpu.name} is selected in {', '.join(map(str, dtypes))}"
        nothing = ScheduleError(f"no kernel for {among}; `kernel_runner --list` prints the names")
        raise next(filter(None, refusals.values()), nothing)
    for kernel, error in refusals.items():
        if error:
            click.echo(f"Skipping {kernel.name}: {error}", err=True)
    return [kernel for kernel, error in refusals.items() if not error]


def _only(kernels: Sequence[Kernel], action: str) -> Kernel:
    if len(kernels) > 1:
        raise ScheduleError(
            f"{action} one kernel, and {len(kernels)} are selected: name one, as in "
            f"--kernel={next((kernel for kernel in kernels if kernel.level), kernels[0]).name}"
        )
    return kernels[0]


def _print(kernel: Kernel, layouts: Layouts, gpu: Gpu) -> None:
    from subcuber.cli.kernel_files import source_of
    from subcuber.kernels.planner import derive_plan

    plan = derive_plan(kernel, layouts)
    if plan.fallback:
        warnings.warn("the guard's fallback kernel is a second source, which only a folder gets", stacklevel=1)
    click.echo(source_of(plan, plan, gpu.target), nl=False)


def _export(kernel: Kernel, layouts: Layouts, gpu: Gpu, folder: Path, max_workspace: int | None) -> None:
    from subcuber.choice.variants import fitted
    from subcuber.export import export_standalone
    from subcuber.kernels.planner import derive_plan

    plan = derive_plan(kernel, layouts)
    if max_workspace is not None:  # raises where even the smallest product would pass the cap
        fitted(kernel, Problem.row_major(kernel.dtype, 1, 1, 1), H100, max_workspace)
    export_standalone(plan, gpu.target, folder, max_workspace)
    click.echo(f"{kernel.name} for {gpu.target} is in {click.format_filename(folder)}")


def _compile(kernels: Sequence[Kernel], layouts: Layouts, gpu: Gpu, folder: Path, skip_unsupported: bool) -> None:
    from subcuber.cli.kernel_files import write_kernels
    from subcuber.runtime.compiling.build import Build
    from subcuber.runtime.compiling.toolchain import find_toolchain

    toolchain = find_toolchain()
    try:
        toolchain.check_target(gpu.target)
    except ToolchainError as error:
        if not skip_unsupported:
            raise
        return click.echo(f"Skipping the {gpu.name} kernels: {error}", err=True)
    write_kernels([Build(kernel, layouts) for kernel in kernels], gpu.target, folder)
