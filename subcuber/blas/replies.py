"""Replies to the library's request about one product: with what `subcuber.matmul` would launch, or why cuBLAS runs."""

import hashlib
import threading
from functools import lru_cache
from itertools import islice
from typing import Any

from subcuber.blas.wire import Card, PlanReply, PlanRequest
from subcuber.choice.chooser import candidates
from subcuber.codegen.description import Description
from subcuber.codegen.functions import functions_of
from subcuber.codegen.sizing import sizer_of
from subcuber.kernels.planner import derive_plan
from subcuber.plan.buffers import C
from subcuber.plan.ir import Plan
from subcuber.plan.panels import panel_at, panel_count
from subcuber.runtime.compiling.compiler import compile_plan
from subcuber.spec import Accuracy, Family, Gpu, Problem, Profile, Request
from subcuber.spec.dtypes import dtype_named
from subcuber.spec.gpus import gpu_with_capability, memory_rate
from subcuber.spec.profile import profile_for


def reply_to(asked: PlanRequest, max_workspace: int | None) -> PlanReply:
    """Compiles the kernel if it is not in the cache."""
    problem, profile = problem_of(asked), profile_of(asked.card)
    request = Request(accuracy=Accuracy.ELEMENT, max_workspace=max_workspace, gram=asked.is_gram, mirrors=False)
    *_, (kernel, size, _, workspace_bytes, reason) = islice(candidates(problem, profile, request), asked.step + 1)
    if not kernel:
        return PlanReply(reason)
    if kernel.schedule.family is Family.CUBLAS_LEAF:
        return PlanReply("the best kernel calls cuBLAS itself")
    if asked.wants_only_size:
        return PlanReply(kernel.name, workspace_bytes)
    plan = derive_plan(kernel, problem.layouts)
    sizer = sizer_of(plan, profile.multiprocessors)
    panels = [
        ([offset * problem.dtype.size for offset in (*each.offsets, each.first_col)], sizer(each.problem).parts)
        for each in (panel_at(problem, size, number) for number in range(panel_count(problem, size)))
    ]
    launches_before_c = next(number for number, launch in enumerate(plan.launches) if C in launch.targets)
    parts = [_part(description, profile.gpu) for description in sizer.descriptions]
    return PlanReply(kernel.name, workspace_bytes, launches_before_c, parts, panels)


def problem_of(asked: PlanRequest) -> Problem:
    problem = Problem.of_numbers(dtype_named(asked.dtype), list(asked.numbers))
    pairs = zip((problem.a, problem.b, problem.c), asked.is_aligned, strict=True)
    a, b, c = (strides._replace(aligned=is_aligned) for strides, is_aligned in pairs)
    return problem._replace(a=a, b=b, c=c)


def profile_of(card: Card) -> Profile:
    rate = memory_rate(card.memory_kilohertz, card.memory_bus_bits)
    return profile_for(card.name, gpu_with_capability(10 * card.major + card.minor), card.multiprocessors, rate)


def _part(description: Description, gpu: Gpu) -> tuple[Any, ...]:
    plan = description.plan
    with _compile_lock(plan):  # the ranks of a job all ask at once, and one compile serves them
        cubin = compile_plan(plan, gpu.target).cubin
    names = [function.name for function in functions_of(plan)]
    return (
        cubin,
        hashlib.sha256(cubin).digest(),
        names,
        description.tensor_map_count,
        description.bases,
        [(kind.buffer, kind.element_bytes, *kind.box) for kind in description.tensor_maps],
        [(names.index(each.name), each.threads, each.shared_bytes, *rest) for each, *rest in description.enqueues],
        description.start_event,
        description.uses_pdl_on(gpu),
    )


@lru_cache(maxsize=256)
def _compile_lock(plan: Plan) -> threading.Lock:
    return threading.Lock()
