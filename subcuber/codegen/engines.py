"""How each engine is spelled in C++: its headers, its type, and the kernel around it."""

from functools import lru_cache
from typing import NamedTuple

from subcuber.plan.ir import Plan, Product
from subcuber.spec.dtypes import F32
from subcuber.spec.engines import Engine, engine_for
from subcuber.spec.engines.direct import Direct
from subcuber.spec.engines.hopper import HopperEngine
from subcuber.spec.engines.portable import PortableEngine
from subcuber.spec.engines.residues import ChainedResidueEngine
from subcuber.spec.engines.small_tiles import SQUARE, SmallTiles
from subcuber.spec.problem import Layout, Side
from subcuber.spec.schedule import Form, Tile

LAYOUTS = {Layout.ROW: "kRowMajor", Layout.COL: "kColumnMajor", Layout.ANY: "kStrided"}
# At -O1 ptxas keeps the FFMAs in source order; at -O3 their speed swings by 12% with unrelated edits.
IN_SOURCE_ORDER = ("--ptxas-options=-O1",)
PORTABLE_CORES = {
    "simt": ("simt.cuh", "Simt"),
    "volta_mma": ("volta_mma.cuh", "VoltaMma"),
    "ampere_mma": ("ampere_mma.cuh", "AmpereMma"),
    "ampere_dmma": ("ampere_mma.cuh", "AmpereMma"),
}


class EngineCode(NamedTuple):
    headers: tuple[str, ...]
    type: str
    attributes: str  # of the kernel function
    skeleton: str
    options: tuple[str, ...] = ()


@lru_cache(maxsize=64)
def engine_code(plan: Plan) -> EngineCode | None:
    """None where the products are cuBLAS's."""
    engine = engine_for(plan.kernel.schedule)
    if isinstance(engine, ChainedResidueEngine):
        return _residue_code(engine)
    if isinstance(engine, Direct):
        return EngineCode(("subcuber/programs/direct.cuh",), "Direct<Acc>", _attributes(engine), "run_direct")
    if isinstance(engine, SmallTiles):
        kind = "small_tiles::Square" if engine.tile == SQUARE else "small_tiles::DotProducts"
        return EngineCode(("subcuber/programs/small_tiles.cuh",), kind, _attributes(engine), "small_tiles::run")
    if isinstance(engine, PortableEngine):
        return _portable_code(plan, engine)
    return _hopper_code(plan, engine) if isinstance(engine, HopperEngine) else None


def _attributes(engine: Engine) -> str:
    cluster = f"__cluster_dims__({engine.schedule.cluster}, 1, 1) " if engine.schedule.cluster > 1 else ""
    return f"{cluster}__launch_bounds__({engine.threads}, {engine.ctas_per_multiprocessor})"


def _residue_code(engine: ChainedResidueEngine) -> EngineCode:
    schedule, instruction = engine.schedule, engine.name.removeprefix("residue_")
    arguments = (schedule.stages, schedule.cluster) if engine.uses_tma else (schedule.stages,)
    kind = f"residues::{instruction.capitalize()}<{', '.join(map(str, arguments))}>"
    return EngineCode(
        (f"subcuber/residues/{instruction}.cuh",), kind, _attributes(engine), f"residues::run_{instruction}"
    )


def _hopper_code(plan: Plan, engine: HopperEngine) -> EngineCode:
    schedule = plan.kernel.schedule
    tiling = (*schedule.tile, schedule.stages, schedule.cluster, "Plan::SideRoutines::kCount != 0")
    operand = engine.precision.operand.cuda_name if plan.kernel.is_tf32 else "Element"
    arguments = [f"hopper::Tiling<{operand}, {', '.join(map(str, tiling))}>"]
    if engine.name == "wgmma":
        sides = ((Side.A, plan.layouts.a), (Side.B, plan.layouts.b))
        arguments += (LAYOUTS[engine.operand_layout(*side)] for side in sides)
        arguments.append("hopper::kPingpong" if schedule.form is Form.PINGPONG else "hopper::kCooperative")
    return EngineCode(
        ("subcuber/hopper/skeleton.cuh", f"subcuber/hopper/{engine.name}.cuh"),
        f"hopper::{engine.name.capitalize()}<{', '.join(arguments)}>",
        _attributes(engine),
        "hopper::run",
        IN_SOURCE_ORDER if engine.name == "ffma" else (),
    )


def _portable_code(plan: Plan, engine: PortableEngine) -> EngineCode:
    products = [step for step in plan.steps() if isinstance(step, Product)]

    def shape(tile: Tile) -> str:
        return f"portable::Shape<{tile.m}, {tile.n}, {tile.k}>"

    def operand(side: Side, layout: Layout) -> str:
        sums = [product.a if side is Side.A else product.b for product in products]
        if engine.sums_while_loading and sums[0][0].source.buffer == side:
            return f"portable::Operand<k{side}, {LAYOUTS[layout]}, true, {max(map(len, sums))}>"
        return f"portable::Operand<k{side}, {LAYOUTS[engine.operand_layout(side, layout)]}>"

    header, core = PORTABLE_CORES[engine.name]
    tiling = (
        f"portable::Tiling<Element, {shape(engine.tile)}, {shape(engine.warp_tile)}, {engine.schedule.stages},\n"
        f"      {operand(Side.A, plan.layouts.a)}, {operand(Side.B, plan.layouts.b)}>"
    )
    limits = f"{engine.terms_in_flight}, {engine.shared_bytes}, {engine.job_ctas}"
    return EngineCode(
        ("subcuber/portable/skeleton.cuh", f"subcuber/portable/{header}"),
        f"portable::MainLoop<portable::{core}<\n      {tiling}>, {limits}>",
        _attributes(engine),
        "portable::run",
        # A summing loop gains more from -O3: it is short of registers, and waits on its loads.
        IN_SOURCE_ORDER if engine.precision.operand is F32 and not engine.sums_while_loading else (),
    )
