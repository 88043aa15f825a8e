"""The engine of integer products that residues would mostly pad, and of Gram matrices with a short k."""

from subcuber.plan.ir import Plan
from subcuber.spec.engine import Engine, KernelFunction
from subcuber.spec.problem import Layout, Side
from subcuber.spec.schedule import Family, Kernel, Tile

SQUARE, DOT_PRODUCTS = Tile(64, 64, 16), Tile(4, 4, 2048)  # the threads share out C in one, and k in the other


class SmallTiles(Engine):
    """It reads A and B themselves, in any layout."""

    name = "small_tiles"
    reads_packs = False
    is_for_small_products = True

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.splits = (8, 32, 128) if kernel.dtype.is_integer else ()
        self.threads = 256 if self.tile == SQUARE else 512
        self.ctas_per_multiprocessor = (3 if self.precision.accumulator.size == 4 else 2) if self.tile == SQUARE else 1

    def function(self, plan: Plan) -> KernelFunction:
        engine = "small_tiles::Square" if self.tile == SQUARE else "small_tiles::DotProducts"
        return self.spelled("small_tiles::run", engine, "programs/small_tiles")

    def operand_layout(self, side: Side, layout: Layout) -> Layout:
        return layout

    @property
    def shared_bytes(self) -> int:
        return SQUARE.m * (SQUARE.n + 1) * self.precision.accumulator.size if self.tile == SQUARE else 0

    def check(self) -> None:
        schedule = self.schedule
        self.require(schedule.family is Family.PLAIN, f"has no {schedule.family} in this tile, or without residues")
        self.require(self.tile in (SQUARE, DOT_PRODUCTS), 'must be 64x64x16 or 4x4x2048 without encoding = "residues"')
        self.require(schedule.cluster == 1 and not schedule.form, "takes no cluster or form")
        self.require(self.kernel.variant.split_k == 1 or schedule.dtype.is_integer, "cannot split k")
