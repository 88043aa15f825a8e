"""cuBLAS as an engine: all the products in one strided batch."""

from subcuber.plan.ir import Plan
from subcuber.spec import Engine, KernelFunction
from subcuber.spec.engine import BY_CUBLAS


class CublasLeaf(Engine):
    name = "cublas"
    reads_in_place = False  # a strided batch needs equal, whole blocks
    splits = ()  # cuBLAS does that itself

    def function(self, plan: Plan) -> KernelFunction:
        return BY_CUBLAS

    def check(self) -> None:
        self.require(all(extent % 8 == 0 for extent in self.tile), "must have sides that are multiples of 8")
        super().check()
