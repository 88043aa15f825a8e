"""Lines that tell a program's user what is going on."""

import logging
import sys

logger = logging.getLogger("subcuber")


def announce(line: str) -> None:
    """It goes to a terminal or a notebook, where someone is watching, and otherwise to the log."""
    if sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        print(f"subcuber: {line}", file=sys.stderr, flush=True)
    else:
        logger.info("subcuber: %s", line)
