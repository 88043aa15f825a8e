"""Runs a Plan on NumPy arrays, with the kernel's block extents, padding, buffer reuse and rounding points."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import numpy as np

from subcuber.errors import ProofError
from subcuber.plan.buffers import A_SUMS, B_SUMS, A, B, C
from subcuber.plan.check.decoding import decoded, decoded_whole, in_plane
from subcuber.plan.check.machine import Machine
from subcuber.plan.check.marking import Marks, Measures, balance_lines, mark_lines, measure_lines, times_power_of_two
from subcuber.plan.geometry import block_extents
from subcuber.plan.ir import Block, Offset, Plan, Slot, Term
from subcuber.spec.dtypes import F16, DType
from subcuber.spec.engines import engine_for
from subcuber.spec.moduli import Moduli, residue
from subcuber.spec.problem import Problem
from subcuber.spec.schedule import Tile
from subcuber.spec.symbolic import round_up


class _ArrayMachine(Machine[np.ndarray]):
    def __init__(self, plan: Plan, a: np.ndarray, b: np.ndarray, granule: Tile) -> None:
        super().__init__(plan)
        self.inputs, self.shape = {A: a, B: b}, (a.shape[-2], b.shape[-1])
        problem = Problem.row_major(plan.kernel.schedule.dtype, *self.shape, a.shape[-1])
        m, n, k = block_extents(plan.dims, granule, problem)
        self.block_shapes = {A: (m, k), B: (k, n)}

    def input(self, block: Block) -> np.ndarray:
        rows, cols = self.block_shapes[block.buffer]
        part = self.inputs[block.buffer][..., block.row * rows :, block.col * cols :][..., :rows, :cols]
        padded = np.zeros((*part.shape[:-2], rows, cols), part.dtype)
        padded[..., : part.shape[-2], : part.shape[-1]] = part
        return padded

    def result(self, plane: int = 0) -> np.ndarray:
        self.run(plane)
        m, _, n = self.plan.dims
        whole = np.block([[self.memory[Block(C, i, j)] for j in range(n)] for i in range(m)])
        return whole[..., : self.shape[0], : self.shape[1]]


class _ResidueMachine(_ArrayMachine):
    """Padding changes no bit here, so blocks are not rounded up to tiles."""

    def __init__(self, plan: Plan, a: np.ndarray, b: np.ndarray, modulus: int) -> None:
        super().__init__(plan, a, b, Tile(1, 1, 1))
        self.modulus = modulus

    def add(self, terms: Iterable[tuple[Fraction, np.ndarray]]) -> np.ndarray:
        (c, first), *rest = terms
        if c == 1 and not rest:
            return first
        start = residue(c, self.modulus) * first
        return sum((residue(c, self.modulus) * value for c, value in rest), start) % self.modulus

    def multiply(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64) % self.modulus  # exact, and quick


class _IntegerMachine(_ArrayMachine):
    """For the classical product, whose only sums are those of the parts of k."""

    def __init__(self, plan: Plan, a: np.ndarray, b: np.ndarray) -> None:
        self.modulus = modulus = plan.kernel.schedule.modulus
        a, b = (each.astype(np.int64) % modulus if modulus else each for each in (a, b))
        super().__init__(plan, a, b, Tile(1, 1, 1))

    def add(self, terms: Iterable[tuple[Fraction, np.ndarray]]) -> np.ndarray:
        first, *rest = (int(c) * value for c, value in terms)
        return sum(rest, first) % self.modulus if self.modulus else sum(rest, first)

    def multiply(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if not (modulus := self.modulus):
            return a @ b
        (a_high, a_low), (b_high, b_low) = divmod(a, 2**16), divmod(b, 2**16)  # so that no sum over k overflows
        total = (a_high @ b_high % modulus << 16) + a_high @ b_low % modulus + a_low @ b_high % modulus
        return ((total % modulus << 16) + a_low @ b_low % modulus) % modulus


class _RoundingMachine(_ArrayMachine):
    def __init__(self, plan: Plan, a: np.ndarray, b: np.ndarray, exact: bool) -> None:
        self.schedule, self.precision, self.exact = plan.kernel.schedule, plan.kernel.schedule.precision, exact
        self.wide = self.precision.accumulator.numpy
        self.granule = engine_for(self.schedule).granule
        super().__init__(plan, a, b, self.granule)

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
        if self.schedule.slot_dtype is F16:
            # The slot's scale keeps f16's digits at any magnitude.
            mantissa, exponent = np.frexp(value)
            return np.ldexp(self._rounded(mantissa, F16, str(place)), exponent)
        return self._rounded(value, self.schedule.slot_dtype, str(place))

    def _rounded(self, value: np.ndarray, dtype: DType, what: str) -> np.ndarray:
        rounded = value.astype(dtype.numpy, copy=False).astype(self.wide, copy=False)
        if self.exact and not np.array_equal(rounded, value):
            raise ProofError(f"{what} was rounded to {dtype}")
        return rounded


def interpret(
    plan: Plan, a: np.ndarray, b: np.ndarray, *, exact: bool = False, is_hermitian: bool = False
) -> np.ndarray:
    """a @ b in the type of alpha and beta, before they apply and before the last rounding. Batches broadcast.

    With `exact`, raises ProofError if a presum or a slot rounds. `is_hermitian` is for a Gram matrix.
    """
    return interpret_with_marks(plan, a, b, exact, is_hermitian)[0]


def interpret_with_marks(
    plan: Plan, a: np.ndarray, b: np.ndarray, exact: bool = False, is_hermitian: bool = False
) -> tuple[np.ndarray, Marks | None]:
    """Also gives the lines that the guard, if there is one, left to a classical product."""
    scalar = plan.kernel.schedule.precision.scalar.numpy
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        result, marks = _whole_product(plan, a.astype(scalar, copy=False), b.astype(scalar, copy=False), exact)
    if plan.kernel.schedule.gram:
        lower = np.tri(result.shape[-1], dtype=bool)
        result = np.where(lower, result, result.mT.conj() if is_hermitian else result.mT)
        result = np.where(lower & lower.T, result.real, result) if is_hermitian else result
    return result, marks


def _whole_product(plan: Plan, a: np.ndarray, b: np.ndarray, exact: bool) -> tuple[np.ndarray, Marks | None]:
    moduli, modulus = plan.kernel.moduli, plan.kernel.schedule.modulus
    if moduli and plan.standby is None:
        a, b = (np.fmod(each, modulus) if modulus else each for each in (a, b))
        return decoded_whole(_planes(plan, a, b, moduli), moduli, modulus).astype(a.dtype), None
    if plan.kernel.schedule.dtype.is_integer:
        return _IntegerMachine(plan, a, b).result().astype(a.dtype), None
    if plan.standby is None:
        return _RoundingMachine(plan, a, b, exact).result(), None
    rows, cols = _measures(plan, a, b)
    marks = mark_lines(rows, cols, plan.kernel)
    if marks.refuse_all:
        return _whole_product(plan.standby, a, b, False)[0], marks
    if moduli:
        scaled = decoded(_planes(plan, np.rint(rows.scaled), np.rint(cols.scaled).mT, moduli), moduli)
    else:
        is_kept = np.isfinite(rows.tilts[..., :, None] + cols.tilts[..., None, :])  # a zero line gives zeros
        scaled = np.where(is_kept, _RoundingMachine(plan, rows.scaled, cols.scaled.mT, exact).result(), 0)
    result = times_power_of_two(scaled, -(rows.exponents[..., :, None] + cols.exponents[..., None, :])).astype(a.dtype)
    return np.where(marks.elements, a @ b, result) if marks.elements.any() else result, marks


def _measures(plan: Plan, a: np.ndarray, b: np.ndarray) -> tuple[Measures, Measures]:
    kernel = plan.kernel
    if not plan.measures_on_the_side:
        return measure_lines(a, kernel), measure_lines(b.mT, kernel)
    problem = Problem.row_major(kernel.schedule.dtype, a.shape[-2], b.shape[-1], a.shape[-1])
    block = block_extents(plan.dims, engine_for(kernel.schedule).granule, problem)
    return balance_lines(a, kernel, block.m), balance_lines(b.mT, kernel, block.n)


def _planes(plan: Plan, a: np.ndarray, b: np.ndarray, moduli: Moduli) -> Iterator[np.ndarray]:
    """Of the product of whole numbers."""
    for number, plane in enumerate(moduli.planes):
        yield _ResidueMachine(plan, in_plane(a, plane), in_plane(b, plane), plane.modulus).result(number)
