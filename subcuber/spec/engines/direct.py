"""The engine of the classical complex product: the guard's repair, on every line."""

from subcuber.spec.engines.base import Engine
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

    def operand_layout(self, side: Side, layout: Layout) -> Layout:
        return layout

    def check(self) -> None:
        schedule = self.schedule
        self.require(schedule.family is Family.PLAIN, f'has no {schedule.family} without encoding = "residues"')
        self.require(self.tile == ONLY_TILE, f"must be {'x'.join(map(str, ONLY_TILE))} without residues")
        self.require(schedule.cluster == schedule.split_k == 1 and not schedule.form, "takes no cluster, form or split")
