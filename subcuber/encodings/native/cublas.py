"""cuBLAS as an engine: all the products in one strided batch."""

from subcuber.plan.ir import Plan
from subcuber.spec.engine import BY_CUBLAS, Engine, KernelFunction
from subcuber.spec.problem import Layout, Side


class CublasLeaf(Engine):
    name = "cublas"
    reads_in_place = False  # a strided batch needs equal, whole blocks
    splits = ()  # cuBLAS does that itself

    def function(self, plan: Plan) -> KernelFunction:
        return BY_CUBLAS

    def operand_layout(self, side: Side, layout: Layout) -> Layout:
        return Layout.ROW if layout is Layout.ANY else layout

    def check(self) -> None:
        self.require(all(extent % 8 == 0 for extent in self.tile), "must have sides that are multiples of 8")
        self.require(self.schedule.cluster == 1 and self.schedule.form is None, "takes no cluster or form in cuBLAS")
