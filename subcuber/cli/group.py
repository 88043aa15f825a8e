"""The `subcuber` command."""

import click

from subcuber.cli.calibrate import calibrate
from subcuber.cli.compile import compile_command
from subcuber.cli.doctor import doctor
from subcuber.cli.explain import explain
from subcuber.cli.run import run
from subcuber.cli.scheme_commands import check, schemes
from subcuber.cli.shell import SETTINGS
from subcuber.cli.tune import tune


@click.group(
    context_settings=SETTINGS, commands=[schemes, check, explain, compile_command, calibrate, tune, run, doctor]
)
def group() -> None:
    """Compiles Strassen-like schemes into CUDA kernels. `kernel_runner` races them."""
