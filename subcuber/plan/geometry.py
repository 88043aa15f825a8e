"""A Plan at one size: its block extents, its CTAs, and where each buffer lies.

This is the only statement of these rules. Sizes may be spec/symbolic.py's unknowns, so no code here branches on one.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from subcuber.plan.buffers import BLOCK_EXTENTS, Buffer, Extent, Length, Lifetime
from subcuber.plan.guard import (
    LEAST_FRINGED_SIDE,
    LEAST_SAVED_LINES,
    LONG_STRIP,
    PAIR_TILE,
    REPAIR_TILE,
    SAMPLE_PERIOD,
    SAMPLE_RUN,
    SHORT_STRIP,
    WIDEST_FRINGE,
)
from subcuber.plan.ir import Launch, Plan
from subcuber.spec import Kernel, Layout, Problem, Side, Strides, Tile
from subcuber.spec.symbolic import Number, divide_up, maximum, minimum, round_up, where, whole_root

REGION_ALIGNMENT = 256
MAX_COORDINATE = 2**31 - 1  # kernels count rows, columns, tiles and strips in 32 bits
MAX_ELEMENTS = 2**44  # in a padded matrix and its batch, which keeps every size in bytes far within 64 bits


class Region(NamedTuple):
    """A buffer's place in bytes, from the start of the workspace or of the pack."""

    offset: Number
    size: Number


class View(NamedTuple):
    """One plane of a buffer, as a matrix for each entry of the batch. The next plane follows it."""

    rows: Number
    cols: Number
    strides: Strides


def block_extents(dims: tuple[int, int, int], granule: Tile, problem: Problem) -> Tile:
    m, k, n = dims
    sides = zip((problem.m, problem.n, maximum(problem.k, 1)), (m, n, k), granule, strict=True)
    return Tile(*(round_up(extent, blocks * unit) // blocks for extent, blocks, unit in sides))


def fringes(kernel: Kernel, m: Number, n: Number) -> tuple[Number, Number]:
    """How many of C's last rows, and of its last columns, lie past the blocks and are left to the guard's repair."""

    def fringe(side: Number, span: int) -> Number:
        if not (kernel.guard and kernel.guard.repairs_fringes) or span < LEAST_SAVED_LINES:
            return 0
        return where((side % span <= WIDEST_FRINGE) & (side > LEAST_FRINGED_SIDE), side % span, 0)

    (down, _, across), granule = kernel.dims, kernel.engine.granule
    return fringe(m, down * granule.m), fringe(n, across * granule.n)


def without_fringes(kernel: Kernel, problem: Problem) -> Problem:
    rows, cols = fringes(kernel, problem.m, problem.n)
    return problem._replace(m=problem.m - rows, n=problem.n - cols)


class Geometry:
    """m, n and the batch must not be 0."""

    def __init__(self, plan: Plan, problem: Problem, multiprocessors: Number) -> None:
        self.plan, self.problem, self.multiprocessors = plan, problem, multiprocessors
        self.engine = plan.kernel.engine
        self.block = block_extents(plan.dims, self.engine.granule, without_fringes(plan.kernel, problem))
        item, cluster = self.engine.item, plan.kernel.schedule.cluster
        self.tiles = self.block.m // item.m * (self.block.n // item.n) * problem.batch
        if plan.kernel.skips_upper:  # whole granules, on and under the diagonal
            side = self.engine.granule.m
            across = self.block.m // side
            self.tiles = across * (across + 1) // 2 * (side // item.m * (side // item.n)) * problem.batch
        self.max_ctas = maximum(multiprocessors * self.engine.ctas_per_multiprocessor // cluster, 1) * cluster
        # The tiles in flight share the most operands when they cover a square. This is its height, in clusters.
        height, width, _ = self.engine.oriented(item)
        self.raster_rows = maximum((whole_root(4 * self.max_ctas * width // height) + cluster) // (2 * cluster), 1)
        if self.engine.most_raster_rows:
            self.raster_rows = minimum(self.raster_rows, self.engine.most_raster_rows)
        self._most_items = self.tiles * max(len(launch.programs) * len(launch.planes) for launch in plan.launches)
        self._extents = self._known_extents()
        self.views = {name: self._view(buffer) for name, buffer in plan.buffers.items()}
        self.fallback = Geometry(plan.fallback, problem, multiprocessors) if plan.fallback else None

        self.regions: dict[str, Region] = {}
        self.pack_bytes = self._lay_out(Lifetime.PACK, 0)
        shared_from = self._lay_out(Lifetime.CALL, 0)
        ends = [
            self._lay_out(lifetime, shared_from) for lifetime in (Lifetime.GUARD, Lifetime.PRODUCT, Lifetime.REPAIR)
        ]
        # When the fallback runs, nothing else does, so it takes the same bytes.
        self.workspace_bytes: Number = maximum(*ends, *([self.fallback.workspace_bytes] if self.fallback else []))

    @property
    def fits(self) -> Number:
        """Whether every coordinate and count is within what the kernels can hold."""
        m, k, n = self.plan.dims
        padded = (self.block.m * m, self.block.n * n, self.block.k * k)
        sides = [side for view in self.views.values() for side in view[:2]]
        items = self._most_items + self.max_ctas + self.engine.job_ctas
        elements = padded[0] * maximum(*padded[1:]), padded[1] * padded[2]
        fits = (maximum(*padded, *sides, items) <= MAX_COORDINATE) & (
            maximum(*elements) * self.problem.batch <= MAX_ELEMENTS
        )
        fits &= (self.block.k <= self.engine.longest_sum) & (self.problem.k <= self.plan.kernel.planes.longest_k)
        return fits & self.fallback.fits if self.fallback else fits

    def items(self, launch: Launch) -> Number:
        """A work item is one program on one tile, in one plane."""
        return self.tiles * (len(launch.programs) * len(launch.planes))

    def ctas(self, launch: Launch) -> Number:
        """The grid of a launch with programs. Jobs beside them get extra CTAs, or else warps of every CTA."""
        for_programs = minimum(self.max_ctas, self.items(launch))
        if not launch.jobs:
            return for_programs
        return for_programs + self.engine.job_ctas if self.engine.job_ctas else self.max_ctas

    def job_ctas(self, launch: Launch, elements_for_each: int) -> Number:
        """The grid of a launch whose CTAs each take so many elements of its jobs' blocks."""
        blocks = Counter(job.sources[0].source.buffer for job in launch.jobs)
        elements = sum(
            math.prod(self.block_shape(name)) * self.copies(self.plan.buffers[name].side) * count
            for name, count in blocks.items()
        )
        return minimum(divide_up(elements, elements_for_each), MAX_COORDINATE)

    def block_shape(self, name: str) -> tuple[Number, Number]:
        side = self.plan.buffers[name].side
        assert side is not None
        rows, cols = BLOCK_EXTENTS[side]
        return self._extents[rows], self._extents[cols]

    def bytes_of(self, blocks: Mapping[str, int], planes: int = 1) -> Number:
        """The bytes of so many blocks of each buffer, over the whole batch, and over `planes` where it has planes."""
        total = 0
        for name, count in blocks.items():
            buffer, (rows, cols) = self.plan.buffers[name], self.block_shape(name)
            each = count * buffer.dtype.size * (1 if buffer.lifetime is Lifetime.CALLER else planes)
            total += rows * cols * self.copies(buffer.side) * each
        return total

    def copies(self, side: Side | None) -> Number:
        """What is made from a matrix that the whole batch shares is made once."""
        return where(self.problem.strides(side).batch, self.problem.batch, 1) if side else 1

    def _known_extents(self) -> dict[Extent, Number]:
        problem, pair_n = self.problem, round_up(self.problem.n, PAIR_TILE)
        in_operand = minimum(problem.m, problem.n) * problem.k // REPAIR_TILE  # so these tiles add no workspace
        return {
            Extent.ONE: 1,
            Extent.M: problem.m,
            Extent.N: problem.n,
            Extent.K: problem.k,
            Extent.LINES: problem.m + problem.n,
            Extent.BLOCK_M: self.block.m,
            Extent.BLOCK_N: self.block.n,
            Extent.BLOCK_K: self.block.k,
            Extent.K_TILES: self.block.k // self.engine.tile.k,
            Extent.SQUARES: self.block.m // 16 * (self.block.n // 16),
            Extent.TILES: self.tiles,
            Extent.CTAS: minimum(self.max_ctas, self._most_items),
            Extent.PAIR_M: round_up(problem.m, PAIR_TILE),
            Extent.PAIR_N: pair_n,
            Extent.PAIR_K: divide_up(maximum(problem.k, 1), PAIR_TILE * SAMPLE_PERIOD // SAMPLE_RUN) * PAIR_TILE,
            Extent.PAIR_WORDS: pair_n // 32,
            Extent.REPAIR_TILES: minimum(4 * self.multiprocessors, in_operand),
            Extent.LONG_STRIPS: divide_up(self.block.k, LONG_STRIP),
            Extent.SHORT_STRIPS: divide_up(self.block.k, SHORT_STRIP),
        }

    def _length(self, length: Length) -> Number:
        return self._extents[length.extent] * length.times

    def _view(self, buffer: Buffer) -> View:
        rows, cols = self._length(buffer.rows), self._length(buffer.cols)
        if buffer.side and buffer.lifetime is Lifetime.CALLER:
            return View(rows, cols, self.problem.strides(buffer.side))
        batch = where(self.problem.strides(buffer.side).batch, rows * cols * buffer.planes, 0) if buffer.side else 0
        return View(rows, cols, Strides(1, rows, batch) if buffer.layout is Layout.COL else Strides(cols, 1, batch))

    def _lay_out(self, lifetime: Lifetime, end: Number) -> Number:
        """Places the buffers of one lifetime from `end` on, and gives the new end."""
        for name, buffer in self.plan.buffers.items():
            if buffer.lifetime is lifetime and buffer.alias:
                self.regions[name] = Region(self.regions[buffer.alias].offset, 0)
            elif buffer.lifetime is lifetime:
                rows, cols, _ = self.views[name]
                size = rows * cols * self.copies(buffer.side) * (buffer.planes * buffer.dtype.size)
                self.regions[name] = Region(offset := round_up(end, REGION_ALIGNMENT), size)
                end = offset + size
        return end
