"""The engines of Hopper's persistent TMA skeleton."""

from subcuber.plan.ir import Plan
from subcuber.spec import Engine, Kernel, KernelFunction, Layout, Layouts, Side, Tile
from subcuber.spec.engine import CUDA_LAYOUTS, Box
from subcuber.spec.schedule import Form

CONSUMER_THREADS = 256
MAX_ACCUMULATOR_REGISTERS = 128
CHUNK_REGISTERS = 32  # slots.cuh combines accumulators in whole chunks, of at most 128 bytes a thread
BARRIER_BYTES = 16  # for each stage
# At -O1 ptxas keeps the FFMAs in source order; at -O3 their speed swings by 12% with unrelated edits.
IN_SOURCE_ORDER = ("--ptxas-options=-O1",)


class HopperEngine(Engine):
    threads = 128 + CONSUMER_THREADS
    uses_tma = skips_padding = runs_jobs = True
    options: tuple[str, ...] = ()
    staging_bytes = 0
    tile_sides: tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]

    def function(self, plan: Plan) -> KernelFunction:
        schedule = self.schedule
        operand = self.precision.operand.cuda_name if self.precision.converts else "Element"
        tiling = (operand, *self.tile, schedule.stages, schedule.cluster, "Plan::SideRoutines::kCount != 0")
        arguments = ", ".join([f"hopper::Tiling<{', '.join(map(str, tiling))}>", *self._more_arguments(plan.layouts)])
        engine = f"hopper::{self.name.capitalize()}<{arguments}>"
        return self.spelled("hopper::run", engine, "hopper/skeleton", f"hopper/{self.name}", options=self.options)

    def _more_arguments(self, layouts: Layouts) -> list[str]:
        return []

    @property
    def shared_bytes(self) -> int:
        stage = (self.tile.m + self.tile.n) * self.tile.k * self.precision.operand.size
        return self.schedule.stages * (stage + BARRIER_BYTES) + self.staging_bytes

    def check(self) -> None:
        schedule = self.schedule
        registers = self.item.m * self.item.n // CONSUMER_THREADS * self.precision.accumulator.size // 4
        self.require(
            registers <= MAX_ACCUMULATOR_REGISTERS,
            f"needs {registers} accumulator registers a thread, and {MAX_ACCUMULATOR_REGISTERS} fit",
        )
        super().check()
        for side, extent, choices in zip("mnk", self.tile, self.tile_sides, strict=True):
            self.require(extent in choices, f"must have its {side} among {list(choices)}")
        self.require(schedule.stages >= 2, "needs at least 2 stages")
        self.require(
            registers % CHUNK_REGISTERS == 0,
            f"gives a thread {registers} accumulator registers, which must be a multiple of {CHUNK_REGISTERS}",
        )


class Wgmma(HopperEngine):
    name = "wgmma"
    staging_bytes = 4 * 64 * 64 * 2  # two boxes of C for each warpgroup
    tile_sides = ((64, 128, 256), (64, 128, 192, 256), (64,))
    clusters = (1, 2)
    forms = (Form.COOPERATIVE, Form.PINGPONG)

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        # Pingpong waits for L2, so its CTAs drift apart. They then share only what stays in L2: a few rows of A.
        if self.schedule.form is Form.PINGPONG:
            self.most_raster_rows = 2

    def _more_arguments(self, layouts: Layouts) -> list[str]:
        read_as = (self.operand_layout(Side.A, layouts.a), self.operand_layout(Side.B, layouts.b))
        form = "hopper::kPingpong" if self.schedule.form is Form.PINGPONG else "hopper::kCooperative"
        return [*(CUDA_LAYOUTS[layout] for layout in read_as), form]

    def box(self, side: Side) -> Box | None:
        return Box(64, 64, swizzled=True) if side is not Side.C or self.precision.stored.size == 2 else None

    @property
    def item(self) -> Tile:
        return self.tile._replace(n=2 * self.tile.n) if self.schedule.form is Form.PINGPONG else self.tile

    def check(self) -> None:
        is_split_by_rows = self.schedule.form is Form.COOPERATIVE
        self.require(self.tile.m != 64 or not is_split_by_rows, "is too short for two warpgroups")
        super().check()


class Dmma(HopperEngine):
    name = "dmma"
    tile_sides = ((64, 128), (128,), (16,))
    clusters = (1, 2)

    def operand_layout(self, side: Side, layout: Layout) -> Layout:
        return Layout.ROW

    def box(self, side: Side) -> Box | None:
        return {Side.A: Box(16, self.tile.m, swizzled=True), Side.B: Box(16, 16, swizzled=True)}.get(side)


class Ffma(HopperEngine):
    name = "ffma"
    options = IN_SOURCE_ORDER
    tile_sides = ((64, 128, 192), (128, 192, 256), (16, 32))

    def operand_layout(self, side: Side, layout: Layout) -> Layout:
        """One 16-byte load must give four values of the same k."""
        return Layout.COL if side is Side.A else Layout.ROW

    def box(self, side: Side) -> Box | None:
        length = {Side.A: self.tile.m, Side.B: self.tile.n}.get(side)
        return None if length is None else Box(length, self.tile.k, swizzled=False)
