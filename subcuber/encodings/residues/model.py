"""Residues in NumPy, for the interpreter. The decoding follows residues/reconstruct.cuh, and gives its bits."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import numpy as np

from subcuber.encodings.residues.moduli import FRACTION_BITS, Moduli, Plane, moduli_of, residue
from subcuber.plan.check.arrays import ArrayMachine, Inputs
from subcuber.plan.ir import Plan
from subcuber.spec import Tile


class ResidueMachine(ArrayMachine):
    """Padding changes no bit here, so blocks are not rounded up to tiles."""

    def __init__(self, plan: Plan, inputs: Inputs, plane: int) -> None:
        super().__init__(plan, inputs, Tile(1, 1, 1))
        self._moduli, self._encoded = moduli_of(plan.kernel), dict[str, np.ndarray]()
        self._plane = self._moduli.planes[plane]

    def encoded(self, name: str) -> np.ndarray:
        if name not in self._encoded:
            values, modulus = self.inputs.matrices[name], self.plan.kernel.variant.modulus
            whole = np.fmod(values, modulus) if modulus else np.rint(values) if self.plan.kernel.guard else values
            self._encoded[name] = in_plane(whole, self._plane).astype(np.uint8)
        return self._encoded[name]

    def decoded(self, planes: Iterable[np.ndarray]) -> np.ndarray:
        wide = (plane.astype(np.int64) for plane in planes)
        if self.plan.kernel.dtype.is_integer:
            return decoded_whole(wide, self._moduli, self.plan.kernel.variant.modulus)
        return decoded(wide, self._moduli)

    def add(self, terms: Iterable[tuple[Fraction, np.ndarray]]) -> np.ndarray:
        (c, first), *rest = terms
        if c == 1 and not rest:
            return first
        modulus = self._plane.modulus
        scaled = (np.int32(residue(c, modulus)) * value for c, value in ((c, first), *rest))
        return (sum(scaled, np.zeros((), np.int32)) % modulus).astype(np.uint8)

    def multiply(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        exact = (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64)  # far quicker than NumPy's integers
        return (exact % self._plane.modulus).astype(np.uint8)


def in_plane(integers: np.ndarray, plane: Plane) -> np.ndarray:
    """The residues of whole numbers, which may be held as real or complex floats."""
    real = integers.real.astype(np.int64) % plane.modulus
    return (
        (real + plane.root * (integers.imag.astype(np.int64) % plane.modulus)) % plane.modulus if plane.root else real
    )


def decoded(planes: Iterator[np.ndarray], moduli: Moduli) -> np.ndarray:
    """Reconstructs the product in f64, or as complex numbers of it. Only the sum of the limbs rounds."""
    if not moduli.is_complex:
        return _weighted(planes, moduli.weights, moduli)
    pairs = list(zip(planes, planes, strict=True))
    real = _weighted((plus + minus for plus, minus in pairs), moduli.weights[::2], moduli)
    return real + 1j * _weighted((plus - minus for plus, minus in pairs), moduli.weights[1::2], moduli)


def decoded_whole(planes: Iterable[np.ndarray], moduli: Moduli, modulus: int | None) -> np.ndarray:
    """Reconstructs an integer product modulo `modulus`, or else modulo 2^64."""
    ring = modulus or 2**64
    total = fractions = np.zeros((), np.uint64)
    for plane, weight, fraction in zip(planes, moduli.whole_weights, moduli.fractions, strict=True):
        residues = plane.astype(np.uint64)
        total, fractions = total + residues * np.uint64(weight % ring), fractions + residues * np.uint64(fraction)
    total = total + ((fractions + 2 ** (FRACTION_BITS - 1)) >> FRACTION_BITS) * np.uint64(-moduli.product % ring)
    return (total % np.uint64(modulus) if modulus else total).astype(np.int64)


def _weighted(planes: Iterable[np.ndarray], weights: list[tuple[float, ...]], moduli: Moduli) -> np.ndarray:
    limbs = [np.zeros(()) for _ in weights[0]]
    for residues, own in zip(planes, weights, strict=True):
        limbs = [limb + weight * residues for limb, weight in zip(limbs, own, strict=True)]
    wraps = np.rint(limbs[0] / float(moduli.product))
    first, *rest = (limb - wraps * part for limb, part in zip(limbs, moduli.limbs(moduli.product), strict=True))
    if len(rest) > 1:
        carry = rest[1] + moduli.carry_rounder - moduli.carry_rounder
        rest = [rest[0] + carry, rest[1] - carry]
    return sum(rest, first)
