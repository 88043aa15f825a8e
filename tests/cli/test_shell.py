"""How the commands end when the process is stopped or its disk is full."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

# Presses Ctrl-C as the first slow import begins.
INTERRUPTED_START = """
import os, runpy, signal, sys
SLOW = "click", "numpy"
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, about: event == "import" and about[0] in SLOW and os.kill(os.getpid(), signal.SIGINT))
runpy.run_module(sys.argv.pop(), run_name="__main__")
"""


@pytest.mark.parametrize("module", ["subcuber", "kernel_runner", "scripts.evaluate", "scripts.cost_model"])
def test_an_early_interrupt_is_silent(module):
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_START, module], capture_output=True, cwd=root)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")


def test_a_missing_package_gets_one_line():
    program = (
        "import runpy, sys; sys.modules['torch'] = None; runpy.run_module('scripts.evaluate', run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, cwd=Path(__file__).parents[2], text=True
    )
    assert (done.returncode, done.stderr) == (1, "python -m scripts.evaluate: the package torch is not installed\n")


@pytest.mark.parametrize(
    "arguments", [["subcuber", "schemes"], ["kernel_runner", "--list", "--device=cpu"]], ids=" ".join
)
def test_a_full_disk_on_stdout_gets_one_line(arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, f"{arguments[0]}: No space left on device\n")


def has_worker(pid):
    with suppress(OSError):  # a thread or a child has just ended
        tasks = Path(f"/proc/{pid}/task").iterdir()
        children = [child for task in tasks for child in (task / "children").read_text().split()]
        return any(b"nvrtc_worker" in Path(f"/proc/{child}/cmdline").read_bytes() for child in children)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
@pytest.mark.slow
def test_a_stopped_compile_leaves_no_worker(tmp_path, number):
    if not Path("/proc/thread-self/children").exists():
        pytest.skip("this kernel does not list a process's children")
    arguments = ["compile", "--kernel=hopper_f32_sw_stream_128x256", "-o", tmp_path / "out"]
    process = subprocess.Popen(
        [sys.executable, "-m", "subcuber", *arguments],
        env=os.environ | {"SUBCUBER_CACHE_DIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
    )
    try:
        while not has_worker(process.pid):
            assert process.poll() is None
            time.sleep(0.02)
        (os.killpg if number is signal.SIGINT else os.kill)(process.pid, number)  # a terminal signals the whole group
        _, err = process.communicate(timeout=120)  # stderr ends only when every process that shares it has
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert (process.returncode, err.strip()) == (128 + number if number is signal.SIGINT else -number, b"")
    assert not list(tmp_path.iterdir())
