"""`subcuber run`."""

from collections.abc import Iterable
from contextlib import suppress

import click

from subcuber.cli import options
from subcuber.errors import ToolchainError

NOT_EXECUTABLE, NOT_FOUND = 126, 127  # as a shell has them


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--report", is_flag=True, help="At the end, list on stderr what was taken, and what was passed on and why."
)
@options.max_workspace
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(report: bool, max_workspace: int | None, command: tuple[str, ...]) -> None:
    """Run an unchanged program, and take over the large f32, f64 and complex products that it gives to cuBLAS."""
    from subcuber.blas.command import end_as, given_environment, run_to_end
    from subcuber.blas.preloading import has_gpu, preloading
    from subcuber.blas.report import Stats, report_lines
    from subcuber.blas.server import Server

    environment, server = given_environment(), Server(max_workspace, Stats() if report else None)
    is_preloaded = has_gpu()
    if is_preloaded:
        try:
            environment = preloading(environment, server)
        except ToolchainError as error:
            _say([f"subcuber: warning: the command runs on cuBLAS alone: {error}"])
            is_preloaded = False
    try:
        status = run_to_end(command, environment, server.start)
    except (OSError, ValueError) as error:  # ValueError: an empty name
        _say([f"subcuber: cannot run {command[0]!r}: {getattr(error, 'strerror', 'it has no name')}"])
        end_as(NOT_FOUND if isinstance(error, FileNotFoundError | ValueError) else NOT_EXECUTABLE)
    if server.stats and is_preloaded:
        _say(report_lines(server.stats.counts()))
    elif report:
        _say([f"subcuber run: took nothing, since {'its library is missing' if has_gpu() else 'there is no GPU'}"])
    end_as(status)


def _say(lines: Iterable[str]) -> None:
    with suppress(OSError):  # a closed stderr must not change the command's status
        click.echo("\n".join(lines), err=True)
