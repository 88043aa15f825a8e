"""Machines that run a Plan's jobs and programs on NumPy arrays, with the kernel's block extents and padding."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from subcuber.errors import ProofError
from subcuber.plan.buffers import A_SUMS, B_SUMS, A, B, C
from subcuber.plan.check.machine import Machine
from subcuber.plan.geometry import block_extents
from subcuber.plan.ir import Block, Offset, Plan, Slot, Term
from subcuber.spec import F16, DType, Problem, Tile
from subcuber.spec.symbolic import round_up


class Inputs(NamedTuple):
    matrices: dict[str, np.ndarray]  # A and B; once the guard has measured one, it is scaled
    must_be_exact: bool = False  # a presum or a slot that rounds then raises ProofError


class ArrayMachine(Machine[np.ndarray]):
    """It runs one plane."""

    def __init__(self, plan: Plan, inputs: Inputs, granule: Tile) -> None:
        super().__init__(plan)
        a, b = inputs.matrices[A], inputs.matrices[B]
        self.inputs, self.shape = inputs, (a.shape[-2], b.shape[-1])
        m, n, k = block_extents(plan.dims, granule, Problem.row_major(plan.kernel.dtype, *self.shape, a.shape[-1]))
        self.block_shapes = {A: (m, k), B: (k, n)}

    def encoded(self, name: str) -> np.ndarray:
        """A or B, in the numbers of this plane."""
        return self.inputs.matrices[name]

    def decoded(self, planes: Iterable[np.ndarray]) -> np.ndarray:
        """The product, from every plane of it."""
        return next(iter(planes))

    def input(self, block: Block) -> np.ndarray:
        rows, cols = self.block_shapes[block.buffer]
        part = self.encoded(block.buffer)[..., block.row * rows :, block.col * cols :][..., :rows, :cols]
        padded = np.zeros((*part.shape[:-2], rows, cols), part.dtype)
        padded[..., : part.shape[-2], : part.shape[-1]] = part
        return padded

    def result(self) -> np.ndarray:
        m, _, n = self.plan.dims
        whole = np.block([[self.read(Block(C, i, j)) for j in range(n)] for i in range(m)])
        return whole[..., : self.shape[0], : self.shape[1]]


class RoundingMachine(ArrayMachine):
    """Floating-point arithmetic, with the kernel's rounding points."""

    def __init__(self, plan: Plan, inputs: Inputs) -> None:
        self.precision, self.slot_dtype = plan.kernel.precision, plan.kernel.slot_dtype
        self.wide = self.precision.accumulator.numpy
        self.granule = plan.kernel.engine.granule
        super().__init__(plan, inputs, self.granule)

    def add(self, terms: Iterable[tuple[Fraction, np.ndarray]]) -> np.ndarray:
        first, *rest = (value if c == 1 else self.wide.type(c) * value for c, value in terms)
        return sum(rest, first)

    def multiply(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a @ b

    def unless_skipped(self, product: np.ndarray, needed_from: Offset) -> np.ndarray:
        sides = zip(self.shape, needed_from, product.shape[-2:], self.granule[:2], strict=True)
        rows, cols = (round_up(max(side - first * block, 0), unit) for side, first, block, unit in sides)
        product[..., rows:, :] = product[..., cols:] = 0
        return product

    def operand(self, terms: tuple[Term[Block], ...]) -> np.ndarray:
        value = super().operand(terms)
        return self._rounded(value, self.precision.operand, "an operand") if len(terms) > 1 else value

    def stored(self, value: np.ndarray, place: Block | Slot) -> np.ndarray:
        if isinstance(place, Block):
            is_presum = place.buffer in (A_SUMS, B_SUMS)
            return self._rounded(value, self.precision.operand, str(place)) if is_presum else value
        if not place.is_in_memory:
            return value
        if self.slot_dtype is F16:
            # The slot's scale keeps f16's digits at any magnitude.
            mantissa, exponent = np.frexp(value)
            return np.ldexp(self._rounded(mantissa, F16, str(place)), exponent)
        return self._rounded(value, self.slot_dtype, str(place))

    def _rounded(self, value: np.ndarray, dtype: DType, what: str) -> np.ndarray:
        rounded = value.astype(dtype.numpy, copy=False).astype(self.wide, copy=False)
        if self.inputs.must_be_exact and not np.array_equal(rounded, value):
            raise ProofError(f"{what} was rounded to {dtype}")
        return rounded
