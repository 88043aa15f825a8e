"""The options of `kernel_runner`, and the order of its work."""

import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import click

from kernel_runner.cli.reports import describe_schemes, read_plot_output, write_reports
from kernel_runner.cli.run import run_on_gpu, run_without_gpu
from kernel_runner.cli.selection import Selection
from kernel_runner.implementations import ignore_emulation_variables
from kernel_runner.results import Status
from kernel_runner.telemetry import describe_machine
from subcuber.cli import options
from subcuber.cli.outputs import Output, check_distinct
from subcuber.cli.products import ProductKind
from subcuber.cli.shell import SETTINGS
from subcuber.errors import DeviceError, NoDeviceError
from subcuber.runtime.driver.device import Device, get_device
from subcuber.runtime.timing import SUSTAINED
from subcuber.scheme import Scheme
from subcuber.spec import Accuracy, Gpu, Problem
from subcuber.spec.gpus import HOPPER
from subcuber.spec.schedule import ALL_LEVELS

FIGURE = options.Read("file", read_plot_output)
DIAGONAL_ROOM = 1.05  # a long sum of k squares of normal data stays under this many times k
MODES = click.Choice(("auto", "cuda", "cpu"), case_sensitive=False)


@click.command(context_settings=SETTINGS)
@options.problems
@options.gpu
@click.option(
    "--strassen_level",
    "--level",
    "levels",
    type=options.LEVELS,
    help="0 to 3, a list, or all. If left out, the number of schemes given, or else all.",
)
@options.regex
@options.schemes
@options.schedule
@options.streams
@click.option("--packed_b", is_flag=True, help="Make B's presums ahead of the timed call.")
@options.kernel_accuracy
@click.option("--scaling", is_flag=True, help="Guard floating-point schemes too: an accuracy of at least row.")
@options.max_workspace
@click.option("--iterations", type=click.IntRange(min=1), default=1, help="The fewest timed calls in a round.")
@click.option("--warmup", type=click.IntRange(min=0), default=1, help="The fewest untimed calls before them.")
@click.option("--device", "mode", type=MODES, default="auto", help="cpu only compiles and checks.")
@click.option("--list", "only_list", is_flag=True, help="Print the selected kernels' names, and compile nothing.")
@click.option("--json", type=options.OUTPUT, help="Write the results as JSON; - is stdout.")
@click.option("--csv", type=options.OUTPUT, help="Write the results as CSV; - is stdout.")
@click.option("--plot", type=FIGURE, help="Draw the speed-ups: .png, .svg or .pdf.")
def command(
    problems: Sequence[Problem],
    product: ProductKind,
    gpu: Gpu | None,
    levels: Sequence[int] | None,
    regex: re.Pattern[str] | None,
    schemes: Sequence[Scheme],
    schedule: Path | None,
    streams: int,
    packed_b: bool,
    accuracy: Accuracy | None,
    scaling: bool,
    max_workspace: int | None,
    iterations: int,
    warmup: int,
    mode: str,
    only_list: bool,
    json: Output | None,
    csv: Output | None,
    plot: Output | None,
) -> int:
    """Compile kernels, check each one's output, and race those that are right against cuBLAS."""
    reports = {option: output for option, output in (("--json", json), ("--csv", csv), ("--plot", plot)) if output}
    if only_list and reports:
        raise click.UsageError(f"--list runs nothing, so {next(iter(reports))} would have no results to write")
    dtype = problems[0].dtype
    if product.gram and packed_b:
        raise click.UsageError("with --gram, B is A and cannot be made ahead, so it contradicts --packed_b")
    if product.gram and (k := max(problem.k for problem in problems)) * DIAGONAL_ROOM > dtype.largest:
        raise click.UsageError(f"a Gram matrix of normal data has about k on its diagonal, and k={k} overflows {dtype}")
    if plot and dtype.is_integer:
        raise click.UsageError(f"--plot draws speed-ups, and {dtype} has no baseline")
    sources = options.scheme_sources()
    check_distinct(reports, [*(path for source in sources for path in source.files), *filter(None, [schedule])])
    ignore_emulation_variables()
    device, why_not = _find_device("cpu" if only_list and gpu and mode == "auto" else mode)
    gpu = gpu or (device.gpu if device else HOPPER)
    levels = levels or ([len(schemes)] if schemes else ALL_LEVELS)
    selection = Selection(
        gpu, dtype, levels, regex, schemes, schedule, streams, packed_b, scaling, accuracy, max_workspace, product
    )
    if only_list:
        click.echo("\n".join(selection.names()))
        return 0
    implementations = selection.implementations()
    # A report on stdout has it to itself, so that another program can read it.
    with redirect_stdout(sys.stderr if any(output.is_stdout for output in reports.values()) else sys.stdout):
        if device:
            effort = SUSTAINED._replace(warmup=warmup, iterations=iterations)
            results = run_on_gpu(problems, implementations, gpu, device, effort)
        else:
            results = run_without_gpu(problems, implementations, gpu, why_not)
    if reports:
        context = (
            describe_machine(device) | {"gpu_arch": gpu.name} | describe_schemes(sources, implementations, results)
        )
        write_reports(reports, results, context)
    return int(any(result.status is Status.WRONG for result in results))


def _find_device(mode: str) -> tuple[Device | None, str]:
    """The GPU, or why there is none. One that is there but cannot be used is an error."""
    if mode == "cpu":
        return None, "--device=cpu"
    try:
        return get_device(), ""
    except NoDeviceError as error:
        if mode == "cuda":
            raise DeviceError(f"--device=cuda needs a GPU, and {error}") from None
        return None, str(error)
    except DeviceError as error:
        raise DeviceError(f"the GPU cannot be used: {error}; --device=cpu compiles and checks without it") from None
