"""How each engine is spelled in C++: its headers, its type, and the kernel around it."""

from typing import NamedTuple

from subcuber.plan.engines import engine_for
from subcuber.plan.engines.hopper import HopperEngine
from subcuber.plan.ir import Buffer, Plan
from subcuber.plan.problem import Layout
from subcuber.plan.schedule import Form

LAYOUTS = {Layout.ROW: "kRowMajor", Layout.COL: "kColumnMajor", Layout.ANY: "kStrided"}


class EngineCode(NamedTuple):
    headers: tuple[str, ...]
    type: str
    attributes: str  # of the kernel function
    skeleton: str
    options: tuple[str, ...] = ()


def engine_code(plan: Plan) -> EngineCode | None:
    """None where the products are cuBLAS's."""
    engine = engine_for(plan.kernel.schedule)
    return _hopper_code(plan, engine) if isinstance(engine, HopperEngine) else None


def _hopper_code(plan: Plan, engine: HopperEngine) -> EngineCode:
    schedule = plan.kernel.schedule
    arguments = [f"hopper::Tiling<Element, {', '.join(map(str, (*schedule.tile, schedule.stages, schedule.cluster)))}>"]
    if engine.name == "wgmma":
        sides = ((Buffer.A, plan.layouts.a), (Buffer.B, plan.layouts.b))
        arguments += (LAYOUTS[engine.operand_layout(*side)] for side in sides)
        arguments.append("hopper::kPingpong" if schedule.form is Form.PINGPONG else "hopper::kCooperative")
    cluster = f"__cluster_dims__({schedule.cluster}, 1, 1) " if schedule.cluster > 1 else ""
    return EngineCode(
        ("subcuber/hopper/skeleton.cuh", f"subcuber/hopper/{engine.name}.cuh"),
        f"hopper::{engine.name.capitalize()}<{', '.join(arguments)}>",
        f"{cluster}__launch_bounds__({engine.threads}, 1)",
        "hopper::run",
        # At -O1 ptxas keeps the FFMAs in source order; at -O3 their speed swings by 12% with unrelated edits.
        ("--ptxas-options=-O1",) if engine.name == "ffma" else (),
    )
