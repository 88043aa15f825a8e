"""Decides what runs for a product. It compiles nothing and times nothing."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache

from subcuber.choice.admission import admitted, check_modulus_suits, deepest_level, is_worth_weighing, named_kernel
from subcuber.choice.cost import predict_cublas
from subcuber.choice.ranking import Ranking
from subcuber.choice.tunings import CUBLAS_NAME, tuned_for
from subcuber.choice.variants import Candidate, feasible, fitted, usual_cap, variants_of
from subcuber.errors import ScheduleError
from subcuber.spec import DType, Family, Flag, Gpu, Kernel, Layouts, Problem, Profile, Request
from subcuber.spec.blas import after_copies
from subcuber.spec.problem import NUMBERS
from subcuber.spec.profile import PEAK_MARGIN
from subcuber.spec.rules import check_runs_on
from subcuber.spec.symbolic import Trace, round_up

# cuBLAS is the safe choice, so a kernel must be predicted to beat it by more than the model's usual error. Who asks
# for a scheme in floating point wants its few percent, and gets a smaller margin.
MIN_SPEEDUP, MIN_SPEEDUP_OF_SCHEMES = 1.06, 1.02
# A kernel takes seconds to compile. One that saves less than this in a call would need over 10^5 calls to repay that.
MIN_SAVED_SECONDS = 10e-6
# In 64 bits, a small call that falls back has lost this much to its guard. A smaller gain is not worth that risk.
LOST_TO_GUARD_SECONDS = 100e-6
# Without measurements, "auto" takes one level over cuBLAS's own products, where the sums are sure to be cheap.
UNMEASURED_MIN_SIDE = 8192
# A server's m is new on most calls. Kernels pad it to whole tiles anyway, so they are ranked once for each step of it.
ROW_STEP = 64
PACKED_ROWS = (512, 1024, 2048, 4096, 8192, 16384)  # one kernel serves a pack at every m
ONE_TRIANGLE = int(Flag.SKIP_UPPER | Flag.SKIP_LOWER)


def candidates(
    problem: Problem, profile: Profile, request: Request, kernels: Sequence[Kernel] = (), with_losers: bool = False
) -> Iterator[Candidate]:
    """Yields what a call should run, which is quick to find, and then what it may step down to if memory is short.

    Each step is the best within the power of two under the last one's workspace, and cuBLAS comes last. A level or a
    kernel that was asked for has no steps. `with_losers` yields every other kernel in their place, fastest first.
    `kernels` take the place of those that the request admits.
    """
    check_modulus_suits(request, problem.dtype)
    if request.kernel is not None:
        check_runs_on(kernel := named_kernel(problem.dtype, request), profile.gpu)
        yield fitted(kernel, problem, profile, request.max_workspace)._replace(reason="it was asked for by name")
        return
    choice = _Choice(problem, profile, request, tuple(kernels))
    yield (last := choice.first())
    if with_losers:
        yield from (each for each in choice.all() if each.kernel != last.kernel and each.seconds < math.inf)
        return
    while last.workspace_bytes and request.level is None and not kernels:
        if not (leaner := choice.within(2 ** (last.workspace_bytes - 1).bit_length() // 2)):
            return
        yield (last := leaner)


def kernel_for_pack(problem: Problem, profile: Profile, request: Request) -> Kernel:
    """The best over a range of m, whatever the problem's own. A scheme in floating point needs a tall A."""
    problems = [problem._replace(m=m) for m in (PACKED_ROWS if request.keeps_rows_apart else PACKED_ROWS[-1:])]
    winners = dict.fromkeys(kernel for each in problems if (kernel := next(candidates(each, profile, request)).kernel))
    return min(winners, key=lambda kernel: math.prod(fitted(kernel, each, profile).seconds for each in problems))


def cublas_seconds(problem: Problem, profile: Profile, request: Request) -> float:
    model = _cublas_model(problem.dtype, after_copies(problem)[0].layouts, profile, request)
    return _computed_share(problem) * model(*problem.numbers)


def cublas_extra_bytes(problem: Problem, request: Request) -> int:
    """The copies of what BLAS cannot take as it is, and a Gram matrix that is mirrored before it is added to C."""
    return sum(map(problem.bytes_of, after_copies(problem, request.reads_c)[1]))


def admits_cublas(problem: Problem, request: Request) -> bool:
    """Whether cuBLAS may run in a kernel's place. Its copies must keep the cap too."""
    if not request.is_auto or problem.dtype.is_integer:
        return False
    return request.max_workspace is None or cublas_extra_bytes(problem, request) <= request.max_workspace


class _Choice:
    def __init__(self, problem: Problem, profile: Profile, request: Request, kernels: tuple[Kernel, ...]) -> None:
        self._problem, self._profile, self._request, self._kernels = problem, profile, request, kernels
        self._deepest, self._layouts = deepest_level(problem, request), problem.layouts
        self._has_cublas = bool(profile.name) and not kernels and admits_cublas(problem, request)

    def first(self) -> Candidate:
        problem, cap = self._problem, self._request.max_workspace
        if best := self._tuned() or self.within(cap):
            return best
        ranked = self._ranking().all(problem, cap)  # none keeps the cap, so the leanest is the best
        leanest = min(ranked, key=lambda each: (each.seconds == math.inf, each.workspace_bytes))
        return feasible(leanest, problem, self._profile, cap)._replace(reason="it needs the least workspace")

    def within(self, cap: int | None) -> Candidate | None:
        """The best under this cap. With none, "auto" keeps the usual one."""
        problem, profile, request = self._problem, self._profile, self._request
        unmeasured = f"the cost model has no measurements for {profile.gpu.name}"
        if self._has_cublas and not profile.is_measured and request.allows_tf32(problem.dtype):
            return self._cublas(f"{profile.gpu.name} has no TF32 kernels but cuBLAS's")
        try:
            ranking = self._ranking()
        except ScheduleError as error:
            if self._has_cublas:
                return self._cublas(str(error))
            raise
        if best := self._fastest(ranking, cap):
            if self._risks_more_than_it_saves(best):
                return self._cublas("a kernel would save less than it loses on data that its guard does not trust")
            if request.level is not None:
                return best._replace(reason=f"the cost model ranks it first at level {request.level}")
            cautious = f"{unmeasured}, and a cautious estimate favours it"
            return best._replace(reason="the cost model ranks it first" if profile.is_measured else cautious)
        if not self._has_cublas:
            return None
        if profile.is_measured:
            gain = f"{_margin(request) - 1:.0%} and {MIN_SAVED_SECONDS * 1e6:.0f} us"
            return self._cublas(f"the cost model expects no kernel to be {gain} faster")
        return self._one_level_over_cublas(cap, unmeasured) or self._cublas(unmeasured)

    def all(self) -> list[Candidate]:
        """cuBLAS and the kernels, also those that only a measurement could choose."""
        problem, profile, request = self._problem, self._profile, self._request
        listed = self._kernels or _admitted(profile.gpu, problem.dtype, _levels(request, self._deepest), request)
        kernels = [kernel for kernel in listed if self._kernels or is_worth_weighing(kernel, request)]
        ranked = Ranking(kernels, problem.dtype, self._layouts, profile).all(problem, request.max_workspace)
        return sorted(
            ranked if problem.dtype.is_integer else [*ranked, self._cublas("")], key=lambda each: each.seconds
        )

    def _ranking(self) -> Ranking:
        problem = self._problem
        return _ranking(problem.dtype, self._layouts, self._profile, self._deepest, self._request, self._kernels)

    def _fastest(self, ranking: Ranking, cap: int | None) -> Candidate | None:
        problem = self._problem
        m = round_up(problem.m, ROW_STEP) if problem.m > ROW_STEP else problem.m
        rounded = problem._replace(m=m)
        best = _fastest_in_step(ranking, rounded, cap, *self._limits(rounded, cap))
        if m == problem.m or (self._has_cublas and not best):
            return best
        limit, most_bytes = self._limits(problem, cap)
        if best and best.kernel:
            best = variants_of(best.kernel, self._layouts, self._profile).best(
                problem, cap, best.kernel.variant.split_k
            )
            if best.seconds < limit and best.workspace_bytes <= most_bytes:
                return best
        return ranking.fastest(problem, cap, limit, most_bytes)  # the rows that were added have tipped the scale

    def _risks_more_than_it_saves(self, best: Candidate) -> bool:
        is_at_risk = self._problem.dtype.real.size == 8 and best.kernel and best.kernel.guard
        if not (is_at_risk and self._has_cublas and self._profile.is_measured):
            return False
        return self._rival_seconds(self._problem) - best.seconds < LOST_TO_GUARD_SECONDS

    def _limits(self, problem: Problem, cap: int | None) -> tuple[float, float]:
        """The seconds to beat, and the most workspace."""
        most_bytes = (
            usual_cap(problem) if cap is None and self._request.level is None and not self._kernels else math.inf
        )
        if not self._has_cublas:
            return math.inf, most_bytes
        profile, share = self._profile, _computed_share(problem)
        if profile.is_measured:
            cublas = self._rival_seconds(problem)
            return min(cublas / _margin(self._request), cublas - MIN_SAVED_SECONDS), most_bytes
        peak = profile.native_peak(problem.dtype)
        return share * problem.flops / (peak * profile.multiprocessors * PEAK_MARGIN) if peak else 0, most_bytes

    def _rival_seconds(self, problem: Problem) -> float:
        return _computed_share(problem) * self._cublas_seconds(*problem.numbers)

    @cached_property
    def _cublas_seconds(self) -> Callable[..., float]:
        problem = self._problem
        return _cublas_model(problem.dtype, after_copies(problem)[0].layouts, self._profile, self._request)

    def _cublas(self, reason: str) -> Candidate:
        return Candidate(None, self._problem, self._cublas_seconds(*self._problem.numbers), 0, reason)

    def _one_level_over_cublas(self, cap: int | None, reason: str) -> Candidate | None:
        problem, request = self._problem, self._request
        is_large = problem.dtype.size > 2 and min(problem.m, problem.n, problem.k) >= UNMEASURED_MIN_SIDE
        if not (is_large and request.deepest_level(problem.dtype)):
            return None
        kernels = _admitted(self._profile.gpu, problem.dtype, (1,), request)
        leaf = next((each for each in kernels if each.schedule.family is Family.CUBLAS_LEAF and each.rounds_sums), None)
        return self._in_one_panel(leaf, 1, cap, reason) if leaf else None

    def _tuned(self) -> Candidate | None:
        """The stored winner, if this request admits it. `tune` races whole products."""
        problem, request, name = self._problem, self._request, self._profile.name
        is_free = request.level is None and not (request.packed or self._kernels or problem.flags & ONE_TRIANGLE)
        if not (name and is_free and (winner := tuned_for(name, problem, request))):
            return None
        reason = "`subcuber tune` measured it as the fastest"
        if winner.kernel == CUBLAS_NAME and self._has_cublas:
            return self._cublas(reason)
        levels = _levels(request, request.deepest_level(problem.dtype))
        kernels = _admitted(self._profile.gpu, problem.dtype, levels, request)
        kernel = next((each for each in kernels if each.name == winner.kernel), None)
        return self._in_one_panel(kernel, winner.split_k, request.max_workspace, reason) if kernel else None

    def _in_one_panel(self, kernel: Kernel, split_k: int, cap: int | None, reason: str) -> Candidate | None:
        """Returns the kernel only if all of C fits in the cap: its merit is that of the whole product."""
        best = variants_of(kernel, self._layouts, self._profile).best(self._problem, cap, split_k)
        return best._replace(reason=reason) if best.panel == self._problem and best.seconds < math.inf else None


def _computed_share(problem: Problem) -> float:
    """Where one triangle is wanted, the rival is cuBLAS's syrk."""
    return 0.5 if problem.flags & ONE_TRIANGLE else 1


def _margin(request: Request) -> float:
    return MIN_SPEEDUP if request.keeps_rows_apart else MIN_SPEEDUP_OF_SCHEMES


def _levels(request: Request, deepest: int) -> tuple[int, ...]:
    return tuple(range(deepest + 1)) if request.level is None else (request.level,)


def _has_fast_products(kernel: Kernel, profile: Profile, request: Request) -> bool:
    """Only "auto" leaves a kernel's products to cuBLAS, and only where cuBLAS's were measured as faster than ours."""
    if kernel.schedule.family is not Family.CUBLAS_LEAF:
        return True
    rates = kernel.encoding.rates(kernel, profile)
    return request.is_auto and profile.is_measured and rates.cublas > rates.engine


_fastest_in_step = lru_cache(maxsize=4096)(Ranking.fastest)


@lru_cache(maxsize=64)
def _admitted(gpu: Gpu, dtype: DType, levels: tuple[int, ...], request: Request) -> list[Kernel]:
    return admitted(gpu, dtype, levels, request, None)


@lru_cache(maxsize=256)
def _ranking(
    dtype: DType, layouts: Layouts, profile: Profile, deepest: int, request: Request, given: tuple[Kernel, ...]
) -> Ranking:
    gpu, levels = profile.gpu, _levels(request, deepest)
    kernels = given or [
        kernel
        for kernel in admitted(gpu, dtype, levels, request, profile)
        if is_worth_weighing(kernel, request) and _has_fast_products(kernel, profile, request)
        # Without measurements, no estimate is good to within the gain of a scheme in floating point.
        if profile.is_measured or request.level is not None or not kernel.rounds_sums
    ]
    if not kernels:
        encoding = f" in the encoding {request.encoding}" * bool(request.encoding)
        promise = f' that gives accuracy="{request.accuracy}"' * bool(request.accuracy and levels[-1])
        raise ScheduleError(
            f"there is no generated {dtype} kernel{encoding} at level {levels[-1]} for {gpu.name}{promise}"
        )
    return Ranking(kernels, dtype, layouts, profile)


@lru_cache(maxsize=256)
def _cublas_model(dtype: DType, layouts: Layouts, profile: Profile, request: Request) -> Callable[..., float]:
    trace = Trace()
    return trace.python_function(
        NUMBERS, predict_cublas(Problem.unknown(dtype, trace), layouts, profile, request).total
    )
