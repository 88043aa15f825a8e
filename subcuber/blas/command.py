"""Runs a command as if nothing stood between it and the shell."""

import ctypes
import errno
import os
import resource
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
}
PR_SET_PDEATHSIG = 1


def given_environment() -> dict[str, str]:
    """The environment as this process got it. Python adds LC_CTYPE to its own under the C locale."""
    entries = (os.fsdecode(entry).partition("=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
    return {name: value for name, _, value in entries if name}


def run_to_end(command: Sequence[str], environment: Mapping[str, str], once_started: Callable[[], None]) -> int:
    """The exit status, or minus the signal that ended it. The signals that it forwards stay blocked afterwards."""
    awaited = {number for number in FORWARDED if signal.getsignal(number) is not signal.SIG_IGN} | {signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    # Threads that libraries started earlier do not block them. One that gets a signal leaves it here.
    strays: list[int] = []
    for number in awaited:
        signal.signal(number, lambda received, _: strays.append(received))
    process = _start(command, environment, awaited, mask)
    child = process.pid
    once_started()
    while process.poll() is None:
        if (info := signal.sigtimedwait(awaited, 0 if strays else 0.25)) and _missed_the_child(info, child):
            strays.append(info.si_signo)
        while strays:
            if (stray := strays.pop(0)) != signal.SIGCHLD:
                os.kill(child, stray)
    return process.returncode


def _start(
    command: Sequence[str], environment: Mapping[str, str], handled: Iterable[int], mask: Iterable[int]
) -> "subprocess.Popen[bytes]":
    """The command is killed if this process is, and so never keeps the GPU behind its user's back."""
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def before_exec() -> None:
        prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent:
            os._exit(1)
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    try:
        return subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=before_exec)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # As in execvp(3), a script with no #! line is the shell's.
    return _start(["/bin/sh", shutil.which(command[0]) or command[0], *command[1:]], environment, handled, mask)


def _missed_the_child(info: signal.struct_siginfo, child: int) -> bool:
    """A terminal sends Ctrl-C to the whole job, but a hangup only to the leader of its session."""
    if info.si_code > 0:  # from the kernel
        return info.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid()
    return info.si_pid != child


def end_as(status: int) -> NoReturn:
    """Ends at once: Python's shutdown could crash a compile that is still running, and so change the status."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file of ours would replace the command's
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    os._exit(status if status >= 0 else 128 - status)
