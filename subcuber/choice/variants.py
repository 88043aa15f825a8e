"""One kernel's best way through a problem: its split of k, its groups of planes, and its panels."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from subcuber.choice.cost import kernel_geometry, least_seconds, predict, split_bound
from subcuber.errors import DeviceMemoryError, OperandError
from subcuber.kernels.planner import draft_plan
from subcuber.plan.geometry import MAX_COORDINATE, Geometry
from subcuber.plan.panels import largest_panel, panel_count
from subcuber.spec import Kernel, Layouts, Problem, Profile, Request
from subcuber.spec.problem import NUMBERS
from subcuber.spec.schedule import LONG_K
from subcuber.spec.symbolic import Number, Trace, where

MAX_PARTS = 128
MIN_PART_BYTES = 1024  # of a row of A: a shorter main loop does not pay for summing the parts
MIN_GAIN = 1.15  # in the share of CTAs that have work; each split is one more compile, so few are tried
USUAL_SHARE, USUAL_EXTRA_BYTES = 3, 256 * 10**6


class Candidate(NamedTuple):
    """A way to compute one problem."""

    kernel: Kernel | None  # None stands for cuBLAS
    panel: Problem  # the part of the problem that is computed at a time
    seconds: float  # as predicted; infinite where not even the smallest panel fits
    workspace_bytes: int = 0
    reason: str = ""  # why it was chosen


class Trial(NamedTuple):
    """A candidate that is to be timed."""

    candidate: Candidate
    problem: Problem
    request: Request


def usual_cap(problem: Problem) -> int:
    """The most workspace that "auto" takes when it is given no cap."""
    return USUAL_SHARE * sum(problem.matrix_bytes) + USUAL_EXTRA_BYTES


def split_room(geometry: Geometry) -> tuple[Number, Number]:
    """How many waves of CTAs the unsplit work fills, and into how many parts k could be cut."""
    schedule = geometry.plan.kernel.schedule
    programs = [len(launch.programs) for launch in geometry.plan.launches]
    items = geometry.tiles * (max(programs) if schedule.family.is_chained else sum(programs))
    most_parts = geometry.block.k * geometry.problem.dtype.size // MIN_PART_BYTES if geometry.engine.splits else 1
    return items / geometry.max_ctas, most_parts


def splits_within(kernel: Kernel, waves: float, most_parts: int) -> list[int]:
    """Returns 1, and each number of parts that keeps clearly more CTAs busy than any smaller one."""

    def busy_share(parts: int) -> float:
        return waves * parts / math.ceil(waves * parts)

    splits = [1]
    for parts in kernel.engine.splits if waves < kernel.engine.most_split_waves else ():
        if parts <= most_parts and busy_share(parts) > MIN_GAIN * busy_share(splits[-1]):
            splits.append(parts)
    return splits


def useful_splits(kernel: Kernel, problem: Problem, multiprocessors: int) -> list[int]:
    return splits_within(kernel, *split_room(Geometry(draft_plan(kernel, problem.layouts), problem, multiprocessors)))


class Variants:
    """One kernel's variants. Each cost is traced at its first use, which raises ScheduleError if there is no Plan."""

    def __init__(self, kernel: Kernel, layouts: Layouts, profile: Profile) -> None:
        self.kernel, self._layouts, self._profile = kernel, layouts, profile
        self._models: dict[tuple[int, int], tuple[Kernel, Callable[..., Any]]] = {}
        # Of the numbers of groups that hold equally many planes at once, only the least is of use.
        most, given = kernel.planes.most_groups, kernel.variant.plane_groups
        self._groups = [given] if given > 1 else sorted({math.ceil(most / held) for held in range(1, most + 1)})
        self._longest_k = kernel.engine.longest_sum * kernel.dims[1]

    @property
    def is_planned(self) -> bool:
        return (1, 1) in self._models

    def least_seconds(self, problem: Problem) -> Number:
        """No variant is predicted to be faster. With a Plan, this is usually the very prediction."""
        loose = least_seconds(self.kernel, problem, self._profile)
        if not self.is_planned:
            return loose
        geometry = self._geometry(self._models[1, 1][0], problem)
        waves, most_parts = self._split_room(geometry)
        may_split = where(most_parts > 1, waves < self.kernel.engine.most_split_waves, False)
        return where(may_split, loose, predict(geometry, self._profile).total)

    def best(
        self, problem: Problem, max_workspace: int | None, split_k: int | None = None, limit: float = math.inf
    ) -> Candidate:
        """With no cap, planes are grouped to keep within the usual one where they can be, and C is not cut.

        A split of k that cannot take under `limit` seconds is left out, which saves the time to trace its cost.
        """
        if self.kernel.planes.longest_k < problem.k <= LONG_K:
            longer = variants_of(self.kernel.using(longest_k=LONG_K), self._layouts, self._profile)
            return longer.best(problem, max_workspace, split_k, limit)
        numbers, least_split = problem.numbers, max(-(-problem.k // self._longest_k), split_k or 1)
        kernel, model = self._model(least_split, self._groups[0])
        seconds, size, fits, waves, most_parts, least, for_each_part = model(*numbers)
        cap = usual_cap(problem) if max_workspace is None else max_workspace
        options = [Candidate(kernel, problem, seconds, size)] if fits else []
        if most_parts > 1 and split_k is None:
            splits = splits_within(kernel, waves, most_parts)[1:]
            if fits and size <= cap:  # or even a slow split may be the only variant that fits
                splits = [parts for parts in splits if least + parts * for_each_part < limit]
            options += self._whole([(parts, self._groups[0]) for parts in splits], problem)
        for groups in self._groups[1:] if size > cap else ():
            if (grouped := self._whole([(least_split, groups)], problem)) and grouped[0].workspace_bytes <= cap:
                options += grouped
                break
        if not options or (max_workspace is not None and size > cap):
            options += (self._in_panels(least_split, groups, problem, max_workspace) for groups in self._groups)
        if len(options) == 1:
            return options[0]
        within = [each for each in options if each.workspace_bytes <= cap]
        if not within and max_workspace is not None:
            return min(options, key=lambda each: each.workspace_bytes)._replace(seconds=math.inf)
        return min(within or options, key=lambda each: (each.seconds, each.workspace_bytes))

    def _whole(self, variants: Iterable[tuple[int, int]], problem: Problem) -> list[Candidate]:
        found = []
        for kernel, model in (self._model(*each) for each in variants):
            seconds, size, fits, *_ = model(*problem.numbers)
            if fits:
                found.append(Candidate(kernel, problem, seconds, size))
        return found

    def _in_panels(self, split_k: int, groups: int, problem: Problem, max_workspace: int | None) -> Candidate:
        kernel, model = self._model(split_k, groups)

        def serves(panel: Problem) -> bool:
            _, size, fits, *_ = model(*panel.numbers)
            return fits and (max_workspace is None or size <= max_workspace)

        panel, is_found = largest_panel(problem, kernel.variant, serves)
        seconds, size, *_ = model(*panel.numbers)
        return Candidate(kernel, panel, seconds * panel_count(problem, panel) if is_found else math.inf, size)

    def _model(self, split_k: int, groups: int) -> tuple[Kernel, Callable[..., Any]]:
        if (split_k, groups) not in self._models:
            kernel, trace = self.kernel.using(split_k=split_k, plane_groups=groups), Trace()
            geometry = self._geometry(kernel, Problem.unknown(kernel.dtype, trace))
            cost = predict(geometry, self._profile)
            results = (cost.total, geometry.workspace_bytes, geometry.fits, *self._split_room(geometry))
            bound = split_bound(geometry, cost, self._profile)
            self._models[split_k, groups] = kernel, trace.python_function(NUMBERS, (*results, *bound))
        return self._models[split_k, groups]

    def _geometry(self, kernel: Kernel, problem: Problem) -> Geometry:
        return Geometry(draft_plan(kernel, self._layouts), problem, self._profile.multiprocessors)

    def _split_room(self, geometry: Geometry) -> tuple[Number, Number]:
        """A pack serves every m, so its kernel cannot follow how many tiles there are."""
        return (1, 1) if self.kernel.variant.packed_b else split_room(geometry)


variants_of = lru_cache(maxsize=1024)(Variants)


def fitted(kernel: Kernel, problem: Problem, profile: Profile, max_workspace: int | None = None) -> Candidate:
    """This kernel, in the groups and panels that keep the cap. It splits k further only where sums would overflow."""
    variants = variants_of(kernel, problem.layouts, profile)
    return feasible(variants.best(problem, max_workspace, kernel.variant.split_k), problem, profile, max_workspace)


def feasible(candidate: Candidate, problem: Problem, profile: Profile, max_workspace: int | None) -> Candidate:
    """Returns the candidate, or raises the reason why a GPU cannot run it."""
    if candidate.seconds < math.inf or not (candidate.kernel and profile.name):
        return candidate
    name = candidate.kernel.name
    if not kernel_geometry(candidate.kernel, candidate.panel, profile).fits:
        raise OperandError(f"{problem} is too large for {name}, which counts padded sides up to {MAX_COORDINATE}")
    raise DeviceMemoryError(
        f"{name} needs {candidate.workspace_bytes} bytes of workspace even for the smallest part of C, "
        f"and max_workspace is {max_workspace}"
    )
