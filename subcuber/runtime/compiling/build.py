"""Compiles many kernels at once, with progress on stderr."""

import os
import sys
from collections.abc import Iterable
from typing import NamedTuple

from subcuber.errors import SubcuberError
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.compiling.compiler import Binary, compile_plan
from subcuber.runtime.compiling.toolchain import find_toolchain
from subcuber.runtime.compiling.workers import as_finished, compiler_pool
from subcuber.spec import Kernel, Layouts


class Build(NamedTuple):
    kernel: Kernel
    layouts: Layouts = Layouts()


def compile_many(builds: Iterable[Build], target: str) -> dict[Build, Binary | SubcuberError]:
    """Each build's binary, or the error that stopped it: a ScheduleError is a refusal. A missing compiler raises.

    NVRTC's threads share locks, so it runs in spawned processes, and a script that calls this needs a
    `__main__` guard. Plans and the cache stay in this process: a warm call starts no other.
    """
    wanted = list(dict.fromkeys(builds))
    toolchain = find_toolchain()
    toolchain.check_target(target)
    assert toolchain.digest  # made once, before the threads ask for it
    outcomes: dict[Build, Binary | SubcuberError] = {}
    with compiler_pool(len(os.sched_getaffinity(0))) as (threads, run_elsewhere):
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
                    pending[threads.submit(compile_plan, part, target, run_elsewhere)] = own
        for done, future in enumerate(as_finished(pending), 1):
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


def _describe(kernel: Kernel) -> str:
    if kernel.variant.is_fallback:
        return f"{kernel.name}, as a guard's fallback"
    parts = kernel.variant.split_k
    return f"{kernel.name}, split_k={parts}" if parts > 1 else kernel.name
