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
    assert done.stderr == "subcuber run: saved nothing, since there is no GPU\n"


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
    first, *_, large, _, small, shape = (" ".join(line.split()) for line in capfd.readouterr().err.splitlines())
    assert first.startswith("subcuber run: saved nothing, since cuBLAS ran every call, in a run of ")
    assert large == "- - - 2 gemm f32, left to cuBLAS: cuBLAS is expected to be about as fast"
    assert (small, shape) == ("- - - 1 gemm f64, left to cuBLAS: the product is small", "- - - 1 m=8 n=9 k=10 batch=2")


def test_a_script_with_no_first_line_is_the_shells(tmp_path):
    (job := tmp_path / "job").write_text('echo "$1"\n')
    job.chmod(0o755)
    assert run("job", "a b", env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}).stdout == "a b\n"


def test_the_command_does_not_outlive_a_killed_run():
    with subprocess.Popen([*RUN, "sh", "-c", "echo ready; sleep 30 >&-; echo outlived"], stdout=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"ready\n"
        job.kill()
        assert job.stdout.read() == b""


def test_the_planner_is_loaded_before_the_command_asks_for_anything(with_gpu, tmp_path):
    wait = "for _ in $(seq 600); do grep -q 'blas[.]replies' imports && exit; sleep 0.1; done; exit 1"
    with (tmp_path / "imports").open("w") as log:
        command = [sys.executable, "-X", "importtime", *RUN[1:], "sh", "-c", wait]
        assert subprocess.run(command, env=with_gpu, cwd=tmp_path, stderr=log).returncode == 0
