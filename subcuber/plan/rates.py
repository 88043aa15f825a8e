"""The constants of the cost model. scripts/fit_cost_model.py fits them; docs/performance.md gives the method."""

from typing import NamedTuple

from subcuber.gpus import HOPPER, Gpu


class Hardware(NamedTuple):
    gpu: Gpu
    multiprocessors: int
    memory_rate: float  # bytes a second, by the data sheet


H100 = Hardware(HOPPER, 132, 3.35e12)  # what is planned for when no GPU is present


class Rates(NamedTuple):
    """For one element size on Hopper, under sustained load."""

    engine: float  # FLOP/s of one multiprocessor, with the largest tile
    small_tile: float  # its share of that with half as many outputs in a tile
    idle: float  # what an idle multiprocessor costs: under 1 where the others get its power
    product: float  # seconds to start one product of a tile
    transfer: float  # seconds for each byte of a slot or result, in one CTA
    strided_result: float  # the same, in addition, for a C that is not aligned
    sums: float  # the share of the memory's rate that a launch of jobs reaches
    strided_sums: float  # the same where it reads or writes a matrix that is not aligned
    side_rate: float  # bytes a second for one multiprocessor's side warps
    side_cost: float  # what side jobs take from the products, as a share of their time at the memory's rate
    cublas: float  # FLOP/s of one multiprocessor
    cublas_unaligned: float  # the same where an operand or the result is not aligned


RATES = {
    2: Rates(5.2e12, 0.92, 0.5, 0.5e-6, 12e-12, 60e-12, 0.75, 0.4, 9e9, 0.6, 5.0e12, 1.5e12),
    4: Rates(0.426e12, 0.9, 1.0, 0.5e-6, 15e-12, 20e-12, 0.7, 0.6, 6e9, 0.3, 0.39e12, 0.38e12),
    8: Rates(0.435e12, 0.9, 0.7, 0.5e-6, 15e-12, 10e-12, 0.75, 0.7, 6e9, 0.6, 0.42e12, 0.40e12),
}
LAUNCH_SECONDS = 3e-6
PORTABLE_SHARE = 0.7  # of the engine's rate, for the portable skeleton
