"""The `kernel_runner` command."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from kernel_runner import options
from kernel_runner.problems import LAYOUTS, dense_problem
from kernel_runner.records import as_csv, as_json
from kernel_runner.results import Result, Status
from kernel_runner.run import run_on_gpu, run_without_gpu
from kernel_runner.selection import Selection
from kernel_runner.telemetry import describe_machine
from subcuber.dtypes import DType, dtype_named
from subcuber.errors import DeviceError, SubcuberError
from subcuber.files import write_atomically
from subcuber.gpus import HOPPER, Gpu, gpu_named
from subcuber.plan.catalog import ALL_LEVELS, DEFAULT_SCHEMES
from subcuber.plan.schedule import MAX_STREAMS
from subcuber.runtime.device import Device, get_device
from subcuber.runtime.timing import Effort

INTERRUPTED = 130


class Read(click.ParamType):
    """A value that one function reads."""

    def __init__(self, name: str, read: Callable[[str], Any]) -> None:
        self.name, self._read = name, read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._read(value)
        except (ValueError, SubcuberError) as error:
            self.fail(str(error), param, ctx)


SIZES = Read("sizes", options.read_sizes)
OUTPUT = Read("file", options.read_output_path)
Choice = partial(click.Choice, case_sensitive=False)
option = partial(click.option, show_default=True)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "token_normalize_func": str.lower})
@option(
    "--m", type=SIZES, default="8192", help="Rows of A: a size, a list, or a range (4096:16384:4096, 1024:8192:x2)."
)
@option("--n", type=SIZES, help="Columns of B; as --m if left out. Lists advance together.")
@option("--k", type=SIZES, help="Columns of A; as --m if left out.")
@option("--experts", "--groups", type=click.IntRange(1, options.MAX_SIZE), default=1, help="Products in a batch.")
@option("--dtype", type=Read("dtype", dtype_named), default="f32", help="f16, bf16, f32 or f64.")
@option("--layout", type=Choice(LAYOUTS), default="nn", help="For A, then B: n is row-major, and t column-major.")
@option(
    "--gpu_arch",
    "gpu",
    type=Read("gpu", gpu_named),
    help="Whose kernels: volta, ampere, ada, hopper or blackwell. If left out, the GPU present, or else hopper.",
)
@option(
    "--strassen_level",
    "--level",
    "levels",
    type=Read("level", options.read_levels),
    help="0 to 3, a list, or all. If left out, the number of schemes given, or else all.",
)
@option("--kernel_regex", "regex", type=Read("regex", options.read_regex), help="Searches the kernels' names.")
@option("--scheme", "schemes", multiple=True, help="A built-in's name or a file; once for each level, outermost first.")
@option("--key", "keys", multiple=True, help="Picks a scheme from a .npz archive, as in 2,3,4.")
@option("--schedule", type=click.Path(path_type=Path), help="A TOML file of schedules, in place of the built-in ones.")
@option("--streams", type=click.IntRange(1, MAX_STREAMS), default=1, help="For the stream and cublas_leaf families.")
@option("--packed_b", is_flag=True, help="Make B's presums ahead of the timed call.")
@option("--scaling", is_flag=True, help="Balance A's rows and B's columns by powers of two.")
@option("--iterations", type=click.IntRange(min=1), default=1, help="The fewest timed calls in a round.")
@option("--warmup", type=click.IntRange(min=0), default=1, help="The fewest untimed calls before them.")
@option("--device", "mode", type=Choice(("auto", "cuda", "cpu")), default="auto", help="cpu only compiles and checks.")
@option("--list", "only_list", is_flag=True, help="Print the selected kernels' names, and compile nothing.")
@option("--json", "json_path", type=OUTPUT, help="Write the results as JSON.")
@option("--csv", "csv_path", type=OUTPUT, help="Write the results as CSV.")
@option(
    "--plot", "plot_path", type=Read("file", options.read_plot_path), help="Draw the speed-ups: .png, .svg or .pdf."
)
def command(
    m: list[int],
    n: list[int] | None,
    k: list[int] | None,
    experts: int,
    dtype: DType,
    layout: str,
    gpu: Gpu | None,
    levels: Sequence[int] | None,
    regex: re.Pattern[str] | None,
    schemes: Sequence[str],
    keys: Sequence[str],
    schedule: Path | None,
    streams: int,
    packed_b: bool,
    scaling: bool,
    iterations: int,
    warmup: int,
    mode: str,
    only_list: bool,
    json_path: Path | None,
    csv_path: Path | None,
    plot_path: Path | None,
) -> int:
    """Compile kernels, check each one's output, and race those that are right against cuBLAS."""
    try:
        problems = [dense_problem(dtype, *sizes, experts, layout) for sizes in options.combine_sizes(m, n, k)]
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    device, why_not = _find_device(mode)
    gpu = gpu or (device.gpu if device else HOPPER)
    levels = levels or ([len(schemes)] if schemes else ALL_LEVELS)
    stack = options.read_schemes(schemes, keys)
    selection = Selection(gpu, dtype, levels, regex, stack, schedule, streams, packed_b, scaling)
    if only_list:
        click.echo("\n".join(entrant.name for entrant in selection.selected()))
        return 0
    if device:
        results = run_on_gpu(problems, selection.entrants(), gpu, device, Effort(warmup=warmup, iterations=iterations))
    else:
        results = run_without_gpu(problems, selection.entrants(), gpu, why_not)
    if json_path or csv_path or plot_path:
        context = describe_machine(device) | {"gpu_arch": gpu.name, "schemes": list(schemes or DEFAULT_SCHEMES)}
        _write_reports(results, context, json_path, csv_path, plot_path)
    return int(any(result.status is Status.WRONG for result in results))


def _find_device(mode: str) -> tuple[Device | None, str]:
    """The GPU, or why there is none."""
    if mode == "cpu":
        return None, "--device=cpu"
    try:
        return get_device(), ""
    except DeviceError as error:
        if mode == "cuda":
            raise DeviceError(f"--device=cuda needs a GPU, and {error}") from None
        return None, str(error)


def _write_reports(
    results: Sequence[Result], context: Mapping[str, Any], json: Path | None, csv: Path | None, plot: Path | None
) -> None:
    contents = {path: encode(results, context) for path, encode in ((json, as_json), (csv, as_csv)) if path}
    if plot and (timed := [result for result in results if result.speedup]):
        from kernel_runner.plot import draw  # matplotlib is optional

        contents[plot] = draw(timed, context["device"], options.plot_format(plot))
    elif plot:
        click.echo(f"Nothing was timed, so {plot} is not drawn.", err=True)
    for path, content in contents.items():
        try:
            write_atomically(path, content)
        except OSError as error:
            raise click.ClickException(f"{path}: {error.strerror}") from None


def main(arguments: Sequence[str] | None = None) -> None:
    """Every error that is raised on purpose ends as one line on stderr."""
    try:
        status = command.main(arguments, "kernel_runner", standalone_mode=False)
    except click.ClickException as error:
        status = _complain(error.format_message(), error.exit_code)
    except SubcuberError as error:
        status = _complain(str(error), 1)
    except click.Abort:
        status = INTERRUPTED
    sys.exit(status)


def _complain(message: str, status: int) -> int:
    click.echo(f"kernel_runner: {' '.join(message.split())}", err=True)
    return status
