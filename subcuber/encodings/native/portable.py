"""The engines of the portable skeleton: CUTLASS's threadblock main loops, for Volta and every later GPU."""

from subcuber.encodings.native.hopper import IN_SOURCE_ORDER
from subcuber.plan.ir import Plan, Product
from subcuber.spec import BF16, F32, Engine, Kernel, KernelFunction, Layout, Side, Tile
from subcuber.spec.engine import CUDA_LAYOUTS
from subcuber.spec.problem import ALIGNMENT

WarpTiles = dict[tuple[int, int], tuple[int, int]]  # a CTA's m and n -> a warp's

# Of a thread's 255 registers: how many may hold the accumulator with its register slots, and how many the
# accumulator with the terms of a sum that are in flight.
SLOT_REGISTERS = 192
SUMMING_REGISTERS = 160


class PortableEngine(Engine):
    """Two stages are loaded through registers, where terms can be summed; more are loaded by `cp.async`."""

    job_ctas, runs_jobs = 512, True
    core: tuple[str, str]  # its header, and its C++ template
    instruction: Tile
    depths: tuple[int, ...]  # the tile's k

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.sums_while_loading = kernel.schedule.family.sums_while_loading
        self.warp_tile = Tile(*self._warp_tiles().get(self.tile[:2], self.tile[:2]), self.tile.k)
        self.threads = 32 * (self.tile.m // self.warp_tile.m) * (self.tile.n // self.warp_tile.n)
        self.ctas_per_multiprocessor = max(256 // self.threads, 1)  # so that each thread may have 255 registers

    def function(self, plan: Plan) -> KernelFunction:
        products = [op for op in plan.ops() if isinstance(op, Product)]

        def operand(side: Side, layout: Layout) -> str:
            sums = [product.a if side is Side.A else product.b for product in products]
            if self.sums_while_loading and sums[0][0].source.buffer == side:
                return f"portable::Operand<k{side}, {CUDA_LAYOUTS[layout]}, true, {max(map(len, sums))}>"
            return f"portable::Operand<k{side}, {CUDA_LAYOUTS[self.operand_layout(side, layout)]}>"

        shapes = ", ".join("portable::Shape<{}, {}, {}>".format(*tile) for tile in (self.tile, self.warp_tile))
        operands = f"{operand(Side.A, plan.layouts.a)}, {operand(Side.B, plan.layouts.b)}"
        tiling = f"portable::Tiling<Element, {shapes}, {self.schedule.stages},\n      {operands}>"
        (header, core), limits = self.core, f"{self.terms_in_flight}, {self.shared_bytes}, {self.job_ctas}"
        engine = f"portable::MainLoop<portable::{core}<\n      {tiling}>, {limits}>"
        # A summing loop gains more from -O3: it is short of registers, and waits on its loads.
        options = IN_SOURCE_ORDER if self.precision.operand is F32 and not self.sums_while_loading else ()
        return self.spelled("portable::run", engine, "portable/skeleton", f"portable/{header}", options=options)

    def _warp_tiles(self) -> WarpTiles:
        return {(128, 128): (64, 64), (256, 128): (64, 64), (128, 256): (64, 64)}

    @property
    def shared_bytes(self) -> int:
        return self.schedule.stages * (self.tile.m + self.tile.n) * self.tile.k * self.precision.operand.size

    @property
    def accumulator_registers(self) -> int:
        return self.tile.m * self.tile.n // self.threads * self.precision.accumulator.size // 4

    @property
    def register_slots(self) -> int:
        return SLOT_REGISTERS // self.accumulator_registers - 1

    @property
    def terms_in_flight(self) -> int:
        """How many terms of each operand's sum are loaded at once."""
        for_each_term = (self.tile.m + self.tile.n) * self.tile.k // self.threads * self.precision.operand.size // 4
        return 4 if self.accumulator_registers + 4 * for_each_term <= SUMMING_REGISTERS else 2

    def check(self) -> None:
        schedule = self.schedule
        shapes = ", ".join(f"{m}x{n}" for m, n in self._warp_tiles())
        self.require(self.tile[:2] in self._warp_tiles(), f"must have its m and n among {shapes}")
        self.require(self.tile.k in self.depths, f"must have its k among {list(self.depths)}")
        super().check()
        self.require(schedule.dtype is not BF16 or schedule.gpu != "volta", "has no instruction on volta")
        if self.sums_while_loading:
            self.require(schedule.dtype.size > 2, f"has no {schedule.family}: only f32 and f64 are summed on loading")
            self.require(schedule.stages == 2, f"needs 2 stages for {schedule.family}, since cp.async cannot add")
        elif schedule.gpu == "volta":
            self.require(schedule.stages == 2, "needs 2 stages on volta, which has no cp.async")
        else:
            self.require(schedule.stages >= 3, "needs at least 3 stages")


class Simt(PortableEngine):
    """FFMA or DFMA."""

    name, core = "simt", ("simt", "Simt")
    instruction = Tile(1, 1, 1)
    depths = (8, 16)

    def _warp_tiles(self) -> WarpTiles:
        if self.precision.operand.size == 8:
            return {(128, 128): (64, 32)}
        if self.sums_while_loading:  # eight warps, so that each thread loads little of each term
            return {(128, 64): (32, 32), (128, 128): (64, 32)}
        return super()._warp_tiles()

    def operand_layout(self, side: Side, layout: Layout) -> Layout:
        """One 16-byte load must give values of the same k."""
        return Layout.COL if side is Side.A else Layout.ROW

    @property
    def shared_bytes(self) -> int:
        """An operand that may be transposed on its way in has one vector of padding for each k."""
        padding = 2 * self.schedule.stages * self.tile.k * ALIGNMENT if self.sums_while_loading else 0
        return super().shared_bytes + padding

    def check(self) -> None:
        super().check()
        vectors = min(self.tile.m, self.tile.n) * self.tile.k * self.precision.operand.size // ALIGNMENT
        self.require(vectors >= self.threads, f"is too shallow to give each of {self.threads} threads a load")


class VoltaMma(PortableEngine):
    name, core = "volta_mma", ("volta_mma", "VoltaMma")
    instruction = Tile(8, 8, 4)
    depths = (32,)


class AmpereMma(PortableEngine):
    name, core = "ampere_mma", ("ampere_mma", "AmpereMma")
    instruction = Tile(16, 8, 16)
    depths = (32, 64)


class AmpereDmma(PortableEngine):
    name, core = "ampere_dmma", ("ampere_mma", "AmpereMma")
    instruction = Tile(8, 8, 4)
    depths = (16,)

    def _warp_tiles(self) -> WarpTiles:
        return {(128, 64): (32, 32), (128, 128): (32, 64)}


def portable_engine(kernel: Kernel) -> PortableEngine:
    is_volta = kernel.schedule.gpu == "volta"
    by_size = {2: VoltaMma, 4: Simt, 8: Simt} if is_volta else {2: AmpereMma, 4: Simt, 8: AmpereDmma}
    return by_size[kernel.dtype.size](kernel)
