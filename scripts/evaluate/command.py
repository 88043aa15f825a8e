"""The options of `python -m scripts.evaluate`, and the order of its work."""

import os
import statistics
import subprocess
import time
import timeit
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import torch

from kernel_runner.implementations import ignore_emulation_variables
from kernel_runner.telemetry import describe_machine
from scripts.evaluate.claims import claims, published_rows
from scripts.evaluate.files import CsvFile
from scripts.evaluate.report import report
from scripts.evaluate.step import Row, Setting, Step
from scripts.evaluate.tables import TABLES
from subcuber.cli import options
from subcuber.cli.shell import SETTINGS
from subcuber.errors import ToolchainError
from subcuber.runtime.compiling.build import compile_many
from subcuber.runtime.driver.device import present_device
from subcuber.spec import DType


@click.command(context_settings=SETTINGS)
@click.argument("names", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--scale", type=click.Choice(["tiny", "quick", "full"]), default="full", help="With no GPU, always tiny.")
@click.option("--dtype", "dtypes", type=options.DTYPE, multiple=True, help="Race only this one's products; repeatable.")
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
    """Measure these tables, or all of them; draw their charts; and judge each claim. Finished steps are kept."""
    folder = output or Path("results", scale)
    if not report_only:
        os.environ["SUBCUBER_TUNING_FILE"] = os.devnull  # the claims are about "auto" with nothing tuned
        ignore_emulation_variables()
        if not (device := present_device()):
            scale = "tiny"
            click.echo(
                "There is no GPU: measuring only errors, on the interpreter and at a 64th of each side", err=True
            )
        elif not torch.cuda.is_available():
            raise ToolchainError(
                f"the evaluation needs PyTorch with CUDA, and PyTorch {torch.__version__} finds no GPU"
            )
        context = describe_machine(device) | {"torch": torch.__version__, "commit": commit or _commit(), "scale": scale}
        context |= {"run": datetime.now(UTC).isoformat(), "host_us": _host_microseconds()}
        folder.mkdir(parents=True, exist_ok=True)
        _measure(names or list(TABLES), dtypes, folder, context, Setting(device, scale == "quick", scale == "tiny"))
    every = dict.fromkeys([*TABLES, *sorted(path.stem for path in folder.glob("*.csv"))])
    return int(not report(names or list(every), folder))


def _measure(
    names: Sequence[str], dtypes: Sequence[DType], folder: Path, context: Mapping[str, Any], setting: Setting
) -> None:
    files = {name: CsvFile(folder / f"{name}.csv", context) for name in names}
    pending = [
        (name, step)
        for name, file in files.items()
        for step in TABLES[name](setting)
        if file.lacks(step) and (not dtypes or step.dtype in (None, *dtypes))
    ]
    if setting.device:  # what fails here fails again in its step, which reports it
        compile_many((build for _, step in pending for build in step.builds), setting.device.target)
    for count, (name, step) in enumerate(pending, 1):
        click.echo(f"[{count}/{len(pending)}] {name}: {step.name}", err=True)
        start = time.perf_counter()
        rows = _settled(step, published_rows(name), context)
        files[name].add(step, [{**row, "step_seconds": round(time.perf_counter() - start, 1)} for row in rows])


def _settled(step: Step, published: Sequence[Row], context: Row) -> list[Row]:
    def run() -> list[Row]:
        torch.cuda.empty_cache()
        torch.manual_seed(0)
        return step.run()

    rows = run()
    found = (claim for row in rows for claim in claims({"step": step.name, **row, **context}, published))
    if step.repeats and any(claim.column == "speedup" and claim.holds is False for claim in found):
        return [sorted(alike, key=lambda row: row["speedup"])[1] for alike in zip(run(), run(), run(), strict=True)]
    return rows


def _host_microseconds() -> float:
    """PyTorch's time for a product too small to matter, which tells a slow host from a slow kernel."""
    tiny = torch.ones(8, 8, device="cuda" if torch.cuda.is_available() else "cpu")
    return round(1e3 * statistics.median(timeit.repeat(lambda: tiny @ tiny, number=1000, repeat=15)), 1)


def _commit() -> str:
    try:
        command = ["git", "describe", "--always", "--dirty"]
        return subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""
