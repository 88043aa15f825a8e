"""Orders kernels by their predicted time on one problem."""

import math
from collections.abc import Iterable

from subcuber.choice.variants import Candidate, Variants, usual_cap, variants_of
from subcuber.errors import ScheduleError
from subcuber.spec import DType, Kernel, Layouts, Problem, Profile
from subcuber.spec.problem import NUMBERS
from subcuber.spec.symbolic import Trace

WORKSPACE_WEIGHT = 0.03  # the share of its time that a kernel may lose to spare the most workspace that is usual


def weighed(candidate: Candidate, problem: Problem) -> float:
    """Its time, and a little more for its workspace. In 16 bits that little would be all of a scheme's gain."""
    share = min(candidate.workspace_bytes / usual_cap(problem), 1) if problem.dtype.size > 2 else 0
    return candidate.seconds * (1 + WORKSPACE_WEIGHT * share)


class Ranking:
    """Kernels that compete for every problem of one dtype and layout. A Plan is drafted only if its kernel may win."""

    def __init__(self, kernels: Iterable[Kernel], dtype: DType, layouts: Layouts, profile: Profile) -> None:
        self.dtype, self._kernels = dtype, [variants_of(kernel, layouts, profile) for kernel in kernels]
        self._errors: dict[Variants, str] = {}  # of those that have no Plan
        self._trace_bounds()

    def _trace_bounds(self) -> None:
        """The kernels share most of their arithmetic, so one function bounds them all."""
        trace = Trace()
        problem = Problem.unknown(self.dtype, trace)
        self._planned = [each.is_planned for each in self._kernels]
        self._bounds = trace.python_function(NUMBERS, [each.least_seconds(problem) for each in self._kernels])

    def fastest(self, problem: Problem, max_workspace: int | None, limit: float, most_bytes: float) -> Candidate | None:
        """The fastest of those that take under `limit` seconds and no more than `most_bytes` of workspace.

        Where two are about as fast, the leaner wins.
        """
        best, least, has_new_plan, bounds = None, math.inf, False, self._bounds(*problem.numbers)
        for index in sorted(range(len(bounds)), key=bounds.__getitem__):
            if bounds[index] >= min(limit, least):
                break
            found = self._best_of(variants := self._kernels[index], problem, max_workspace, min(limit, least))
            if found and found.seconds < limit and found.workspace_bytes <= most_bytes:
                best, least = min((best, least), (found, weighed(found, problem)), key=lambda pair: pair[1])
            has_new_plan = has_new_plan or (not self._planned[index] and variants.is_planned)
        if has_new_plan:
            self._trace_bounds()
        return best

    def all(self, problem: Problem, max_workspace: int | None) -> list[Candidate]:
        """Returns them fastest first. Raises ScheduleError, with the first reason, if no kernel has a Plan."""
        found = list(filter(None, (self._best_of(each, problem, max_workspace) for each in self._kernels)))
        if self._errors and not found:
            raise ScheduleError(self._errors[self._kernels[0]])
        return sorted(found, key=lambda each: (each.seconds, each.workspace_bytes))

    def _best_of(
        self, variants: Variants, problem: Problem, max_workspace: int | None, limit: float = math.inf
    ) -> Candidate | None:
        if variants not in self._errors:
            try:
                return variants.best(problem, max_workspace, limit=limit)
            except ScheduleError as error:
                self._errors[variants] = str(error)
        return None
