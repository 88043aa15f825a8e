"""What a call shows while it waits for a compile, and how that wait ends."""

import logging
import os
import subprocess
import sys
import threading

import pytest

from subcuber.errors import ToolchainError
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.compiling import build

PARTS = derive_plan(find_kernel("hopper_f64_residue_plain_128x256")).parts
INTERRUPTED = """
import os, signal
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.compiling import build

signal.signal(signal.SIGINT, signal.default_int_handler)
build.SILENT_SECONDS, build.announce = 0.3, lambda _: os.kill(os.getpid(), signal.SIGINT)
try:
    build.compile_parts(derive_plan(find_kernel("hopper_f64_residue_plain_128x256")).parts, "sm_90a")
except KeyboardInterrupt:
    print("went on")
"""


@pytest.mark.parametrize("is_terminal", [False, True])
def test_parts_compile_together_and_a_long_wait_says_so_once(monkeypatch, capsys, caplog, is_terminal):
    together, announce = threading.Barrier(len(PARTS) + 1, timeout=60), build.announce
    monkeypatch.setattr(build, "compile_plan", lambda plan, *_: (together.wait(), plan)[1])
    monkeypatch.setattr(build, "announce", lambda line: (announce(line), together.wait()))
    monkeypatch.setattr(build, "SILENT_SECONDS", 0.01)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(2))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with caplog.at_level(logging.INFO, "subcuber"):
        assert build.compile_parts(PARTS, "sm_90a") == list(PARTS) and len(PARTS) == 2
    printed, logged = capsys.readouterr().err.splitlines(), caplog.messages
    (line,), nothing = (printed, logged) if is_terminal else (logged, printed)
    assert "compiling a kernel for f64" in line and not nothing


def test_a_short_wait_is_silent_and_an_error_reaches_the_caller(monkeypatch):
    def fail(*_):
        raise ToolchainError("NVRTC failed")

    monkeypatch.setattr(build, "compile_plan", fail)
    monkeypatch.setattr(build, "SILENT_SECONDS", 60)
    monkeypatch.setattr(build, "announce", pytest.fail)
    with pytest.raises(ToolchainError, match="NVRTC failed"):
        build.compile_parts(PARTS, "sm_90a")


def test_ctrl_c_ends_the_compiles_and_not_the_program(tmp_path):
    """It comes while NVRTC's own handler, which exits, would be in place."""
    environment = os.environ | {"SUBCUBER_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", INTERRUPTED], env=environment) == b"went on\n"
    assert not list(tmp_path.iterdir())
