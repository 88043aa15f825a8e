"""The constants of the cost model. scripts/cost_model fits them; docs/performance.md gives the method."""

from typing import NamedTuple

from subcuber.spec.dtypes import DType
from subcuber.spec.engines import engine_for
from subcuber.spec.gpus import HOPPER, Gpu
from subcuber.spec.moduli import RANGE_BITS, moduli_for
from subcuber.spec.precision import Encoding
from subcuber.spec.problem import Problem
from subcuber.spec.schedule import Schedule


class Hardware(NamedTuple):
    gpu: Gpu
    multiprocessors: int
    memory_rate: float  # bytes a second, by the data sheet


H100 = Hardware(HOPPER, 132, 3.35e12)  # what is planned for when no GPU is present


class Rates(NamedTuple):
    """For one size of operand on Hopper, under sustained load."""

    engine: float  # FLOP/s of one multiprocessor, with the largest tile
    small_tile: float  # its share of that with half as many outputs in a tile
    unpaired: float  # its share without a cluster of two CTAs
    feed: float  # bytes a second from L2 into one multiprocessor
    idle: float  # what an idle multiprocessor costs: under 1 where the others get its power
    product: float  # seconds to start one product of a tile
    transfer: float  # seconds for each byte of a slot or result, in one CTA
    strided_result: float  # the same, in addition, for a C that is not aligned
    sums: float  # the share of the memory's rate that a launch of jobs reaches; over 1 where products get its power
    strided_sums: float  # the same where it reads or writes a matrix that is not aligned
    rereads: float  # the cost of a job's load that the cache serves, beside one from memory
    side_rate: float  # bytes a second for one multiprocessor's side warps
    strided_side_rate: float
    side_cost: float  # what side jobs take from the products, as a share of their time in a launch of their own
    strided_side_cost: float
    cublas: float  # FLOP/s of one multiprocessor
    cublas_unaligned: float  # the same where an operand or the result is not aligned
    split_feed: float = 0  # what the feed takes longer, as a share, where rows do not start on cache lines
    split_side: float = 0  # what products take longer, as a share, beside side jobs that read such rows
    mirror: float = 0  # seconds for each byte of a Gram matrix's upper triangle, in one CTA


# fmt: off
RATES = {
    1: Rates(1.18e13, 1, 0.95, 2e11, 0.466, 1.32e-6, 1.8e-12, 0,
             0.727, 0.717, 0.3, 1e10, 1e10, 1, 1, 8.48e12, 8.48e12),
    2: Rates(5.49e12, 1, 0.95, 6.13e10, 0.425, 2.21e-8, 3.74e-11, 4.34e-11,
             0.87, 0.741, 0.5, 1.18e10, 6.28e9, 0.55, 1.47, 5.28e12, 1.07e12, 0.366, 0.135, 3.74e-11),
    4: Rates(4.27e11, 0.916, 1, 6e10, 1, 1.09e-7, 2.55e-11, 1.41e-10,
             0.796, 0.719, 0.365, 6e9, 5e9, 0.94, 0.85, 3.85e11, 3.7e11, mirror=1.6e-10),
    8: Rates(4.45e11, 0.9, 0.98, 6e10, 0.591, 2.33e-6, 3.36e-11, 2.83e-12,
             0.815, 0.844, 0.899, 5.4e9, 7.23e9, 1.17, 1.05, 4.1e11, 3.13e11, mirror=5.6e-11),
}
# fmt: on
# Its side jobs also scale and round, and its rival is cuBLAS's TF32.
TF32_RATES = RATES[2]._replace(side_rate=9e9, cublas=2.7e12, cublas_unaligned=1e12)
# Of the engine with small tiles, by the accumulator's type.
SMALL_TILE_RATES = {
    name: RATES[4]._replace(
        engine=engine, small_tile=share, product=5e-7, transfer=2e-11, strided_result=0, mirror=2e-11
    )
    for name, engine, share in (
        ("i32", 2.8e11, 0.848),
        ("i64", 5.7e10, 0.938),
        ("f32", 3.6e11, 1),
        ("f64", 2.4e11, 1),
        ("c64", 4.6e11, 1),
        ("c128", 2.6e11, 1),
    )
}
LAUNCH_SECONDS = 3e-6
EXIT_SECONDS = 2e-6  # for a launch that finds nothing to do
BALANCE_SECONDS = 46e-6  # what measuring on the side adds to a call, by a race with and without it
# The rates are bf16's. f16's products draw more power, so all else weighs less, and our kernels gain this on cuBLAS.
F16_LEAD = 1.017
PORTABLE_SHARE = 0.7  # of the engine's rate, for the portable skeleton


class Peaks(NamedTuple):
    """Operations a clock in one multiprocessor, by NVIDIA's data sheets. A multiply-add counts as two."""

    residues: int  # dense 8-bit products, by mma.sync
    f32: int
    f64: int

    def native(self, dtype: DType) -> int:
        return self.f32 if dtype.real.size == 4 else self.f64


# By compute capability. A card that is not listed takes residues only after `subcuber tune`.
PEAKS = {
    80: Peaks(4096, 128, 128),
    **dict.fromkeys((86, 89, 120, 121), Peaks(2048, 256, 4)),
}
RESIDUE_MARGIN = 2  # by which the estimate must beat the card's peak in native arithmetic
REACHED_SHARE = 0.5  # of the 8-bit peak, by our engine
FAST_CLOCK = 2.5e9  # the faster the clock, the more of the time goes to the residues' traffic


def rates_for(schedule: Schedule, gpu: Gpu) -> Rates:
    precision = schedule.precision
    if engine_for(schedule).name == "small_tiles":
        return SMALL_TILE_RATES[precision.accumulator.name]
    rates = TF32_RATES if precision.encoding is Encoding.TF32 else RATES[precision.operand.real.size]
    if precision.stored.size == 2 or gpu.capability not in PEAKS:
        return rates
    if not precision.is_exact:  # at Hopper's rate, slow f64 would seem to beat residues
        return rates._replace(engine=PEAKS[gpu.capability].native(precision.stored) * FAST_CLOCK)
    engine = REACHED_SHARE * PEAKS[gpu.capability].residues * FAST_CLOCK / PORTABLE_SHARE
    return rates._replace(engine=engine, small_tile=1, unpaired=1, idle=1)


def residues_may_win(gpu: Gpu, dtype: DType) -> bool:
    """Whether "auto" takes residues on this card, for a product that is large enough."""
    if dtype.is_integer:  # nothing else multiplies them
        return True
    if dtype not in RANGE_BITS or gpu.capability not in PEAKS:
        return dtype in RANGE_BITS and gpu is HOPPER
    peaks = PEAKS[gpu.capability]
    planes_for_each_product = len(moduli_for(dtype).planes) / dtype.parts**2
    return REACHED_SHARE * peaks.residues / planes_for_each_product > RESIDUE_MARGIN * peaks.native(dtype)


def peak_seconds(problem: Problem, hardware: Hardware) -> float:
    """No product in native arithmetic is faster."""
    return problem.flops / (
        PEAKS[hardware.gpu.capability].native(problem.dtype) * FAST_CLOCK * hardware.multiprocessors
    )
