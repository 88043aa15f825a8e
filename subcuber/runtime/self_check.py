"""Checks a kernel once on an architecture where it has never run, and remembers the verdict in the kernel cache.

The check has a process of its own: a kernel that faults ends its context, and the caller may be capturing a graph.
"""

import hashlib
import os
import pickle
import subprocess
import sys
import threading
import warnings
from functools import cache, lru_cache
from typing import NamedTuple

from cuda.bindings import driver

from subcuber.errors import DeviceError
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.compiling.build import compile_parts
from subcuber.runtime.compiling.cache import read_entry, write_entry
from subcuber.runtime.compiling.workers import python_under
from subcuber.runtime.driver.device import checked
from subcuber.spec import Kernel, Layouts, Profile

TESTED_CAPABILITIES = (90,)  # every family's tests have run on these
PROGRAM = ("-m", "subcuber.runtime.known_product")
VERDICT_MARK = "verdict: "  # libraries may print too
PATIENCE_SECONDS = 120
REPORT = "Please report this, with the output of `subcuber doctor`"

_CHECKING = threading.Lock()


class Doubt(NamedTuple):
    text: str
    is_fault: bool  # otherwise the check could not run


def may_run(kernel: Kernel, layouts: Layouts, card: Profile, is_optional: bool, ordinal: int = 0) -> bool:
    """False, with one warning, where cuBLAS must take an optional kernel's place. Another that fails raises."""
    if card.gpu.capability in TESTED_CAPABILITIES:
        return True
    with _CHECKING:
        doubt = _doubt(kernel, layouts, card, ordinal)
    if doubt and is_optional:
        _warn_once(f"{doubt.text}. cuBLAS runs in its place" + f". {REPORT}" * doubt.is_fault)
        return False
    if doubt and doubt.is_fault:
        raise DeviceError(f"{doubt.text}. {REPORT}")
    return True


@lru_cache(maxsize=1024)
def _doubt(kernel: Kernel, layouts: Layouts, card: Profile, ordinal: int) -> Doubt | None:
    cubins = [binary.cubin for binary in compile_parts(derive_plan(kernel, layouts).parts, card.gpu.target)]
    machine = f"{card.name} {checked(driver.cuDriverGetVersion())}".encode()
    key = hashlib.sha256(b"".join([machine, *cubins])).hexdigest() + ".verdict"
    if (verdict := read_entry(key)) is None:
        try:
            verdict = _verdict(kernel, layouts, card, ordinal)
        except (OSError, subprocess.TimeoutExpired, DeviceError) as error:
            return Doubt(f"{kernel.name} has never run on {card.name}, and could not be checked: {error}", False)
        write_entry(key, verdict)
    fault = verdict.decode().removeprefix(VERDICT_MARK)
    return Doubt(f"{kernel.name} failed its self-check on {card.name}: {fault}", True) if fault else None


def _verdict(kernel: Kernel, layouts: Layouts, card: Profile, ordinal: int) -> bytes:
    done = subprocess.run(
        [python_under(sys.prefix), "-P", *PROGRAM],
        input=pickle.dumps((kernel.name, kernel.schemes, kernel.variant, layouts, card.name, ordinal)),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        capture_output=True,
        timeout=PATIENCE_SECONDS,
    )
    for line in done.stdout.splitlines():
        if line.startswith(VERDICT_MARK.encode()):
            return line
    last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise DeviceError(last_words or f"its process ended with status {done.returncode}")


@cache
def _warn_once(text: str) -> None:
    warnings.warn(text, stacklevel=1)
