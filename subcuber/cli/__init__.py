"""How a command starts. This module imports little, so that it is ready for Ctrl-C before the slow imports begin."""

import pkgutil
import signal
import sys
from collections.abc import Sequence


def start(location: str, name: str, arguments: Sequence[str] | None = None) -> None:
    """Imports the click command at `location`, which is MODULE:ATTRIBUTE, and runs it."""
    # Nothing needs tidying yet, so Ctrl-C may end the process outright. As an exception it would print a traceback.
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        from subcuber.cli.shell import run_command

        command = pkgutil.resolve_name(location)
    except ModuleNotFoundError as error:
        sys.exit(f"{name}: the package {error.name} is not installed")
    finally:
        signal.signal(signal.SIGINT, handler)
    run_command(command, name, arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    start("subcuber.cli.group:group", "subcuber", arguments)
