"""Predicts a kernel's time from its products, its waves of tiles, and its presum and slot traffic.

Sizes may be the unknowns of spec/symbolic.py, so nothing here branches on one.
"""

import math
from collections import Counter
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from subcuber.kernels.planner import draft_plan
from subcuber.plan.buffers import A, B, C, Lifetime
from subcuber.plan.geometry import Geometry, block_extents, fringes, without_fringes
from subcuber.plan.guard import WIDEST_FRINGE
from subcuber.plan.ir import Kind, Launch, Plan
from subcuber.plan.traffic import LaunchTraffic, launch_traffic
from subcuber.spec import F16, Engine, Family, Kernel, Layout, Layouts, Problem, Profile, Rates, Request, Side
from subcuber.spec.symbolic import Number, divide_up, maximum, minimum, round_up, where

LARGEST_TILE_BYTES = 128 * 1024  # of accumulators
CACHE_LINE_BYTES = 128
CUBLAS_TILE, CUBLAS_MAX_PADDING = 128, 1.08
MEASURING_SHARE = 0.85  # of the memory's rate
FRINGE_SHARE = 0.6  # of the card's f64 rate
LINE_SET = 32  # lines that one CTA measures


class Cost(NamedTuple):
    """The terms of a predicted time, in seconds."""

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


def kernel_geometry(kernel: Kernel, problem: Problem, profile: Profile) -> Geometry:
    return Geometry(draft_plan(kernel, problem.layouts), problem, profile.multiprocessors)


def predict(geometry: Geometry, profile: Profile, rates: Rates | None = None) -> Cost:
    rates = rates or geometry.plan.kernel.encoding.rates(geometry.plan.kernel, profile)
    costs = [
        _launch_cost(geometry, launch, traffic, profile, rates).times(count)
        for launch, traffic, count in _launches(geometry.plan)
    ]
    if geometry.fallback:
        costs.append(Cost(guard=profile.overheads.idle_launch * len(geometry.fallback.plan.launches)))
    if shortest := geometry.engine.shortest_k:  # all of C is then computed twice
        classical = predict_cublas(geometry.problem, geometry.plan.layouts, profile, Request()).total
        costs.append(Cost(guard=where(geometry.problem.k < shortest, 2 * classical, 0)))
    return Cost._make(map(sum, zip(*costs, strict=True)))


def predict_cublas(
    problem: Problem, layouts: Layouts, profile: Profile, request: Request, rates: Rates | None = None
) -> Cost:
    """It has tiles of many sizes, so it is taken to fill every wave, and to pad little."""
    is_tf32 = request.allows_tf32(problem.dtype)
    rates = rates or (profile.rates["tf32"] if is_tf32 else profile.native_rates(problem.dtype))
    rate = rates.cublas_unaligned if Layout.ANY in layouts else rates.cublas
    m, n = (minimum(_in_cublas_tiles(side), side * CUBLAS_MAX_PADDING) for side in (problem.m, problem.n))
    flops = problem._replace(m=m, n=n).flops * (profile.overheads.f16_lead if problem.dtype is F16 else 1)
    seconds = flops / (rate * profile.multiprocessors)
    if rates.cublas_ramp:
        whole_tiles = problem._replace(m=_in_cublas_tiles(problem.m), n=_in_cublas_tiles(problem.n))
        seconds += (whole_tiles.flops * (rates.cublas_ramp / (rate * profile.multiprocessors))) ** 0.5
    if not (request.gram and request.mirrors):
        return Cost(products=seconds, launches=profile.overheads.launch)
    storing = problem.result_bytes / (MEASURING_SHARE * profile.memory_rate)
    return Cost(products=maximum(seconds, storing), sums=storing, launches=2 * profile.overheads.launch)


def _in_cublas_tiles(side: Number) -> Number:
    """A thin product gets a tile of half the size."""
    return where(side > CUBLAS_TILE // 2, round_up(side, CUBLAS_TILE), CUBLAS_TILE // 2)


def least_seconds(kernel: Kernel, problem: Problem, profile: Profile) -> Number:
    """No prediction is below this, and it needs no Plan."""
    engine = kernel.engine
    m, k, n = kernel.dims
    block = block_extents((m, k, n), engine.granule, without_fringes(kernel, problem))
    area = problem.m * problem.n / (m * n) if engine.skips_padding and m * n > 1 else block.m * block.n
    volume = area * block.k * problem.batch
    if kernel.skips_upper:
        volume //= 2
    rate = _engine_rate(engine, kernel.encoding.rates(kernel, profile), profile) * profile.multiprocessors
    return volume * (2 * kernel.planes.total * math.prod(scheme.rank for scheme in kernel.schemes) / rate)


def split_bound(geometry: Geometry, cost: Cost, profile: Profile) -> tuple[Number, Number]:
    """No split of this kernel's k is predicted under the first time, plus the second for each part.

    At best a split fills every wave. Each of its parts is stored, and read again.
    """
    kernel = geometry.plan.kernel
    rates = kernel.encoding.rates(kernel, profile)
    storing = rates.transfer / profile.multiprocessors / (2 if kernel.skips_upper else 1)
    reading = 1 / (max(rates.sums, rates.strided_sums) * profile.memory_rate)
    size = geometry.problem.result_bytes
    read_already = size * reading * (geometry.plan.results != C)
    return cost.total - cost.waves - cost.slots - read_already, size * (storing + reading)


def _engine_rate(engine: Engine, rates: Rates, profile: Profile) -> float:
    if engine.schedule.family is Family.CUBLAS_LEAF:
        return rates.cublas
    tile_bytes = engine.tile.m * engine.tile.n * engine.precision.accumulator.size
    share = rates.small_tile ** max(math.log2(LARGEST_TILE_BYTES / tile_bytes), 0)
    if engine.schedule.cluster == 1:
        share *= rates.unpaired
    return rates.engine * share * profile.skeleton_share(engine.uses_tma) / engine.precision.operand.parts**2


def _loaded_bytes(geometry: Geometry) -> Number:
    """What one CTA loads for a product."""
    engine = geometry.engine
    own, shared, _ = engine.oriented(engine.tile)
    lines = engine.item.n // engine.tile.n * (own + shared / engine.schedule.cluster)
    return geometry.block.k * (lines * engine.precision.operand.size)


def _offset_cost(geometry: Geometry, blocks: Counter[str], rate: float) -> Number:
    """Extra time for operand rows that are not 128-byte aligned, as only the caller's can be."""
    cost: Number = 0
    for name, count in blocks.items() if rate else ():
        buffer, strides = geometry.plan.buffers[name], geometry.views[name].strides
        if buffer.lifetime is Lifetime.CALLER:
            excess = maximum(strides.row, strides.col) * buffer.dtype.size % CACHE_LINE_BYTES
            cost += where(excess, rate * count / blocks.total(), 0)
    return cost


def _streaming_cost(geometry: Geometry, traffic: LaunchTraffic, rates: Rates) -> Number:
    """Extra time for one product whose CTA reads an operand in place that is not aligned, or not contiguous in k."""
    engine = geometry.engine
    cost: Number = 0
    lines, width, _ = engine.oriented(engine.tile)
    for name in (name for name in (A, B) if name in traffic.operands):
        strides = geometry.views[name].strides
        cost += rates.strided_operand * (geometry.plan.buffers[name].layout is Layout.ANY)
        if rates.crosswise_operand:
            cost += where((strides.col if name == A else strides.row) > 1, rates.crosswise_operand * width, 0)
    return cost * geometry.block.k * (lines * engine.kernel.dtype.size)


def _unskipped_share(geometry: Geometry, traffic: LaunchTraffic) -> Number:
    """The share of a launch's products that run. It counts the last blocks' padding: a large product has no other."""
    share, (rows, _, cols), sides = 1, geometry.plan.dims, (geometry.problem.m, geometry.problem.n)
    for axis, blocks in enumerate((rows, cols)):
        if blocks > 1 and (skipping := sum(n for first, n in traffic.needed_from.items() if first[axis] == blocks - 1)):
            block, unit = geometry.block[axis], geometry.engine.granule[axis]
            padding = minimum((blocks * block - sides[axis]) // unit * unit, block)
            share *= 1 - padding / block * (skipping / traffic.total.products)
    return share


def _fringe_seconds(geometry: Geometry, profile: Profile) -> Number:
    """The repair multiplies in f64. Every fringe is costed as the widest."""
    problem = geometry.problem
    rows, cols = fringes(geometry.plan.kernel, problem.m, problem.n)
    per_element = WIDEST_FRINGE * problem.dtype.parts**2 / (FRINGE_SHARE * profile.f64_rate)
    return (where(rows, problem.n, 0) + where(cols, problem.m, 0)) * per_element * problem.k * problem.batch


def _roughly_longer(first: Number, second: Number) -> Number:
    """The time of two things that overlap. Where they take about as long, each stalls the other a little."""
    return (first**8 + second**8) ** (1 / 8)


@lru_cache(maxsize=256)
def _launches(plan: Plan) -> list[tuple[Launch, LaunchTraffic, int]]:
    """Returns one of each set of launches that cost the same, with the size of the set."""
    examples: dict[str, tuple[Launch, LaunchTraffic]] = {}
    counts: Counter[str] = Counter()
    for launch in plan.launches:
        traffic = launch_traffic(launch)
        examples.setdefault(key := repr((traffic, len(launch.planes), launch.kind)), (launch, traffic))
        counts[key] += 1
    return [(*examples[key], count) for key, count in counts.items()]


def _launch_cost(geometry: Geometry, launch: Launch, traffic: LaunchTraffic, profile: Profile, rates: Rates) -> Cost:
    match launch.kind:
        case Kind.MEASURE:
            views = [(geometry.views[name], geometry.copies(Side(name))) for name in launch.reads]
            size = sum(view.rows * view.cols * copies for view, copies in views) * geometry.problem.dtype.size
            # Few lines are measured in segments, up to 4 times as fast. Counting that would admit c128 products that
            # keep under 0.8 of cuBLAS's speed where they fall back.
            one_set = geometry.problem.k * (LINE_SET * geometry.problem.dtype.size / profile.overheads.line_set_rate)
            return Cost(
                guard=maximum(size / (MEASURING_SHARE * profile.memory_rate), one_set) + profile.overheads.launch
            )
        case Kind.BALANCE:
            return Cost(guard=profile.overheads.balance)
        case Kind.EQUILIBRATE | Kind.REMEASURE | Kind.SAMPLE | Kind.PAIR | Kind.MARK | Kind.RESCALE | Kind.OUTLIERS:
            return Cost(guard=profile.overheads.idle_launch)
        case Kind.REPAIR if not launch.jobs:
            return Cost(guard=profile.overheads.idle_launch + _fringe_seconds(geometry, profile))
        case Kind.PRODUCT if not launch.jobs:
            return _programs_cost(geometry, launch, traffic, profile, rates)

    buffers, planes = geometry.plan.buffers, len(launch.planes)
    blocks = traffic.job_reads + traffic.job_writes
    job_bytes = geometry.bytes_of(blocks, planes)
    moved_bytes = geometry.bytes_of(traffic.job_loads + traffic.job_writes, planes)
    is_strided = any(buffers[name].layout is Layout.ANY for name in blocks)
    rate = (rates.strided_sums if is_strided else rates.sums) * profile.memory_rate
    alone = (job_bytes if moved_bytes is job_bytes else job_bytes + rates.rereads * (moved_bytes - job_bytes)) / rate
    if launch.kind is Kind.DECODE:
        elements = geometry.problem.m * geometry.problem.n * geometry.problem.batch
        alone = maximum(alone, elements * (geometry.plan.kernel.planes.decoding_f64 / profile.f64_rate))
    if not launch.programs:
        return Cost(sums=alone, launches=profile.overheads.launch)
    cost = _programs_cost(geometry, launch, traffic, profile, rates)
    # Side warps wait for every block that they read, shared or not.
    side_rate = (rates.strided_side_rate if is_strided else rates.side_rate) * profile.multiprocessors
    side_cost = rates.strided_side_cost if is_strided else rates.side_cost
    stalls = cost.products * _offset_cost(geometry, traffic.job_loads, rates.offset_side)
    return cost._replace(sums=stalls + maximum(alone * side_cost, moved_bytes / side_rate - cost.total))


def _programs_cost(geometry: Geometry, launch: Launch, traffic: LaunchTraffic, profile: Profile, rates: Rates) -> Cost:
    engine, plan, total = geometry.engine, geometry.plan, traffic.total
    values, tiles = engine.item.m * engine.item.n, geometry.tiles * len(launch.planes)
    product = geometry.block.k * (2 * values / _engine_rate(engine, rates, profile))
    per_multiprocessor = tiles / profile.multiprocessors
    if engine.schedule.family is Family.CUBLAS_LEAF:
        return Cost(products=per_multiprocessor * total.products * product, launches=profile.overheads.launch)

    extra = rates.strided_result * (plan.layouts.c is Layout.ANY) + rates.mirror * engine.kernel.variant.gram
    result = values * plan.buffers[plan.results].dtype.size * (rates.transfer + extra * (plan.results == C))
    loading = _loaded_bytes(geometry) / rates.load * (1 + _offset_cost(geometry, traffic.operands, rates.offset_load))
    with_loads = _roughly_longer(product, loading) + rates.product + _streaming_cost(geometry, traffic, rates)
    products = per_multiprocessor * total.products * _unskipped_share(geometry, traffic) * with_loads
    slot_bytes = (total.slot_stores + total.slot_loads) * plan.slot_bytes
    slots = per_multiprocessor * (slot_bytes * rates.transfer + total.results * result)
    if not total.products:
        return Cost(slots=slots, launches=profile.overheads.launch)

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
    waves = maximum(waves * rates.idle, waves - 0.25 * (busy + waves))
    if rates.streaming:
        in_place = {name: 1 for name in traffic.operands if plan.buffers[name].lifetime is Lifetime.CALLER}
        streaming = geometry.bytes_of(in_place) * (plan.dims[1] * rates.streaming / profile.memory_rate)
        products = _roughly_longer(products + waves, streaming) - waves
    return Cost(products, waves, slots, launches=profile.overheads.launch)
