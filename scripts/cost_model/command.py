"""The commands of `python -m scripts.cost_model`."""

import csv
from pathlib import Path

import click

from kernel_runner.implementations import ignore_emulation_variables
from kernel_runner.records import rows_as_csv
from kernel_runner.telemetry import describe_machine
from scripts.cost_model.fit import Sample, report
from scripts.cost_model.sweep import SWEEPS, run_sweeps
from subcuber.cli import options
from subcuber.cli.outputs import Output
from subcuber.cli.shell import SETTINGS
from subcuber.runtime.driver.device import get_device
from subcuber.spec import DType


@click.group(context_settings=SETTINGS)
def command() -> None:
    """Refit the cost model, after a change to a Hopper kernel."""


@command.command()
@click.argument("file", type=options.OUTPUT)
@click.option("--only", type=click.Choice(list(SWEEPS)), help="One kind of sweep. If left out, all.")
@click.option("--dtype", type=options.DTYPE, help="One of bf16, f32 and f64. If left out, all.")
def measure(file: Output, only: str | None, dtype: DType | None) -> None:
    """Time the model's best candidates on a Hopper GPU, and write a CSV file."""
    kinds = [only] if only else SWEEPS
    sweeps = [sweep for kind in kinds for sweep in SWEEPS[kind] if dtype in (None, sweep.dtype)]
    if not sweeps:
        raise click.UsageError(f"no such sweep is in {dtype}")
    ignore_emulation_variables()
    device = get_device()
    machine = describe_machine(device)
    file.write(rows_as_csv([row | machine for row in run_sweeps(sweeps, device)]))


@command.command()
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def fit(path: Path) -> None:
    """Print the rates that fit such a file best, and how well they do. Needs no GPU."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        try:
            samples = [Sample.of(row) for row in csv.DictReader(file, restval="")]
        except (KeyError, ValueError, csv.Error) as error:
            raise click.ClickException(f"{path} is not a file that `measure` wrote: {error!r}") from None
    if not samples:
        raise click.ClickException(f"{path} has no measurements")
    for line in report(samples):
        click.echo(line)
