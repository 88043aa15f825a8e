"""`subcuber run`."""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress

import click

from subcuber.cli import options
from subcuber.errors import ToolchainError

NOT_EXECUTABLE, NOT_FOUND = 126, 127  # as a shell has them


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--report",
    is_flag=True,
    help="At the end, tell on stderr how much time was saved, on which calls, and why not on others.",
)
@options.max_workspace
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(report: bool, max_workspace: int | None, command: tuple[str, ...]) -> None:
    """Run an unchanged program, and take over the large f32, f64 and complex products that it gives to cuBLAS."""
    from subcuber.blas.command import end_as, given_environment, run_to_end
    from subcuber.blas.preloading import has_gpu, preloading
    from subcuber.blas.report import report_lines
    from subcuber.blas.server import Server, warm_up
    from subcuber.blas.stats import Stats

    environment, server = given_environment(), Server(max_workspace, Stats() if report else None)
    is_preloaded = has_gpu()
    if is_preloaded:
        try:
            environment = preloading(environment, server)
        except ToolchainError as error:
            _say([f"subcuber: warning: the command runs on cuBLAS alone: {error}"])
            is_preloaded = False

    def serve() -> None:
        server.start()
        if is_preloaded:
            threading.Thread(target=warm_up, daemon=True).start()

    start = time.perf_counter()
    try:
        status = run_to_end(command, environment, serve)
    except OSError as error:
        _say([f"subcuber: cannot run {command[0]!r}: {error.strerror if command[0] else 'it has no name'}"])
        end_as(NOT_FOUND if isinstance(error, FileNotFoundError) or not command[0] else NOT_EXECUTABLE)
    if server.stats and is_preloaded:
        seconds = time.perf_counter() - start, server.modules.compile_seconds
        _say(report_lines(server.stats.counts(), *seconds, server.stats.peak_bytes))
    elif report:
        _say([f"subcuber run: saved nothing, since {'its library is missing' if has_gpu() else 'there is no GPU'}"])
    end_as(status)


def _say(lines: Iterable[str]) -> None:
    with suppress(OSError):  # a closed stderr must not change the command's status
        click.echo("\n".join(lines), err=True)
