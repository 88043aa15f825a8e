"""The engines that multiply residues, on the 8-bit tensor cores."""

from subcuber.encodings.native.hopper import BARRIER_BYTES, CONSUMER_THREADS
from subcuber.plan.ir import Plan
from subcuber.spec import Engine, Family, KernelFunction, Layout, Side, Tile
from subcuber.spec.engine import BY_CUBLAS

CHUNK_SIDE = 128  # operands are stored in chunks of this many lines by this many k, as shared memory will hold them
ITEM_BYTES = 32  # of programs/items.cuh's struct
FAMILIES = (Family.PLAIN, Family.KERNEL_PRESUM, Family.STREAM, Family.CUBLAS_LEAF)


class ResidueEngine(Engine):
    """Its operands are always stored by a job, so it fixes their layout: k is contiguous in both."""

    takes_streams = False
    splits = ()  # the planes already multiply the work items, so neither streams nor splits gain
    only_tile: Tile

    def operand_layout(self, side: Side, layout: Layout) -> Layout:
        return Layout.ROW if side is Side.A else Layout.COL

    def check(self) -> None:
        schedule = self.schedule
        self.require(schedule.dtype.size > 2, "has no residues: they serve types of 32 bits or more")
        self.require(schedule.gpu != "volta", "has no residues on volta, which lacks 8-bit tensor cores")
        self.require(schedule.family in FAMILIES, f"has residues only in the families {', '.join(FAMILIES)}")
        self.require(self.tile == self.only_tile, f"must be {'x'.join(map(str, self.only_tile))} for residues")
        self.require(schedule.fusion is None, "takes no fusion with residues")
        super().check()


class ChainedResidueEngine(ResidueEngine):
    """A slot of residues is a quarter of the accumulator's size, so two fit in registers beside it."""

    def function(self, plan: Plan) -> KernelFunction:
        instruction = self.name.removeprefix("residue_")
        arguments = f"{self.schedule.stages}, {self.schedule.cluster}" if self.uses_tma else self.schedule.stages
        engine = f"residues::{instruction.capitalize()}<{arguments}>"
        return self.spelled(f"residues::run_{instruction}", engine, f"residues/{instruction}")

    @property
    def register_slots(self) -> int:
        return 2

    @property
    def shared_bytes(self) -> int:
        return self.schedule.stages * (self.tile.m + self.tile.n) * self.tile.k

    def check(self) -> None:
        super().check()
        self.require(self.schedule.stages >= 2, "needs at least 2 stages")


class ResidueWgmma(ChainedResidueEngine):
    name = "residue_wgmma"
    threads = 128 + CONSUMER_THREADS
    uses_tma = True
    only_tile = Tile(CHUNK_SIDE, 2 * CHUNK_SIDE, CHUNK_SIDE)
    clusters = (1, 2)

    @property
    def shared_bytes(self) -> int:
        staging = self.tile.m * self.tile.n
        return super().shared_bytes + staging + self.schedule.stages * (BARRIER_BYTES + ITEM_BYTES)


class ResidueMma(ChainedResidueEngine):
    name = "residue_mma"
    threads = 256
    only_tile = Tile(CHUNK_SIDE, CHUNK_SIDE, CHUNK_SIDE)


class ResidueCublas(ResidueEngine):
    name = "cublas"
    only_tile = Tile(CHUNK_SIDE, CHUNK_SIDE, CHUNK_SIDE)
    longest_sum = 2**17 - CHUNK_SIDE  # of products of signed bytes, in an int32

    def function(self, plan: Plan) -> KernelFunction:
        return BY_CUBLAS
