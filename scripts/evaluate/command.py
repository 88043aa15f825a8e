"""The options of `python -m scripts.evaluate`, and the order of its work."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click
import torch

from kernel_runner.implementations import ignore_emulation_variables
from kernel_runner.telemetry import describe_machine
from scripts.evaluate.catalog import EXPERIMENTS, QUICK_ON_A_GPU
from scripts.evaluate.experiment import Experiment, Scale, Trial
from scripts.evaluate.report import report
from scripts.evaluate.tables import CsvFile
from subcuber.cli import options
from subcuber.cli.shell import SETTINGS
from subcuber.runtime.compiling.build import compile_many
from subcuber.runtime.driver.device import Device, present_device
from subcuber.spec import DType
from subcuber.spec.dtypes import DTYPES


@click.command(context_settings=SETTINGS)
@click.argument("names", nargs=-1, type=click.Choice(list(EXPERIMENTS)))
@click.option("--scale", type=click.Choice([scale.value for scale in Scale]), default="full")
@click.option(
    "--dtype", "dtypes", type=options.DTYPE, multiple=True, help="Measure only this one's products; repeatable."
)
@click.option("-o", "--output", type=options.FOLDER, help="If left out, results/SCALE.")
@click.option("--commit", help="What to record as the commit. If left out, git is asked.")
@click.option("--report-only", is_flag=True, help="Measure nothing: draw and judge the CSV files that are there.")
def command(
    names: Sequence[str],
    scale: str,
    dtypes: Sequence[DType],
    output: Path | None,
    commit: str | None,
    report_only: bool,
) -> int:
    """Run the experiments, or all of them; draw their figures; and print each claim. Finished steps are kept."""
    experiments = [EXPERIMENTS[name] for name in names or EXPERIMENTS]
    folder = output or Path("results", scale)
    if not report_only:
        os.environ["SUBCUBER_TUNING_FILE"] = os.devnull  # the claims are about "auto" with nothing tuned
        ignore_emulation_variables()
        device = present_device()
        context = describe_machine(device) | {"torch": torch.__version__, "commit": commit or _commit(), "scale": scale}
        folder.mkdir(parents=True, exist_ok=True)
        is_narrowed = scale == Scale.QUICK and device and not names
        _measure(QUICK_ON_A_GPU if is_narrowed else experiments, dtypes or DTYPES, folder, context, device)
    return int(not report(experiments, folder))


def _measure(
    experiments: Sequence[Experiment],
    dtypes: Sequence[DType],
    folder: Path,
    context: Mapping[str, Any],
    device: Device | None,
) -> None:
    pending = {}
    for each in experiments:
        if each.runs_on(device):
            table = CsvFile(folder / f"{each.name}.csv", context)
            steps = [step for step in each.steps(Scale(context["scale"]), device) if step.dtype in (None, *dtypes)]
            pending[each.name] = table, list(filter(table.lacks, steps))
        else:
            click.echo(f"{each.name}: skipped, since there is no GPU", err=True)
    if device:
        _compile_ahead([step for _, steps in pending.values() for step in steps], device)
    for name, (table, steps) in pending.items():
        _run_steps(name, steps, table)


def _run_steps(name: str, steps: Sequence[Trial], table: CsvFile) -> None:
    for number, step in enumerate(steps, 1):
        click.echo(f"{name} [{number}/{len(steps)}]: {step.name}", err=True)
        torch.manual_seed(0)
        start = time.perf_counter()
        rows = step.run()
        table.add(step, [row | {"step_seconds": round(time.perf_counter() - start, 1)} for row in rows])
        torch.cuda.empty_cache()


def _compile_ahead(steps: Sequence[Trial], device: Device) -> None:
    """Into the cache. What fails here fails again in its step, which reports it."""
    with ThreadPoolExecutor() as threads:
        for build in dict(library for step in steps for library in step.libraries).values():
            threads.submit(build)
        compile_many((build for step in steps for build in step.builds), device.target)


def _commit() -> str:
    try:
        command = ["git", "describe", "--always", "--dirty"]
        return subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""
