"""What the planner, the code generator and the runtime need to know about an engine."""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from subcuber.errors import ScheduleError
from subcuber.spec.gpus import gpu_named
from subcuber.spec.problem import Layout, Side
from subcuber.spec.schedule import Form, Kernel, Tile

if TYPE_CHECKING:
    from subcuber.plan.ir import Plan


class Box(NamedTuple):
    """What one TMA instruction moves: `lines` runs of `length` contiguous elements."""

    length: int
    lines: int
    swizzled: bool


class KernelFunction(NamedTuple):
    """A __global__ function of a generated source, and the template in the headers that it calls."""

    name: str
    headers: tuple[str, ...]
    callee: str
    threads: int
    shared_bytes: int = 0
    attributes: str = ""  # where they are more than the launch bounds
    job_elements: int = 0  # of the jobs' blocks, for each CTA; with 0, as many CTAs as fit share them out
    options: tuple[str, ...] = ()  # for the compiler


PRODUCTS = "subcuber_products"
BY_CUBLAS = KernelFunction("cublas", (), "", 0)  # stands for products that no generated function runs
CUDA_LAYOUTS = {Layout.ROW: "kRowMajor", Layout.COL: "kColumnMajor", Layout.ANY: "kStrided"}


class Engine(ABC):
    """A main loop, at one schedule's tile."""

    name: str
    threads = 0  # in a CTA of the kernel that runs programs
    ctas_per_multiprocessor = 1
    job_ctas = 0  # extra CTAs for the jobs beside a launch's programs; with none, every CTA spares warps
    reads_in_place = reads_packs = takes_streams = True
    runs_jobs = False  # whether its launches can run jobs beside their programs
    is_for_small_products = False  # of integers, and Gram matrices: "auto" weighs it for no other
    splits: tuple[int, ...] = (2, 3, 4)  # into how many parts "auto" may cut k, to keep more CTAs busy
    most_split_waves = 1  # it cuts k only where the tiles fill fewer waves of CTAs
    clusters: tuple[int, ...] = (1,)
    forms: tuple[Form | None, ...] = (None,)
    uses_tma = False
    skips_padding = False  # whether it leaves out a tile's products that only padding needs
    most_raster_rows: int | None = None  # in clusters: a limit on the rows of tiles that are visited together
    is_transposed = False  # whether it tiles C's transpose, so that a cluster lies along n and shares A
    shortest_k = 0  # under it, the guard leaves all of C to a classical product
    longest_sum = 2**31  # the most k in one block product

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.schedule, self.precision = kernel, kernel.schedule, kernel.precision
        self.tile = kernel.schedule.tile

    @abstractmethod
    def function(self, plan: "Plan") -> KernelFunction:
        """The function that runs the Plan's programs."""

    def spelled(self, skeleton: str, engine: str, *headers: str, options: tuple[str, ...] = ()) -> KernelFunction:
        """A function that calls the C++ template `skeleton` with the type `engine`."""
        cluster = f"__cluster_dims__({self.schedule.cluster}, 1, 1) " if self.schedule.cluster > 1 else ""
        attributes = f"{cluster}__launch_bounds__({self.threads}, {self.ctas_per_multiprocessor})"
        paths, callee = tuple(f"subcuber/{header}.cuh" for header in headers), f"{skeleton}<Plan, {engine}>"
        return KernelFunction(PRODUCTS, paths, callee, self.threads, self.shared_bytes, attributes, options=options)

    def operand_layout(self, side: Side, layout: Layout) -> Layout:
        """The layout in which it reads operands from A or B, which has `layout`. Jobs store sums in it."""
        return Layout.ROW if layout is Layout.ANY else layout

    def box(self, side: Side) -> Box | None:
        """For A, B or C; None where it does not go through TMA."""
        return None

    @property
    def item(self) -> Tile:
        """The part of a block that one CTA runs a program for."""
        return self.tile

    def oriented(self, tile: Tile) -> Tile:
        """Returns the tile with the side along which a cluster lies as its m."""
        return Tile(tile.n, tile.m, tile.k) if self.is_transposed else tile

    @property
    def granule(self) -> Tile:
        """Block extents are multiples of this."""
        item = self.oriented(self.item)
        m, n, k = self.oriented(item._replace(m=item.m * self.schedule.cluster))
        side = math.lcm(m, n)
        return Tile(side, side, k) if self.kernel.skips_upper else Tile(m, n, k)

    @property
    def shared_bytes(self) -> int:
        return 0

    @property
    def register_slots(self) -> int:
        """How many tiles of partial sums fit in registers, beside the accumulator."""
        return 0

    def check(self) -> None:
        """Raises ScheduleError if the engine cannot run this schedule."""
        schedule, size, limit = self.schedule, self.shared_bytes, gpu_named(self.schedule.gpu).shared_bytes
        needs = f"with {schedule.stages} stages needs {size} bytes of shared memory, and {schedule.gpu} has {limit}"
        self.require(size <= limit, needs)
        self.require(schedule.cluster in self.clusters, f"must have its cluster among {list(self.clusters)}")
        self.require(schedule.form in self.forms, f"takes {' or '.join(form or 'no form' for form in self.forms)}")

    def require(self, condition: bool, complaint: str) -> None:
        if not condition:
            raise ScheduleError(f"tile {'x'.join(map(str, self.tile))} in {self.kernel.dtype} {complaint}")
