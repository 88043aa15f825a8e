"""Compiles side by side: many kernels with progress on stderr, or the parts of one that a call waits for."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from subcuber.errors import SubcuberError
from subcuber.kernels.planner import derive_plan
from subcuber.notices import announce
from subcuber.plan.ir import Plan
from subcuber.runtime.compiling.compiler import Binary, compile_plan, run_nvrtc
from subcuber.runtime.compiling.toolchain import find_toolchain
from subcuber.runtime.compiling.workers import POLL_SECONDS
from subcuber.spec import Kernel, Layouts

SILENT_SECONDS = 1.0


class Build(NamedTuple):
    kernel: Kernel
    layouts: Layouts = Layouts()


def compile_many(builds: Iterable[Build], target: str) -> dict[Build, Binary | SubcuberError]:
    """Each build's binary, or the error that stopped it: a ScheduleError is a refusal. A missing compiler raises."""
    wanted = list(dict.fromkeys(builds))
    outcomes: dict[Build, Binary | SubcuberError] = {}
    with _pool(target) as submit:
        pending, started = {}, set()
        for build in wanted:
            try:
                parts = derive_plan(*build).parts
            except SubcuberError as error:
                outcomes[build] = error
                continue
            for part in parts:  # many guarded kernels share one fallback
                if (own := Build(part.kernel, part.layouts)) not in started:
                    started.add(own)
                    pending[submit(part)] = own
        for done, future in enumerate(_as_finished(pending), 1):
            build = pending[future]
            try:
                outcomes[build] = binary = future.result()
                if not binary.was_cached:
                    print(f"[{done}/{len(pending)}] compiled {_describe(build.kernel)}", file=sys.stderr, flush=True)
            except SubcuberError as error:
                outcomes[build] = error
    for build in wanted:
        fallback = derive_plan(*build).fallback if isinstance(outcomes[build], Binary) else None
        if fallback and isinstance(failure := outcomes[Build(fallback.kernel, fallback.layouts)], SubcuberError):
            outcomes[build] = failure
    return {build: outcomes[build] for build in wanted}


def compile_parts(plans: Sequence[Plan], target: str) -> list[Binary]:
    """A long wait says so in one line."""
    with _pool(target) as submit:
        futures = [submit(plan) for plan in plans]
        if wait(futures, SILENT_SECONDS).not_done:
            announce(f"compiling a kernel for {plans[0].kernel.dtype}, which later runs will find in the cache")
        for future in _as_finished(futures):
            future.result()
    return [future.result() for future in futures]


@contextmanager
def _pool(target: str) -> Iterator[Callable[[Plan], Future[Binary]]]:
    """Gives the function that starts a compile. An exception ends them all at once."""
    toolchain = find_toolchain()
    toolchain.check_target(target)
    assert toolchain.digest  # made once, before the threads ask for it
    cores, stop = threading.Semaphore(len(os.sched_getaffinity(0))), threading.Event()
    futures: list[Future[Binary]] = []

    def work(plan: Plan, future: Future[Binary]) -> None:
        with cores:
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(compile_plan(plan, target, partial(run_nvrtc, stop=stop)))
            except BaseException as error:
                future.set_exception(error)

    def submit(plan: Plan) -> Future[Binary]:
        """An executor would refuse work once the main thread has ended, while others may still multiply."""
        future = Future[Binary]()
        threading.Thread(target=work, args=(plan, future)).start()
        futures.append(future)
        return future

    try:
        yield submit
    finally:
        running = [future for future in futures if not future.cancel()]
        stop.set()
        wait(running)


def _as_finished(futures: Iterable[Future[Binary]]) -> Iterator[Future[Binary]]:
    """It wakes often: a signal that comes just before a wait, or to another thread, is handled only after that wait."""
    running = set(futures)
    while running:
        finished, running = wait(running, POLL_SECONDS, FIRST_COMPLETED)
        yield from finished


def _describe(kernel: Kernel) -> str:
    if kernel.variant.is_fallback:
        return f"{kernel.name}, as a guard's fallback"
    parts = kernel.variant.split_k
    return f"{kernel.name}, split_k={parts}" if parts > 1 else kernel.name
