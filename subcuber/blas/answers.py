"""Answers the library's question about one product: with what `subcuber.matmul` would launch, or with a refusal."""

import hashlib
import threading
from functools import lru_cache

from subcuber.blas.wire import Answer, Card, Panel, Part, Question
from subcuber.choice.decision import decide
from subcuber.choice.ranking import Vendor
from subcuber.choice.rates import Hardware
from subcuber.codegen.description import Description
from subcuber.codegen.functions import functions_of
from subcuber.codegen.sizing import sizer_of
from subcuber.plan.buffers import C
from subcuber.plan.derive import derive_plan
from subcuber.plan.ir import Block, Combine, Launch, Plan
from subcuber.plan.panels import panel_at, panel_count
from subcuber.runtime.compiling.compiler import compile_plan
from subcuber.spec.dtypes import dtype_named
from subcuber.spec.gpus import Gpu, gpu_with_capability, memory_rate
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem
from subcuber.spec.request import Request
from subcuber.spec.rules import check_runs_on
from subcuber.spec.schedule import Family


def answer(question: Question, max_workspace: int | None) -> Answer:
    """Compiles the kernel if it is not in the cache."""
    problem, card = problem_of(question), question.card
    cap = min((each for each in (max_workspace, question.max_workspace) if each is not None), default=None)
    hardware, request = hardware_of(card), Request(accuracy=Accuracy.ELEMENT, max_workspace=cap, gram=question.is_gram)
    kernel, reason, _ = next(decide(problem, hardware, card.name, request, packed=False))
    if isinstance(kernel, Vendor):
        return Answer(reason)
    if kernel.schedule.family is Family.CUBLAS_LEAF:
        return Answer("the best kernel calls cuBLAS itself")
    check_runs_on(kernel, hardware.gpu)
    plan = derive_plan(kernel, problem.layouts)
    sizer = sizer_of(plan, card.multiprocessors)
    size, sizing = sizer.panel(problem, cap)
    panels = [
        Panel([offset * problem.dtype.size for offset in (*each.offsets, each.first_col)], sizer(each.problem).parts)
        for each in (panel_at(problem, size, number) for number in range(panel_count(problem, size)))
    ]
    launches_before_c = next(number for number, launch in enumerate(plan.launches) if _writes_c(launch))
    parts = [_part(description, hardware.gpu) for description in sizer.descriptions]
    return Answer(kernel.name, sizing.workspace_bytes, launches_before_c, parts, panels)


def problem_of(question: Question) -> Problem:
    problem = Problem.of_numbers(dtype_named(question.dtype), list(question.numbers))
    pairs = zip((problem.a, problem.b, problem.c), question.is_aligned, strict=True)
    a, b, c = (strides._replace(aligned=is_aligned) for strides, is_aligned in pairs)
    return problem._replace(a=a, b=b, c=c)


def hardware_of(card: Card) -> Hardware:
    rate = memory_rate(card.memory_kilohertz, card.memory_bus_bits)
    return Hardware(gpu_with_capability(10 * card.major + card.minor), card.multiprocessors, rate)


def _writes_c(launch: Launch) -> bool:
    targets = [step.target for program in launch.programs for step in program if isinstance(step, Combine)]
    blocks = [each for each in (*targets, *(job.target for job in launch.jobs)) if isinstance(each, Block)]
    return C in (launch.guard.writes if launch.guard else [block.buffer for block in blocks])


def _part(description: Description, gpu: Gpu) -> Part:
    plan = description.plan
    with _compile_lock(plan):  # the ranks of a job all ask at once, and one compile serves them
        cubin = compile_plan(plan, gpu.target).cubin
    names = [function.name for function in functions_of(plan)]
    return Part(
        cubin,
        hashlib.sha256(cubin).digest(),
        names,
        description.tensor_map_count,
        description.bases,
        [(kind.buffer, kind.element_bytes, *kind.box) for kind in description.tensor_maps],
        [(names.index(each.name), each.threads, each.shared_bytes, *rest) for each, *rest in description.enqueues],
        description.start_event,
        description.launches_early_on(gpu),
    )


@lru_cache(maxsize=256)
def _compile_lock(plan: Plan) -> threading.Lock:
    return threading.Lock()
