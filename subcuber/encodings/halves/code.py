"""What the source of a kernel on halves has beyond the others: its tiling, and its functions that split and repair."""

from subcuber.codegen.classical import tile_product
from subcuber.codegen.code import Code
from subcuber.codegen.tables import place_of
from subcuber.encodings.halves.engines import engine_of
from subcuber.encodings.halves.lowering import HALVES_OF
from subcuber.plan.buffers import A_SUMS
from subcuber.plan.ir import Kind, Launch
from subcuber.spec import KernelFunction


class HalvesCode(Code):
    def job_function(self, launch: Launch) -> KernelFunction:
        engine = engine_of(self.plan.kernel)
        if launch.kind is Kind.ENCODE:
            headers = ("subcuber/halves/presplit.cuh",)
            threads, elements = 4 * engine.width, engine.width * engine.tile.k
            return KernelFunction("subcuber_encode", headers, "halves::presplit<Plan>", threads, job_elements=elements)
        if launch.kind is Kind.REPAIR:
            product = tile_product(self.plan.kernel, warp_rows=1, stages=3)
            teams = 2 if product.shared_bytes else 1  # static shared memory serves only one
            both = ("subcuber/halves/repair.cuh", f"subcuber/{product.header}.cuh")
            callee, bounds = f"halves::repair<Plan, {product.type}>", f"__launch_bounds__({128 * teams}, {2 // teams})"
            return KernelFunction("subcuber_repair", both, callee, 128 * teams, teams * product.shared_bytes, bounds)
        return super().job_function(launch)

    def members(self) -> list[str]:
        kernel, engine = self.plan.kernel, engine_of(self.plan.kernel)
        places = {
            "kPresplit": engine.presplit,
            "kStreamed": engine.streamed,
            "kHalves": HALVES_OF[engine.presplit],
            "kStreamedSource": A_SUMS if kernel.level else engine.streamed,
        }
        numbers = {
            "kWidth": engine.width,
            "kSlabs": engine.slabs,
            "kStages": kernel.schedule.stages,
            "kCluster": kernel.schedule.cluster,
            "kProducts": sum(len(launch.programs) for launch in self.plan.launches),
            "kShortestK": engine.shortest_k,
        }
        return [
            *(f"static constexpr Place {name} = {place_of(buffer)};" for name, buffer in places.items()),
            *(f"static constexpr int {name} = {number};" for name, number in numbers.items()),
            f"static constexpr bool kChecks = {str(not kernel.level).lower()};",
        ]
