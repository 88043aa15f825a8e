"""Runs NVRTC in a process of its own, which never outlives this one.

In this process, Ctrl-C would either wait for it, or reach a handler of its own that exits. Its threads share locks too.
"""

import os
import pickle
import select
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from subcuber.errors import ToolchainError

SCRIPT = Path(__file__).with_name("nvrtc_worker.py")
POLL_SECONDS = 0.1


def python_under(prefix: str) -> str:
    """Where Python is embedded, `sys.executable` is the host program."""
    return shutil.which("{}/bin/python{}.{}".format(prefix, *sys.version_info)) or sys.executable


def run_worker(
    library: Path, source: str, flags: Sequence[str], stop: threading.Event | None
) -> tuple[str | None, bytes, bytes]:
    """Returns what the script writes. An exception ends it, and so does `stop`."""
    python = python_under(sys.base_prefix)
    # In a session of its own, it gets no signal from the terminal.
    with subprocess.Popen(
        [python, "-I", "-S", SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as worker:
        assert worker.stdin and worker.stdout
        try:
            pickle.dump((str(library), source.encode(), list(map(os.fsencode, flags))), worker.stdin)
            worker.stdin.flush()
            (output := select.poll()).register(worker.stdout)
            while not output.poll(1e3 * POLL_SECONDS):
                if stop and stop.is_set():
                    raise ToolchainError("the compile was stopped")
            return pickle.load(worker.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise ToolchainError("a compiler process was killed, perhaps for lack of memory") from None
        finally:
            worker.kill()
