"""The main loops, as the Python side sees them."""

from subcuber.spec.engines.base import Engine
from subcuber.spec.engines.cublas import CublasLeaf
from subcuber.spec.engines.direct import Direct
from subcuber.spec.engines.hopper import Dmma, Ffma, Wgmma
from subcuber.spec.engines.portable import portable_engine
from subcuber.spec.engines.residues import ResidueCublas, ResidueMma, ResidueWgmma
from subcuber.spec.engines.small_tiles import SQUARE, SmallTiles
from subcuber.spec.precision import Encoding
from subcuber.spec.schedule import Family, Schedule

__all__ = ["Engine", "engine_for"]

HOPPER_ENGINES: dict[int, type[Engine]] = {2: Wgmma, 4: Ffma, 8: Dmma}  # by the operands' size


def engine_for(schedule: Schedule) -> Engine:
    has_residues = schedule.encoding is Encoding.RESIDUES
    if schedule.encoding is Encoding.NONE and (
        schedule.dtype.is_integer or (schedule.tile, schedule.family) == (SQUARE, Family.PLAIN)
    ):
        return SmallTiles(schedule)
    if not has_residues and schedule.dtype.is_complex:
        return Direct(schedule)
    if schedule.family is Family.CUBLAS_LEAF:
        return ResidueCublas(schedule) if has_residues else CublasLeaf(schedule)
    if has_residues:
        return ResidueWgmma(schedule) if schedule.gpu == "hopper" else ResidueMma(schedule)
    if schedule.gpu != "hopper" or schedule.family.sums_while_loading:
        return portable_engine(schedule)
    return HOPPER_ENGINES[schedule.precision.operand.size](schedule)
