"""Compiles the generated entrants of one problem."""

from collections.abc import Iterable

from subcuber.errors import SubcuberError, ToolchainError
from subcuber.plan.problem import Problem
from subcuber.plan.schedule import Kernel
from subcuber.runtime.build import Build, compile_many
from subcuber.runtime.compiler import Binary


def build_kernels(kernels: Iterable[Kernel], problem: Problem, target: str) -> dict[Kernel, Binary | SubcuberError]:
    """One kernel's failure does not stop the others. If every compile fails, the toolchain is at fault: that raises."""
    outcomes = compile_many((Build(kernel, problem.layouts) for kernel in kernels), target)
    failures = [outcome for outcome in outcomes.values() if isinstance(outcome, ToolchainError)]
    if failures and len(failures) == len(outcomes):
        raise failures[0]
    return {build.kernel: outcome for build, outcome in outcomes.items()}
