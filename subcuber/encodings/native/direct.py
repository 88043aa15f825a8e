"""Classical engines that read A and B themselves, in any layout, and walk no table."""

from subcuber.codegen.classical import tile_product
from subcuber.plan.ir import Plan
from subcuber.spec import Engine, Family, Kernel, KernelFunction, Layout, Side, Tile

SQUARE, DOT_PRODUCTS = Tile(64, 64, 16), Tile(4, 4, 2048)  # the threads share out C in one, and k in the other


class Direct(Engine):
    """The engine of complex products, which is the guard's repair on every line."""

    name, threads, ctas_per_multiprocessor, reads_packs = "direct", 128, 2, False
    splits: tuple[int, ...] = ()
    tiles: tuple[Tile, ...] = (Tile(32, 128, 16),)

    def function(self, plan: Plan) -> KernelFunction:
        product = tile_product(self.kernel, warp_rows=1, stages=2)
        return self.spelled("run_direct", f"Direct<{product.type}>", "programs/direct", product.header)

    @property
    def shared_bytes(self) -> int:
        return tile_product(self.kernel, warp_rows=1, stages=2).shared_bytes

    def operand_layout(self, side: Side, layout: Layout) -> Layout:
        return layout

    def check(self) -> None:
        family, tiles = self.schedule.family, " or ".join("x".join(map(str, tile)) for tile in self.tiles)
        self.require(family is Family.PLAIN, f'has no {family} without encoding = "residues"')
        self.require(self.tile in self.tiles, f'must be {tiles} without encoding = "residues"')
        self.require(self.kernel.variant.split_k == 1 or bool(self.splits), "cannot split k")
        super().check()


class SmallTiles(Direct):
    """The engine of integer products that residues would mostly pad, and of Gram matrices with a short k."""

    name, tiles = "small_tiles", (SQUARE, DOT_PRODUCTS)
    is_for_small_products = True

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.splits = (8, 32, 128) if kernel.dtype.is_integer else ()
        self.threads = 256 if self.tile == SQUARE else 512
        self.ctas_per_multiprocessor = (3 if self.precision.accumulator.size == 4 else 2) if self.tile == SQUARE else 1

    def function(self, plan: Plan) -> KernelFunction:
        engine = "small_tiles::Square" if self.tile == SQUARE else "small_tiles::DotProducts"
        return self.spelled("small_tiles::run", engine, "programs/small_tiles")

    @property
    def shared_bytes(self) -> int:
        return SQUARE.m * (SQUARE.n + 1) * self.precision.accumulator.size if self.tile == SQUARE else 0
