"""Compiles the implementations of one problem."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from kernel_runner.implementations import Implementation
from kernel_runner.results import Result
from subcuber.errors import SubcuberError, ToolchainError
from subcuber.runtime.compiling.build import Build, compile_many
from subcuber.runtime.compiling.compiler import Binary
from subcuber.spec import Kernel, Problem


def build_kernels(kernels: Iterable[Kernel], problem: Problem, target: str) -> dict[Kernel, Binary | SubcuberError]:
    """One kernel's failure does not stop the others. If every compile fails, the toolchain is at fault: that raises."""
    outcomes = compile_many((Build(kernel, problem.layouts) for kernel in kernels), target)
    failures = [outcome for outcome in outcomes.values() if isinstance(outcome, ToolchainError)]
    if failures and len(failures) == len(outcomes):
        raise failures[0]
    return {build.kernel: outcome for build, outcome in outcomes.items()}


@contextmanager
def building_libraries(
    entries: Iterable[tuple[Implementation, Result]], problem: Problem, target: str
) -> Iterator[None]:
    """Builds other libraries' kernels while the body runs. One that cannot be built is skipped, with the reason."""
    threads = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        builds = [(threads.submit(each.build, problem, target), result) for each, result in entries if each.build]
        yield
        for build, result in builds:
            try:
                build.result()
            except SubcuberError as error:
                result.skip(error)
    finally:
        threads.shutdown(cancel_futures=True)
