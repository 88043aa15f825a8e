"""The engines that multiply halves. halves/tiling.cuh describes their tiles, slabs and chunks."""

from typing import cast

from subcuber.encodings.native.hopper import BARRIER_BYTES, CONSUMER_THREADS
from subcuber.plan.ir import Plan
from subcuber.spec import F32, Engine, Family, Kernel, KernelFunction, Side
from subcuber.spec.engine import Box
from subcuber.spec.schedule import Form

CHUNK = 64  # real numbers along k that share a scale
ROWS = 128  # streamed lines in a tile
WIDEST_SLAB = 128
TALLY_BYTES = 24  # for each presplit line of a tile
STAGING_BYTES = 20 * 1024  # for a C that takes no vectors
SCALE_WORDS = 2  # for each chunk of a presplit line


class HalvesEngine(Engine):
    takes_streams = False
    most_split_waves = 4
    forms = (None, Form.PRESPLIT_A)
    column_counts: dict[int, tuple[int, ...]]  # the presplit lines that a tile may have, by the parts of an element

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.is_transposed = self.schedule.form is Form.PRESPLIT_A
        self.reads_packs = not self.is_transposed
        self.presplit, self.streamed = (Side.A, Side.B) if self.is_transposed else (Side.B, Side.A)
        self.rows, self.columns, _ = self.oriented(self.tile)
        self.slabs = -(-self.columns // WIDEST_SLAB)
        self.width = self.columns // self.slabs
        self.splits = () if kernel.level else (2, 3, 4, 6, 8, 11, 16, 22, 32, 44, 64, 128)

    def function(self, plan: Plan) -> KernelFunction:
        instruction = self.name.removeprefix("halves_")
        engine = f"halves::{instruction.capitalize()}<Plan>"
        return self.spelled(f"halves::run_{instruction}", engine, f"halves/{instruction}")

    @property
    def shared_bytes(self) -> int:
        stage = 4 * (CHUNK * (self.rows + self.columns) + SCALE_WORDS * self.columns)
        return self.schedule.stages * stage + TALLY_BYTES * (self.columns + 4)

    def check(self) -> None:
        schedule, dtype = self.schedule, self.schedule.dtype
        self.require(dtype.real is F32, "has no halves: they serve f32 and c64")
        self.require(schedule.gpu != "volta", "has no halves on volta")
        families = (Family.PLAIN,) if dtype.is_complex or self.is_transposed else (Family.PLAIN, Family.STREAM)
        self.require(schedule.family in families, f"has halves only in the family {' or '.join(families)}")
        counts, k = self.column_counts[dtype.parts], CHUNK // dtype.parts
        streamed, presplit = "nm" if self.is_transposed else "mn"
        self.require(
            (self.rows, self.tile.k) == (ROWS, k) and self.columns in counts,
            f"must have {streamed} = {ROWS}, k = {k} and its {presplit} among {list(counts)} for halves",
        )
        self.require(schedule.stages >= 2, "needs at least 2 stages")
        super().check()


class HalvesWgmma(HalvesEngine):
    name = "halves_wgmma"
    threads = 128 + CONSUMER_THREADS
    uses_tma = True
    clusters = (1, 2)
    column_counts = {1: (64, 128, 192, 256), 2: (64, 128)}  # noqa: RUF012
    shortest_k = 64

    def box(self, side: Side) -> Box | None:
        return Box(self.tile.k // 2, self.tile.k, swizzled=True) if side is self.streamed else None

    @property
    def shared_bytes(self) -> int:
        row_tallies = CONSUMER_THREADS * 8 * (1 + self.kernel.dtype.parts)
        barriers = self.schedule.stages * (1 + self.slabs) * BARRIER_BYTES
        return super().shared_bytes + row_tallies + STAGING_BYTES + barriers


class HalvesMma(HalvesEngine):
    name = "halves_mma"
    threads = CONSUMER_THREADS
    column_counts = {1: (64, 128), 2: (64,)}  # noqa: RUF012
    shortest_k = 128  # before Hopper, the tensor cores keep one bit less as they add


def engine_of(kernel: Kernel) -> HalvesEngine:
    return cast(HalvesEngine, kernel.engine)
