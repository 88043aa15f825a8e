"""Orders kernels by their predicted time on one problem."""

import math
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from subcuber.choice.cost import Cost, kernel_geometry, predict, predict_cublas
from subcuber.choice.rates import TF32_RATES, Hardware
from subcuber.choice.variants import Estimate, Variants, usual_cap, variants_of
from subcuber.errors import ScheduleError
from subcuber.plan.panels import panel_count
from subcuber.spec.blas import after_copies
from subcuber.spec.dtypes import DType
from subcuber.spec.problem import NUMBERS, Layouts, Problem
from subcuber.spec.schedule import Kernel
from subcuber.spec.symbolic import Trace


class Vendor(Enum):
    CUBLAS = "cublas"


Candidate = Kernel | Vendor


class Weighed(NamedTuple):
    candidate: Candidate
    cost: Cost
    workspace_bytes: int


class Rules(NamedTuple):
    max_workspace: int | None = None
    keeps_usual_cap: bool = False  # with no cap of the caller's, pass over kernels that need more than the usual one


class Field:
    """Kernels that compete for every problem of one dtype and layout. A Plan is drafted only if its kernel may win."""

    def __init__(
        self,
        kernels: Iterable[Kernel],
        dtype: DType,
        layouts: Layouts,
        hardware: Hardware,
        tf32: bool = False,
        cublas_layouts: Layouts | None = None,
        margin: float = 1,
        mirrors: bool = False,
    ) -> None:
        self._entrants = [variants_of(kernel, layouts, hardware) for kernel in kernels]
        self._refusals: dict[Variants, str] = {}
        self.dtype, self.hardware, self.margin, trace = dtype, hardware, margin, Trace()
        cublas = predict_cublas(
            Problem.unknown(dtype, trace), hardware, TF32_RATES if tf32 else None, cublas_layouts or layouts, mirrors
        ).total
        self.cublas_seconds = trace.python_function(NUMBERS, cublas)
        self._trace_bounds()

    def _trace_bounds(self) -> None:
        """In one function, where the kernels share most of their arithmetic."""
        trace = Trace()
        problem = Problem.unknown(self.dtype, trace)
        self._planned = [each.is_planned for each in self._entrants]
        self._bounds = trace.python_function(NUMBERS, [each.least_seconds(problem) for each in self._entrants])

    def fastest(self, problem: Problem, rules: Rules, limit: float = math.inf) -> Estimate | None:
        """Among those predicted to take under `limit` seconds."""
        best, has_new_plan, bounds = None, False, self._bounds(*problem.numbers)
        for index in sorted(range(len(bounds)), key=bounds.__getitem__):
            if bounds[index] >= limit:
                break
            entrant = self._entrants[index]
            if (estimate := self._estimate(entrant, problem, rules)) and estimate.seconds < limit:
                best, limit = estimate, estimate.seconds
            has_new_plan = has_new_plan or (not self._planned[index] and entrant.is_planned)
        if has_new_plan:
            self._trace_bounds()
        return best

    def ranked(self, problem: Problem, rules: Rules, limit: float = math.inf) -> list[Estimate]:
        """Fastest first. With no limit, those that cannot keep the cap come last, the leanest of them first.

        Raises ScheduleError, with the first reason, if there is no limit and the schemes can have none of the kernels.
        """
        pairs = zip(self._entrants, self._bounds(*problem.numbers), strict=True)
        estimates = filter(None, (self._estimate(each, problem, rules) for each, bound in pairs if bound < limit))
        ranking = [each for each in estimates if each.seconds < limit or limit == math.inf]
        if self._refusals and not ranking and limit == math.inf:
            raise ScheduleError(next(self._refusals[each] for each in self._entrants if each in self._refusals))
        return sorted(ranking, key=lambda each: (each.seconds, each.workspace_bytes))

    def _estimate(self, entrant: Variants, problem: Problem, rules: Rules) -> Estimate | None:
        if entrant in self._refusals:
            return None
        try:
            estimate = entrant.best(problem, rules.max_workspace)
        except ScheduleError as refusal:
            self._refusals[entrant] = str(refusal)
            return None
        if rules.keeps_usual_cap and rules.max_workspace is None and estimate.workspace_bytes > usual_cap(problem):
            return estimate._replace(seconds=math.inf)
        return estimate


def weigh_cublas(problem: Problem, hardware: Hardware, tf32: bool = False) -> Weighed:
    return Weighed(Vendor.CUBLAS, predict_cublas(after_copies(problem)[0], hardware, TF32_RATES if tf32 else None), 0)


def rank(
    kernels: Iterable[Kernel], problem: Problem, hardware: Hardware, max_workspace: int | None = None
) -> list[Weighed]:
    """Each kernel that can keep the cap, in its best variant and with the terms of its cost, fastest first."""

    def weighed(estimate: Estimate) -> Weighed:
        cost = predict(kernel_geometry(estimate.kernel, estimate.panel, hardware), hardware)
        return Weighed(estimate.kernel, cost.times(panel_count(problem, estimate.panel)), estimate.workspace_bytes)

    ranking = Field(kernels, problem.dtype, problem.layouts, hardware).ranked(problem, Rules(max_workspace))
    return [weighed(each) for each in ranking if each.seconds < math.inf]
