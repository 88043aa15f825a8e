"""The classical product of one tile, which repairs and the complex types' own kernel share."""

from typing import NamedTuple

from subcuber.spec import Kernel

LINES_ACROSS, STAGE_DEPTH = 128, 32  # as in guard/staged_lines.cuh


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
    size, sides = dtype.real.size, (64 // dtype.parts * warp_rows, LINES_ACROSS)
    stage = sum(max(lines * (STAGE_DEPTH + 4) * size, STAGE_DEPTH * (lines * size + 32)) for lines in sides)
    name = f"guard::MmaProduct<Acc, {warp_rows}, {stages}>"
    return TileProduct(name, "guard/mma_product", 128 * warp_rows, stages * stage)
