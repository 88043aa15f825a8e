"""`subcuber run` as a shell meets it."""

import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from subcuber.blas.report import PASSED_ON, TAKEN, Count, report_lines

RUN = (sys.executable, "-m", "subcuber", "run")
COUNTS_SIGNALS = """
import signal
signal.alarm(120)  # a lost signal then fails the test, and does not hang it
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
print("ready", flush=True)
while signal.sigwait({signal.SIGINT, signal.SIGTERM}) == signal.SIGINT:
    print("interrupted", flush=True)
signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
signal.raise_signal(signal.SIGTERM)
"""


@pytest.fixture
def with_gpu(stand_ins):
    return {**os.environ, "LD_LIBRARY_PATH": str(stand_ins)}


def run(*arguments, **options):
    return subprocess.run([*RUN, *arguments], capture_output=True, text=True, **options)


def has_pending(pid, number):
    mask = re.search(r"^ShdPnd:\s*(\w+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1]
    return int(mask, 16) >> (number - 1) & 1


def test_arguments_streams_and_status_pass_through(with_gpu):
    words = ["--report", "", "a b", "$HOME;*", "--", "-h"]
    reader, writer = os.pipe()
    script = f'printf "[%s]" "$@"; cat; yes | head -n 1 >&2; echo more > /dev/fd/{writer}; exit 42'
    done = run("sh", "-c", script, "sh", *words, input="typed", env=with_gpu, pass_fds=[writer])
    assert (done.returncode, done.stderr) == (42, "y\n")  # `yes` would complain if SIGPIPE were ignored
    assert done.stdout == "".join(f"[{word}]" for word in words) + "typed" and os.read(reader, 9) == b"more\n"


def test_with_no_gpu_it_just_runs_the_command():
    given = {name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))}
    given["CUDA_VISIBLE_DEVICES"] = ""
    done = run("--report", "--", "env", "-0", env=given)
    assert dict(entry.split("=", 1) for entry in done.stdout.split("\0")[:-1]) == given
    assert done.stderr == "subcuber run: took nothing, since there is no GPU\n"


def test_each_signal_reaches_the_command_once_and_the_last_ends_both(with_gpu, capfd):
    """Ctrl-C goes to the whole job, and `kill` to `subcuber run` alone."""
    keyboard, terminal = pty.openpty()
    job = [
        "env",
        "--default-signal=INT",
        "setsid",
        "--ctty",
        *RUN,
        "--report",
        sys.executable,
        "-S",
        "-c",
        COUNTS_SIGNALS,
    ]
    with subprocess.Popen(job, stdin=terminal, stdout=subprocess.PIPE, text=True, env=with_gpu) as process:
        assert process.stdout.readline() == "ready\n"
        os.write(keyboard, b"\x03")
        assert process.stdout.readline() == "interrupted\n"
        while has_pending(process.pid, signal.SIGINT):  # a second one would merge with it
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        process.terminate()
        assert (process.stdout.read(), process.wait()) == ("", -signal.SIGTERM)
    assert "links cuBLAS statically" in capfd.readouterr().err


@pytest.mark.parametrize(("name", "status"), [("no-such-program", 127), (__file__, 126)])
def test_a_command_that_cannot_start(name, status):
    done = run("--", name)
    assert done.returncode == status and done.stderr.startswith(f"subcuber: cannot run {name!r}: ")


def test_without_its_library_the_command_still_runs(with_gpu, tmp_path):
    done = run("echo", "ran", env={**with_gpu, "SUBCUBER_CACHE_DIR": str(tmp_path / "a b")})
    assert (done.returncode, done.stdout) == (0, "ran\n") and "spaces and colons" in done.stderr


def test_the_report_and_the_cap(start_program, capfd):
    program = start_program(prefix=(*RUN, "--report", "--max_workspace", "4 KiB", "--"))
    for changes in ({}, {}, {"routine": "cublasDgemmStridedBatched", "m": 8, "n": 9, "k": 10}):
        assert program.call(**changes).of_kind("cublas")
    program.process.stdin.close()
    assert program.process.wait() == 0
    assert capfd.readouterr().err.splitlines() == [
        "subcuber run: took 0 of 3 calls, with 0% of their arithmetic",
        "passed on: the cost model expects no kernel to be 6% faster",
        "         2  cublasSgemm_v2 f32 m=4096 n=4608 k=5120",
        "passed on: the product is small",
        "         1  cublasDgemmStridedBatched f64 m=8 n=9 k=10 batch=2",
    ]


def test_a_long_report_shows_the_largest_shapes():
    small = [Count(2, PASSED_ON, (m, 1, 1, 1), "gemm", "f32", "small") for m in range(1, 11)]
    lines = list(report_lines([*small, Count(1, TAKEN, (330, 1, 1, 1), "gemm", "f32", "kernel")]))
    assert lines[0].endswith("took 1 of 21 calls, with 75% of their arithmetic") and lines[1] == "taken by kernel"
    assert lines[4].endswith("m=10 n=1 k=1") and lines[-1].split() == ["4", "of", "other", "shapes"]
