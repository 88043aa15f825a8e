"""Which of CUTLASS's kernels stand beside each family's own classical kernels."""

from typing import NamedTuple

from subcuber.encodings.native.portable import portable_engine
from subcuber.kernels.catalog import list_kernels
from subcuber.spec import F32, F64, DType, Gpu, Kernel, Tile
from subcuber.spec.gpus import AMPERE, HOPPER, gpu_named
from subcuber.spec.schedule import Form

SCALAR = Tile(1, 1, 1)  # the instruction of a kernel that uses no tensor cores


class Threadblock(NamedTuple):
    """A kernel of CUTLASS's 2.x interface."""

    capability: int
    tile: Tile
    warp_tile: Tile
    instruction: Tile
    stages: int


class WarpSpecialized(NamedTuple):
    """A Hopper kernel of its 3.x interface, with as many stages as fit."""

    form: Form
    tile: Tile
    cluster: int


class StockKernel(NamedTuple):
    name: str
    dtype: DType
    shape: Threadblock | WarpSpecialized


# WGMMA has neither real f32 nor f64. These shapes are among those of CUTLASS's own library for sm_90.
HOPPER_SHAPES = {
    F32: Threadblock(AMPERE.capability, Tile(256, 128, 8), Tile(64, 64, 8), SCALAR, 4),
    F64: Threadblock(HOPPER.capability, Tile(128, 128, 16), Tile(32, 64, 16), Tile(16, 8, 4), 3),
}


def stock_kernels(gpu: Gpu, dtype: DType) -> list[StockKernel]:
    if gpu is HOPPER and dtype in HOPPER_SHAPES:
        shape = HOPPER_SHAPES[dtype]
        return [StockKernel(f"hopper_{dtype}_cutlass_{shape.tile.m}x{shape.tile.n}", dtype, shape)]
    return [
        StockKernel(plain.name.replace("_plain_", "_cutlass_", 1), dtype, _same_shape(plain))
        for plain in list_kernels(gpu, dtype, [0])
        if plain.is_classical and not plain.engine.is_for_small_products
    ]


def _same_shape(kernel: Kernel) -> Threadblock | WarpSpecialized:
    schedule = kernel.schedule
    if schedule.form:
        return WarpSpecialized(schedule.form, schedule.tile, schedule.cluster)
    engine, capability = portable_engine(kernel), gpu_named(schedule.gpu).capability
    return Threadblock(capability, schedule.tile, engine.warp_tile, engine.instruction, schedule.stages)
