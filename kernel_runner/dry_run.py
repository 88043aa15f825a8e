"""With no GPU: compiles the implementations, and checks the generated Plans on the interpreter at a reduced size."""

from collections.abc import Sequence
from functools import cache

from kernel_runner.building import build_kernels, building_libraries
from kernel_runner.implementations import Implementation
from kernel_runner.interpreted import interpreted_checks
from kernel_runner.oracles import LEAST_TRUSTED_K
from kernel_runner.results import Result, Status
from subcuber.errors import SubcuberError
from subcuber.kernels.planner import derive_plan
from subcuber.plan.ir import Plan
from subcuber.runtime.compiling.compiler import Binary
from subcuber.spec import Accuracy, Gpu, Problem, Profile
from subcuber.spec.profile import H100, profile_for

MIN_BLOCK_SIDE = 64

_interpreted = cache(interpreted_checks)


def dry_run(problem: Problem, implementations: Sequence[Implementation], gpu: Gpu) -> list[Result]:
    """Returns a result for each implementation. A cap on the workspace is kept as on a card of an H100's size."""
    profile = profile_for(H100.name, gpu)
    implementations = [_fitted(implementation, problem, profile) for implementation in implementations]
    results = [Result.of(implementation, problem, Status.COMPILED) for implementation in implementations]
    with building_libraries(zip(implementations, results, strict=True), problem, gpu.target):
        outcomes = build_kernels(
            (implementation.kernel for implementation in implementations if implementation.is_generated),
            problem,
            gpu.target,
        )
    for implementation, result in zip(implementations, results, strict=True):
        if implementation.build:
            continue
        if not implementation.is_generated:
            result.skip("it needs a GPU")
        elif isinstance(outcome := outcomes[implementation.kernel], SubcuberError):
            result.stop(outcome)
        else:
            plan = derive_plan(implementation.kernel, problem.layouts)
            try:
                implementation.fitted_to(problem, profile)
            except SubcuberError as error:
                result.skip(error)
            else:
                _examine(plan, outcome, problem, result)
    return results


def _fitted(implementation: Implementation, problem: Problem, profile: Profile) -> Implementation:
    try:
        return implementation.fitted_to(problem, profile)
    except SubcuberError:  # the reason is given once it has been built
        return implementation


def _examine(plan: Plan, binary: Binary, problem: Problem, result: Result) -> None:
    engine, functions = plan.kernel.engine, binary.resources.values()
    result.registers = max(function.registers for function in functions)
    result.spill_bytes = sum(function.spill_bytes for function in functions)
    result.shared_bytes = engine.shared_bytes
    # One tile a block, less one line: every block has data, and the last is ragged.
    m, k, n = plan.dims
    sides = zip((problem.m, problem.n, problem.k), (m, n, k), engine.granule, strict=True)
    m, n, k = (min(extent, blocks * max(unit, MIN_BLOCK_SIDE) - 1) for extent, blocks, unit in sides)
    if plan.kernel.variant.gram:
        m = n = max(m, n)
    if plan.kernel.accuracy is Accuracy.ELEMENT and plan.fallback:  # long enough that the guard must let it run
        k = max(k, min(problem.k, LEAST_TRUSTED_K + 1))
    fault, shares = _interpreted(plan, m, n, k)
    for share in shares:
        result.note_marks(share)
    if fault:
        result.fail(fault)
