"""How both commands meet the shell: flags in any letter case, and each error as one line."""

import sys
from collections.abc import Sequence

import click

from subcuber.errors import SubcuberError

SETTINGS = {"help_option_names": ["-h", "--help"], "token_normalize_func": str.lower, "show_default": True}
INTERRUPTED = 130


def run_command(command: click.Command, name: str, arguments: Sequence[str] | None) -> None:
    def complain(message: str, status: int) -> int:
        click.echo(f"{name}: {' '.join(message.split())}", err=True)
        return status

    try:
        status = command.main(arguments, name, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as request:
        request.show()
        status = request.exit_code
    except click.ClickException as error:
        status = complain(error.format_message(), error.exit_code)
    except SubcuberError as error:
        status = complain(str(error), 1)
    except click.Abort:
        status = INTERRUPTED
    sys.exit(status or 0)
