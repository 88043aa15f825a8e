"""Replies to the library's request about one product: with what `subcuber.matmul` would launch, or why cuBLAS runs."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from subcuber.blas.modules import Modules
from subcuber.blas.wire import Card, PlanReply, PlanRequest
from subcuber.choice.calibrations import card_profile, suggest_calibrating
from subcuber.choice.chooser import MIN_SPEEDUP, candidates, cublas_seconds
from subcuber.choice.variants import USUAL_EXTRA_BYTES, Candidate
from subcuber.codegen.sizing import Sizer, sizer_of
from subcuber.kernels.planner import derive_plan
from subcuber.plan.buffers import C
from subcuber.plan.panels import panel_at, panel_count
from subcuber.runtime.self_check import may_run
from subcuber.spec import Accuracy, Kernel, Layouts, Problem, Profile, Request
from subcuber.spec.dtypes import dtype_named
from subcuber.spec.gpus import gpu_with_capability, memory_rate
from subcuber.spec.symbolic import round_up

BYTES_PER_SAVED_SECOND = 2e12  # of workspace beyond USUAL_EXTRA_BYTES, which the driver maps about that fast
DETERMINISTIC_CAP = 2**30  # that memory is never given back
STAGING_ALIGNMENT = 256
STAGING_PASSES = 3  # a staged byte is read and written once more, at two thirds of the memory's rate


def reply_to(asked: PlanRequest, max_workspace: int | None, modules: Modules) -> PlanReply:
    problem, profile = problem_of(asked), profile_of(asked.card)
    if asked.wants_determinism:
        max_workspace = min(DETERMINISTIC_CAP, DETERMINISTIC_CAP if max_workspace is None else max_workspace)
    accuracy = None if asked.allows_tf32 else Accuracy.ELEMENT
    request = Request(
        accuracy=accuracy,
        max_workspace=max_workspace,
        tf32=asked.allows_tf32,
        gram=asked.is_gram,
        mirrors=False,
        takes_leaves=False,
        is_in_solve=asked.is_in_solve,
    )
    suggest_calibrating(problem, profile, request)
    rival = cublas_seconds(problem, profile, request) if profile.is_measured else 0
    worthwhile = _worthwhile(problem, profile, request, asked.staged_bytes, rival)
    *_, (kernel, size, _, workspace_bytes, reason) = islice(worthwhile, asked.step + 1)
    if not kernel or asked.wants_only_size:
        return PlanReply(reason, workspace_bytes)
    sizer, launches_before_c = _sizer(kernel, problem.layouts, profile.multiprocessors)
    panels = [
        ([offset * problem.dtype.size for offset in (*each.offsets, each.first_col)], sizer(each.problem).parts)
        for each in (panel_at(problem, size, number) for number in range(panel_count(problem, size)))
    ]
    parts = modules.parts(sizer, profile.gpu)
    if not may_run(kernel, problem.layouts, profile, is_optional=True):
        return PlanReply("its kernel did not pass the self-check")
    return PlanReply("", workspace_bytes, round(1e9 * rival), sizer.plan.is_guarded, launches_before_c, parts, panels)


def problem_of(asked: PlanRequest) -> Problem:
    problem = Problem.of_numbers(dtype_named(asked.dtype), list(asked.numbers))
    pairs = zip((problem.a, problem.b, problem.c), asked.is_aligned, strict=True)
    a, b, c = (strides._replace(aligned=is_aligned) for strides, is_aligned in pairs)
    return problem._replace(a=a, b=b, c=c)


def profile_of(card: Card) -> Profile:
    rate = memory_rate(card.memory_kilohertz, card.memory_bus_bits)
    gpu = gpu_with_capability(10 * card.major + card.minor)
    return card_profile(card.name, gpu, card.multiprocessors, rate, card.f64_ratio)


def _worthwhile(problem: Problem, profile: Profile, request: Request, staged: int, rival: float) -> Iterator[Candidate]:
    """The candidates whose gain pays for their staging and their memory, and then cuBLAS. `rival` is its time, or 0."""
    reason, cap = "cuBLAS is expected to be about as fast", request.max_workspace
    if not profile.is_measured:
        reason = "no gain is certain on this GPU, which `subcuber calibrate` has not measured"
    staging_seconds = STAGING_PASSES * staged / profile.memory_rate
    for each in candidates(problem, profile, request):
        seconds = each.seconds + staging_seconds
        if not each.kernel:
            break
        if staged and rival and seconds * MIN_SPEEDUP > rival:
            break
        size = round_up(each.workspace_bytes, STAGING_ALIGNMENT) + staged if staged else each.workspace_bytes
        if cap is not None and size > cap:
            reason = "it needs more memory than is allowed"
        elif rival and size > USUAL_EXTRA_BYTES + BYTES_PER_SAVED_SECOND * (rival - seconds):
            reason = "the gain is too small for the memory that it needs"
        else:
            yield each._replace(workspace_bytes=size)
    yield Candidate(None, problem, rival, 0, reason)


@lru_cache(maxsize=256)
def _sizer(kernel: Kernel, layouts: Layouts, multiprocessors: int) -> tuple[Sizer, int]:
    """Also returns how many launches leave C as it was."""
    plan = derive_plan(kernel, layouts)
    return sizer_of(plan, multiprocessors), next(n for n, launch in enumerate(plan.launches) if C in launch.targets)
