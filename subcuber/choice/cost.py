"""Predicts a kernel's time from its products, its waves of tiles, and its presum and slot traffic.

Sizes may be the unknowns of spec/symbolic.py, so nothing here branches on one.
"""

import math
from collections import Counter
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from subcuber.choice.rates import (
    BALANCE_SECONDS,
    EXIT_SECONDS,
    F16_LEAD,
    LAUNCH_SECONDS,
    PORTABLE_SHARE,
    RATES,
    Hardware,
    Rates,
    rates_for,
)
from subcuber.plan.buffers import C, Lifetime
from subcuber.plan.derive import draft_plan
from subcuber.plan.geometry import Geometry, block_extents
from subcuber.plan.guard import Task
from subcuber.plan.ir import Launch, Plan
from subcuber.plan.traffic import LaunchTraffic, launch_traffic
from subcuber.spec.dtypes import F16
from subcuber.spec.engines import Engine, engine_for
from subcuber.spec.problem import Layout, Layouts, Problem
from subcuber.spec.schedule import Family, Kernel
from subcuber.spec.symbolic import Number, divide_up, maximum, minimum, round_up, where

LARGEST_TILE_BYTES = 128 * 1024  # of accumulators
CACHE_LINE_BYTES = 128
CUBLAS_TILE, CUBLAS_MAX_PADDING = 128, 1.08
MEASURING_SHARE = 0.85  # of the memory's rate


class Cost(NamedTuple):
    """In seconds."""

    products: Number = 0  # on padded blocks, spread evenly
    waves: Number = 0  # lost where the last wave of tiles is not full
    slots: Number = 0  # storing and loading tiles
    sums: Number = 0  # jobs, as far as they do not hide behind products
    guard: Number = 0  # on data that needs no repair
    launches: Number = 0

    @property
    def total(self) -> Number:
        return sum(self)

    def times(self, count: Number) -> "Cost":
        return Cost._make(part * count for part in self)


def kernel_geometry(kernel: Kernel, problem: Problem, hardware: Hardware) -> Geometry:
    return Geometry(draft_plan(kernel, problem.layouts), problem, hardware.multiprocessors)


def predict(geometry: Geometry, hardware: Hardware, rates: Rates | None = None) -> Cost:
    rates = rates or rates_for(geometry.plan.kernel.schedule, hardware.gpu)
    costs = [
        _launch_cost(geometry, launch, traffic, hardware, rates).times(count)
        for launch, traffic, count in _launches(geometry.plan)
    ]
    if geometry.standby:
        costs.append(Cost(guard=EXIT_SECONDS * len(geometry.standby.plan.launches)))
    return Cost._make(map(sum, zip(*costs, strict=True)))


def predict_cublas(
    problem: Problem,
    hardware: Hardware,
    rates: Rates | None = None,
    layouts: Layouts | None = None,
    mirrors: bool = False,
) -> Cost:
    """It has tiles of many sizes, so it is taken to fill every wave, and to pad little."""
    rates = rates or RATES[problem.dtype.real.size]
    rate = rates.cublas_unaligned if Layout.ANY in (layouts or problem.layouts) else rates.cublas
    m, n = (minimum(round_up(side, CUBLAS_TILE), side * CUBLAS_MAX_PADDING) for side in (problem.m, problem.n))
    flops = problem._replace(m=m, n=n).flops * (F16_LEAD if problem.dtype is F16 else 1)
    seconds = flops / (rate * hardware.multiprocessors)
    if not mirrors:
        return Cost(products=seconds, launches=LAUNCH_SECONDS)
    storing = problem.result_bytes / (MEASURING_SHARE * hardware.memory_rate)
    return Cost(products=maximum(seconds, storing), sums=storing, launches=2 * LAUNCH_SECONDS)


def least_seconds(kernel: Kernel, problem: Problem, hardware: Hardware) -> Number:
    """No prediction is below this, and it needs no Plan."""
    engine = engine_for(kernel.schedule)
    m, k, n = (math.prod(scheme.dims[axis] for scheme in kernel.schemes) for axis in range(3))
    block = block_extents((m, k, n), engine.granule, problem)
    area = problem.m * problem.n / (m * n) if engine.skips_padding and m * n > 1 else block.m * block.n
    volume = area * block.k * problem.batch
    if kernel.schedule.skips_upper:
        volume //= 2
    rate = _engine_rate(engine, rates_for(kernel.schedule, hardware.gpu)) * hardware.multiprocessors
    return volume * (2 * kernel.planes * math.prod(scheme.rank for scheme in kernel.schemes) / rate)


def _engine_rate(engine: Engine, rates: Rates) -> float:
    if engine.schedule.family is Family.CUBLAS_LEAF:
        return rates.cublas
    tile_bytes = engine.tile.m * engine.tile.n * engine.precision.accumulator.size
    share = rates.small_tile ** max(math.log2(LARGEST_TILE_BYTES / tile_bytes), 0)
    if engine.schedule.cluster == 1:
        share *= rates.unpaired
    return rates.engine * share * (1 if engine.uses_tma else PORTABLE_SHARE) / engine.precision.operand.parts**2


def _feed_bytes(geometry: Geometry) -> Number:
    """What one CTA loads for a product."""
    engine = geometry.engine
    lines = engine.item.n // engine.tile.n * (engine.tile.m + engine.tile.n / engine.schedule.cluster)
    return geometry.block.k * (lines * engine.precision.operand.size)


def _split_cost(geometry: Geometry, blocks: Counter[str], rate: float) -> Number:
    """That rate, times the share of these blocks whose rows do not start on cache lines. Only the caller's can."""
    cost: Number = 0
    for name, count in blocks.items() if rate else ():
        buffer, strides = geometry.plan.buffers[name], geometry.views[name].strides
        if buffer.lifetime is Lifetime.CALLER:
            excess = maximum(strides.row, strides.col) * buffer.dtype.size % CACHE_LINE_BYTES
            cost += where(excess, rate * count / blocks.total(), 0)
    return cost


def _unskipped_share(geometry: Geometry, traffic: LaunchTraffic) -> Number:
    """Of a launch's products. It counts only the padding of the last blocks, which is all that a large product has."""
    share, (rows, _, cols), sides = 1, geometry.plan.dims, (geometry.problem.m, geometry.problem.n)
    for axis, blocks in enumerate((rows, cols)):
        if blocks > 1 and (skipping := sum(n for first, n in traffic.needed_from.items() if first[axis] == blocks - 1)):
            block, unit = geometry.block[axis], geometry.engine.granule[axis]
            padding = minimum((blocks * block - sides[axis]) // unit * unit, block)
            share *= 1 - padding / block * (skipping / traffic.total.products)
    return share


def _roughly_longer(first: Number, second: Number) -> Number:
    """Of two things that overlap. Where they take about as long, each stalls the other a little."""
    return (first**8 + second**8) ** (1 / 8)


@lru_cache(maxsize=256)
def _launches(plan: Plan) -> list[tuple[Launch, LaunchTraffic, int]]:
    """One of each set of launches that cost the same, with the size of the set."""
    examples: dict[str, tuple[Launch, LaunchTraffic]] = {}
    counts: Counter[str] = Counter()
    for launch in plan.launches:
        traffic = launch_traffic(launch)
        examples.setdefault(key := repr((traffic, len(launch.planes), launch.guard)), (launch, traffic))
        counts[key] += 1
    return [(*examples[key], count) for key, count in counts.items()]


def _launch_cost(geometry: Geometry, launch: Launch, traffic: LaunchTraffic, hardware: Hardware, rates: Rates) -> Cost:
    buffers, planes = geometry.plan.buffers, len(launch.planes)
    if launch.only_if_scaled:
        return Cost(guard=EXIT_SECONDS)
    if launch.guard:
        if launch.guard.task is not Task.MEASURE:
            return Cost(guard=BALANCE_SECONDS if launch.guard.task is Task.BALANCE else EXIT_SECONDS)
        views = [(buffers[name], geometry.views[name]) for name in launch.guard.reads]
        size = sum(view.rows * view.cols * geometry.copies(each.side) * each.dtype.size for each, view in views)
        return Cost(guard=size / (MEASURING_SHARE * hardware.memory_rate) + LAUNCH_SECONDS)
    if not launch.jobs:
        return _programs_cost(geometry, launch, traffic, hardware, rates)

    blocks = traffic.job_reads + traffic.job_writes
    job_bytes = geometry.bytes_of(blocks, planes)
    moved_bytes = geometry.bytes_of(traffic.job_loads + traffic.job_writes, planes)
    is_strided = any(buffers[name].layout is Layout.ANY for name in blocks)
    rate = (rates.strided_sums if is_strided else rates.sums) * hardware.memory_rate
    alone = (job_bytes if moved_bytes is job_bytes else job_bytes + rates.rereads * (moved_bytes - job_bytes)) / rate
    if not launch.programs:
        return Cost(sums=alone, launches=LAUNCH_SECONDS)
    cost = _programs_cost(geometry, launch, traffic, hardware, rates)
    # Side warps wait for every block that they read, shared or not.
    side_rate = (rates.strided_side_rate if is_strided else rates.side_rate) * hardware.multiprocessors
    side_cost = rates.strided_side_cost if is_strided else rates.side_cost
    stalls = cost.products * _split_cost(geometry, traffic.job_loads, rates.split_side)
    return cost._replace(sums=stalls + maximum(alone * side_cost, moved_bytes / side_rate - cost.total))


def _programs_cost(
    geometry: Geometry, launch: Launch, traffic: LaunchTraffic, hardware: Hardware, rates: Rates
) -> Cost:
    engine, plan, total = geometry.engine, geometry.plan, traffic.total
    values, tiles = engine.item.m * engine.item.n, geometry.tiles * len(launch.planes)
    product = geometry.block.k * (2 * values / _engine_rate(engine, rates))
    per_multiprocessor = tiles / hardware.multiprocessors
    if engine.schedule.family is Family.CUBLAS_LEAF:
        return Cost(products=per_multiprocessor * total.products * product, launches=LAUNCH_SECONDS)

    extra = rates.strided_result * (plan.layouts.c is Layout.ANY) + rates.mirror * engine.schedule.gram
    result = values * plan.buffers[plan.results].dtype.size * (rates.transfer + extra * (plan.results == C))
    feed = _feed_bytes(geometry) / rates.feed * (1 + _split_cost(geometry, traffic.operands, rates.split_feed))
    fed_product = _roughly_longer(product, feed) + rates.product
    products = per_multiprocessor * total.products * _unskipped_share(geometry, traffic) * fed_product
    slot_bytes = (total.slot_stores + total.slot_loads) * plan.slot_bytes
    slots = per_multiprocessor * (slot_bytes * rates.transfer + total.results * result)
    if not total.products:
        return Cost(slots=slots, launches=LAUNCH_SECONDS)

    # Multiprocessors take the items in turn, so the first has the most of them.
    workers = geometry.max_ctas // engine.ctas_per_multiprocessor
    longest = programs = taken = 0
    for length, alike in groupby(program.products for program in traffic.programs):
        programs += len(list(alike))
        before, taken = taken, divide_up(programs * tiles, workers)
        longest += length * (taken - before)
    busy = products + slots
    waves = busy * maximum(longest * workers / (total.products * tiles) - 1, 0)
    # Power that idle multiprocessors leave speeds up the others only until they reach their highest clock.
    return Cost(products, maximum(waves * rates.idle, waves - 0.25 * (busy + waves)), slots, launches=LAUNCH_SECONDS)
