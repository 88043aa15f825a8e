"""Classical products of integers, which wrap around or are taken modulo a number."""

from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from subcuber.codegen.code import SUMS, Code
from subcuber.plan.check.arrays import ArrayMachine, Inputs
from subcuber.plan.ir import Launch, Plan
from subcuber.spec import KernelFunction, Tile


class IntegerMachine(ArrayMachine):
    """Its only sums are those of the parts of k."""

    def __init__(self, plan: Plan, inputs: Inputs) -> None:
        super().__init__(plan, inputs, Tile(1, 1, 1))
        self.modulus = modulus = plan.kernel.variant.modulus
        if modulus:
            inputs.matrices.update({name: each.astype(np.int64) % modulus for name, each in inputs.matrices.items()})

    def add(self, terms: Iterable[tuple[Fraction, np.ndarray]]) -> np.ndarray:
        first, *rest = (int(c) * value for c, value in terms)
        return sum(rest, first) % self.modulus if self.modulus else sum(rest, first)

    def multiply(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if not (modulus := self.modulus):
            return a @ b
        (a_high, a_low), (b_high, b_low) = divmod(a, 2**16), divmod(b, 2**16)  # so that no sum over k overflows
        total = (a_high @ b_high % modulus << 16) + a_high @ b_low % modulus + a_low @ b_high % modulus
        return ((total % modulus << 16) + a_low @ b_low % modulus) % modulus


class IntegerCode(Code):
    def job_function(self, launch: Launch) -> KernelFunction:
        return KernelFunction(SUMS, ("subcuber/programs/small_tiles.cuh",), "small_tiles::sum_parts<Plan>", 256)
