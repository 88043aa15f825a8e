"""A Plan's memory, as data. The kernels' parameters and the workspace's layout both follow from it."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from subcuber.spec import DType, Layout, Layouts, Precision, Side

A, B, C = "A", "B", "C"
A_SUMS, B_SUMS = "a_sums", "b_sums"  # the operands that jobs have stored
PARTIALS = "partials"  # blocks of C's shape that programs leave for a postsum job
CUBLAS_SCRATCH = "cublas_scratch"  # what cuBLAS works in, where the products are its own


class Extent(Enum):
    """A number that is known once the product's size is."""

    ONE = auto()
    M = auto()
    N = auto()
    K = auto()
    LINES = auto()  # m + n: the rows of A and the columns of B
    BLOCK_M = auto()
    BLOCK_N = auto()
    BLOCK_K = auto()
    K_TILES = auto()  # steps of the main loop, in one block product
    SQUARES = auto()  # of 16 x 16, in a block of C
    TILES = auto()  # of one block, over the whole batch
    CTAS = auto()  # the most that run programs in any one launch
    # The guard checks pairs of lines in whole tiles, on a sample of k.
    PAIR_M = auto()
    PAIR_N = auto()
    PAIR_K = auto()
    PAIR_WORDS = auto()  # hold a bit for each of PAIR_N columns
    REPAIR_TILES = auto()  # whose sums over a part of k the workspace holds
    # The stretches of a block's k over which a job that measures sums its squares.
    LONG_STRIPS = auto()
    SHORT_STRIPS = auto()


class Length(NamedTuple):
    times: int
    extent: Extent


BLOCK_EXTENTS = {
    Side.A: (Extent.BLOCK_M, Extent.BLOCK_K),
    Side.B: (Extent.BLOCK_K, Extent.BLOCK_N),
    Side.C: (Extent.BLOCK_M, Extent.BLOCK_N),
}


class Lifetime(StrEnum):
    CALLER = "caller"  # A, B and C
    PACK = "pack"  # filled when B is packed, and read by any number of calls
    CALL = "call"  # in the workspace, for a whole call
    # These three follow each other in time, so they share the rest of the workspace.
    GUARD = "guard"
    PRODUCT = "product"
    REPAIR = "repair"


class Buffer(NamedTuple):
    """A matrix of `dtype` for each plane and each entry of the batch."""

    dtype: DType
    rows: Length
    cols: Length
    lifetime: Lifetime
    # Whose blocks or lines it holds. Where the batch shares that matrix it shares this one, as it does with no side.
    side: Side | None
    layout: Layout = Layout.ROW
    planes: int = 1
    is_reused: bool = False  # by each group of planes in turn, so that it holds only those of one group
    is_tiled: bool = False  # within a block, elements lie in the order in which an engine takes or leaves them
    alias: str | None = None  # for a Gram matrix: the buffer of A's whose very bytes this one of B's is

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of blocks, in a buffer of blocks."""
        return self.rows.times, self.cols.times


def callers_buffers(precision: Precision, layouts: Layouts) -> dict[str, Buffer]:
    m, n, k = (Length(1, extent) for extent in (Extent.M, Extent.N, Extent.K))
    return {
        A: Buffer(precision.stored, m, k, Lifetime.CALLER, Side.A, layouts.a),
        B: Buffer(precision.stored, k, n, Lifetime.CALLER, Side.B, layouts.b),
        C: Buffer(precision.stored, m, n, Lifetime.CALLER, Side.C, layouts.c),
    }


def block_buffer(dtype: DType, side: Side, grid: tuple[int, int], layout: Layout = Layout.ROW) -> Buffer:
    rows, cols = map(Length, grid, BLOCK_EXTENTS[side])
    return Buffer(dtype, rows, cols, Lifetime.PRODUCT, side, layout)


class Stack(NamedTuple):
    """Blocks that are each contiguous: one below the other (ROW), or side by side (COL)."""

    blocks: int
    layout: Layout

    def offset(self, index: int) -> tuple[int, int]:
        return (0, index) if self.layout is Layout.COL else (index, 0)

    def buffer(self, dtype: DType, side: Side) -> Buffer:
        grid = (1, self.blocks) if self.layout is Layout.COL else (self.blocks, 1)
        return block_buffer(dtype, side, grid, self.layout)
