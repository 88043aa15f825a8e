"""The engine of the classical complex product: the guard's repair, on every line."""

from subcuber.plan.ir import Plan
from subcuber.spec.engine import Engine, KernelFunction
from subcuber.spec.problem import Layout, Side
from subcuber.spec.schedule import Family, Tile

ONLY_TILE = Tile(32, 128, 16)


class Direct(Engine):
    """It reads A and B themselves, in any layout, and walks no table."""

    name = "direct"
    threads = 128
    ctas_per_multiprocessor = 2
    reads_packs = False
    splits = ()

    def function(self, plan: Plan) -> KernelFunction:
        return self.spelled("run_direct", "Direct<Acc>", "programs/direct")

    def operand_layout(self, side: Side, layout: Layout) -> Layout:
        return layout

    def check(self) -> None:
        schedule = self.schedule
        self.require(schedule.family is Family.PLAIN, f'has no {schedule.family} without encoding = "residues"')
        self.require(self.tile == ONLY_TILE, f"must be {'x'.join(map(str, ONLY_TILE))} without residues")
        self.require(
            schedule.cluster == self.kernel.variant.split_k == 1 and not schedule.form,
            "takes no cluster, form or split",
        )
