"""The reports of a run: --json, --csv and --plot."""

import importlib.util
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from kernel_runner.implementations import Implementation
from kernel_runner.records import as_csv, as_json
from kernel_runner.results import Result, Status
from subcuber.cli.outputs import Output, read_output
from subcuber.cli.values import SchemeSource
from subcuber.kernels.catalog import DEFAULT_SCHEMES
from subcuber.scheme import load_scheme

PLOT_FORMATS = ("png", "svg", "pdf")
ENCODERS = {"--json": as_json, "--csv": as_csv}


def read_plot_output(text: str) -> Output:
    if _plot_format(text) not in PLOT_FORMATS:
        raise ValueError(f"{text!r} must end in one of {', '.join(f'.{suffix}' for suffix in PLOT_FORMATS)}")
    if importlib.util.find_spec("matplotlib") is None:
        raise ValueError("a figure needs the plot extra: pip install matplotlib")
    return read_output(text)


def describe_schemes(
    given: Sequence[SchemeSource], implementations: Sequence[Implementation], results: Sequence[Result]
) -> dict[str, list[str | None]]:
    """The schemes of the kernels that were not skipped, as they were typed, and each one's key."""
    tried = {result.kernel for result in results if result.status is not Status.SKIPPED}
    kernels = [implementation.kernel for implementation in implementations if implementation.name in tried]
    if given:
        used = given[: max((kernel.level for kernel in kernels), default=0)]
    else:
        schemes = {scheme for kernel in kernels for scheme in kernel.schemes}
        used = [SchemeSource(name) for name in DEFAULT_SCHEMES if load_scheme(name) in schemes]
    return {"schemes": [source.name for source in used], "keys": [source.key for source in used]}


def write_reports(outputs: Mapping[str, Output], results: Sequence[Result], context: Mapping[str, Any]) -> None:
    """The keys are the options' names. One report that cannot be written does not cost the others."""
    failures = []
    for option, output in outputs.items():
        try:
            if option in ENCODERS:
                output.write(ENCODERS[option](results, context))
            else:
                _draw(output, results, context["device"])
        except click.ClickException as failure:
            failures.append(failure.message)
    if failures:
        raise click.ClickException("; ".join(failures))


def _draw(output: Output, results: Sequence[Result], device_name: str) -> None:
    if timed := [result for result in results if result.speedup]:
        from kernel_runner.plot import draw  # matplotlib is optional

        output.write(draw(timed, device_name, _plot_format(output.text)))
    else:
        click.echo(f"Nothing was timed, so {output.text} is not drawn.", err=True)


def _plot_format(text: str) -> str:
    return Path(text).suffix.lower().removeprefix(".")
