"""The kernel functions in a generated source, and the grid that each is launched with."""

from typing import NamedTuple

from subcuber.plan.geometry import Geometry
from subcuber.plan.ir import Launch

PRODUCTS, SUMS, BALANCE = "subcuber_products", "subcuber_sums", "subcuber_balance"
SUMS_THREADS = 256
SUMS_CTAS_PER_MULTIPROCESSOR = 12  # a multiple of however many are resident at once
BALANCE_THREADS = 1024
BALANCE_LINES = 32  # for each CTA


class Grid(NamedTuple):
    function: str
    ctas: int
    threads: int
    shared_bytes: int = 0


def launch_grid(geometry: Geometry, launch: Launch) -> Grid:
    if launch.programs:
        return Grid(PRODUCTS, geometry.ctas(launch), geometry.engine.threads, geometry.engine.shared_bytes)
    return Grid(SUMS, geometry.multiprocessors * SUMS_CTAS_PER_MULTIPROCESSOR, SUMS_THREADS)


def balance_grid(geometry: Geometry) -> Grid:
    problem = geometry.problem
    groups = -(-problem.m // BALANCE_LINES) + -(-problem.n // BALANCE_LINES)
    return Grid(BALANCE, groups * problem.batch, BALANCE_THREADS)
