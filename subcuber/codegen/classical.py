"""The classical product of one tile, which repairs and the complex types' own kernel share."""

from typing import NamedTuple

from subcuber.spec import Kernel

LINES_ACROSS, MMA_PITCH = 128, 36  # as in guard/mma_product.cuh


class TileProduct(NamedTuple):
    type: str
    header: str
    threads: int
    shared_bytes: int


def tile_product(kernel: Kernel, warp_rows: int, stages: int) -> TileProduct:
    """The last two arguments are for Hopper's f64 tensor cores. Other GPUs have one form."""
    if kernel.schedule.gpu != "hopper":
        return TileProduct("guard::FmaProduct<Acc>", "guard/fma_product", 128, 0)
    dtype = kernel.dtype
    stage = (64 // dtype.parts * warp_rows + LINES_ACROSS) * MMA_PITCH * dtype.real.size
    name = f"guard::MmaProduct<Acc, {warp_rows}, {stages}>"
    return TileProduct(name, "guard/mma_product", 128 * warp_rows, stages * stage)
