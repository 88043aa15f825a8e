"""One run of the command: goes through the problems, and prints a table for each."""

from collections.abc import Sequence

import click

from kernel_runner.dry_run import dry_run
from kernel_runner.implementations import Implementation
from kernel_runner.results import Result
from kernel_runner.table import COMPILED, TIMED, format_table
from subcuber.runtime.compiling.toolchain import find_toolchain
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.spec import Gpu, Problem
from subcuber.spec.gpus import HOPPER, gpu_named


def run_on_gpu(
    problems: Sequence[Problem], implementations: Sequence[Implementation], gpu: Gpu, device: Device, effort: Effort
) -> list[Result]:
    # These import cuBLAS's bindings, which is slow.
    from kernel_runner.bench import check_fits
    from kernel_runner.measure import measure

    find_toolchain().check_target(device.target)
    for problem in problems:
        check_fits(problem, device, implementations[0].kernel.variant.gram)
    click.echo(f"Device: {device.name} ({device.target}, {device.multiprocessors} SMs)")
    family = gpu_named(gpu.family)
    if family.capability < device.capability and family is not HOPPER:
        click.echo(f"This card is newer than {family.name}: {family.name}'s source is compiled for {device.target}.")
    elif gpu is not device.gpu:
        click.echo(f"This card is not {gpu.name}: the kernels that it can run are compiled for {device.target}.")
    results = []
    for problem in problems:
        results += (rows := measure(problem, implementations, device, effort))
        click.echo(f"\n{format_table(rows, TIMED)}")
    return results


def run_without_gpu(
    problems: Sequence[Problem], implementations: Sequence[Implementation], gpu: Gpu, why: str
) -> list[Result]:
    find_toolchain().check_target(gpu.target)
    click.echo(f"No GPU ({why}), so nothing is timed.")
    click.echo(f"Kernels are compiled for {gpu.target}, and their Plans checked on the interpreter at a reduced size.")
    results = []
    for problem in problems:
        results += (rows := dry_run(problem, implementations, gpu))
        click.echo(f"\n{format_table(rows, COMPILED)}")
    return results
