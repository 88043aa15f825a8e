"""Where splitting k can help: each split is one more compile, so few are tried."""

import math

from subcuber.kernels.planner import draft_plan
from subcuber.plan.geometry import Geometry
from subcuber.spec.problem import Problem
from subcuber.spec.schedule import Kernel
from subcuber.spec.symbolic import Number

MAX_PARTS = 128
MIN_PART_BYTES = 1024  # of a row of A: a shorter main loop does not pay for summing the parts
MIN_GAIN = 1.15  # in the share of CTAs that have work


def split_room(geometry: Geometry) -> tuple[Number, Number]:
    """How many waves of CTAs the unsplit work fills, and into how many parts k could be cut."""
    schedule = geometry.plan.kernel.schedule
    programs = [len(launch.programs) for launch in geometry.plan.launches]
    items = geometry.tiles * (max(programs) if schedule.family.is_chained else sum(programs))
    most_parts = geometry.block.k * geometry.problem.dtype.size // MIN_PART_BYTES if geometry.engine.splits else 1
    return items / geometry.max_ctas, most_parts


def splits_within(kernel: Kernel, waves: float, most_parts: int) -> list[int]:
    """1, and each number of parts that keeps clearly more CTAs busy than any smaller one."""

    def busy_share(parts: int) -> float:
        return waves * parts / math.ceil(waves * parts)

    splits = [1]
    for parts in kernel.engine.splits if waves < 1 else ():
        if parts <= most_parts and busy_share(parts) > MIN_GAIN * busy_share(splits[-1]):
            splits.append(parts)
    return splits


def useful_splits(kernel: Kernel, problem: Problem, multiprocessors: int) -> list[int]:
    return splits_within(kernel, *split_room(Geometry(draft_plan(kernel, problem.layouts), problem, multiprocessors)))
