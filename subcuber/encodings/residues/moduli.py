"""The moduli of a residue kernel, and the constants of the Chinese remainder theorem over them.

The encoding is Ozaki, Uchino and Imamura's. A *plane* is the whole computation modulo one of the moduli. Complex
numbers take moduli in which -1 has a square root r. Then x + iy becomes x + ry in one plane and x - ry in the next,
and both respect products, so a complex product costs two real ones.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from subcuber.errors import ScheduleError
from subcuber.scheme.coefficients import whole_unit
from subcuber.spec import C64, C128, F32, F64, DType, Kernel
from subcuber.spec.rules import LARGEST_MODULUS
from subcuber.spec.schedule import USUAL_K

if TYPE_CHECKING:
    from subcuber.scheme import Scheme

# The moduli's product passes 2 to this power, which keeps the error under a classical product's on usual data.
RANGE_BITS = {F32: 55, F64: 109, C64: 54, C128: 109}
# A solve's residual must stay cuBLAS's on graded lines too, which takes one more modulus in the 64-bit types.
SOLVE_RANGE_BITS = RANGE_BITS | {F64: 113, C128: 113}
SMALLEST_MODULUS, SMALLEST_COMPLEX_MODULUS = 129, 29
LIMB_BITS = 40  # a residue times a limb, summed over 32 planes, is still exact in a double
HEADROOM = 0.999  # covers the rounding of a line's elements, and keeps results clear of where the range wraps

FRACTION_BITS = 19  # a residue times such a fraction, summed over 32 planes, fits 32 bits
WHOLE_HEADROOM = Fraction(48, 100)  # of the moduli's product: clear of a half by more than those fractions can err


class Plane(NamedTuple):
    modulus: int
    root: int = 0  # what stands for the imaginary unit


class Moduli:
    def __init__(self, values: tuple[int, ...], is_complex: bool = False) -> None:
        self.values, self.product, self.is_complex = values, math.prod(values), is_complex
        self.planes = [Plane(p, root) for p in values for root in (_roots(p) if is_complex else [0])]

    @property
    def largest_norm(self) -> float:
        """By Cauchy-Schwarz, lines up to this 2-norm have dot products within half of the product either way."""
        return HEADROOM * math.sqrt(self.product / 2)

    @cached_property
    def whole_weights(self) -> list[int]:
        """For each plane, the number that is 1 modulo its modulus and 0 modulo the others.

        Of a complex pair of planes, the first has the weight of their sum in the real part, and the second that of
        their difference in the imaginary part.
        """
        weights = []
        for number, (p, root) in enumerate(self.planes):
            rest, factor = self.product // p, 1 if not self.is_complex else -2 * root if number % 2 else 2
            weights.append(rest * pow(rest * factor, -1, p))
        return weights

    @cached_property
    def weights(self) -> list[tuple[float, ...]]:
        return list(map(self.limbs, self.whole_weights))

    @property
    def fractions(self) -> list[int]:
        """Each weight's share of the product, in fixed point."""
        return [round(Fraction(weight << FRACTION_BITS, self.product)) for weight in self.whole_weights]

    @property
    def carry_rounder(self) -> float:
        """A sum with it has no bits under the second limb's."""
        return 1.5 * 2.0 ** (52 + max(self.product.bit_length() - 2 * LIMB_BITS, 0))

    @property
    def decoding_f64(self) -> int:
        """As in residues/reconstruct.cuh: each residue is converted and added to each limb, which are then joined."""
        limbs, parts = len(self.limbs(self.product)), 2 if self.is_complex else 1
        return len(self.planes) * (1 + limbs) + parts * 4 * limbs

    def limbs(self, number: int) -> tuple[float, ...]:
        """A number up to the product as an exact sum of doubles, the largest first."""
        shifts = [max(top - LIMB_BITS, 0) for top in range(self.product.bit_length(), 0, -LIMB_BITS)]
        parts = []
        for shift in shifts:
            parts.append(part := number >> shift << shift)
            number -= part
        return tuple(map(float, parts))


def residue(number: Fraction, modulus: int) -> int:
    return number.numerator * pow(number.denominator, -1, modulus) % modulus


@cache
def moduli_for(
    dtype: DType,
    schemes: tuple["Scheme", ...] = (),
    modulus: int | None = None,
    longest_k: int = USUAL_K,
    is_in_solve: bool = False,
) -> Moduli:
    """The largest pairwise coprime bytes in which the schemes' denominators can be inverted.

    A product modulo a byte needs no other.
    """
    excluded = math.lcm(*(_denominator(factor) for scheme in schemes for factor in scheme.factors))
    if modulus and modulus <= LARGEST_MODULUS and math.gcd(modulus, excluded) == 1:
        return Moduli((modulus,))
    if dtype.is_integer:
        largest = modulus - 1 if modulus else 2 ** (8 * dtype.size - 1)
        needed = largest**2 * longest_k / WHOLE_HEADROOM
    else:
        needed = Fraction(2 ** (SOLVE_RANGE_BITS if is_in_solve else RANGE_BITS)[dtype])
    values: list[int] = []
    for candidate in _candidates(dtype):
        if math.gcd(candidate, excluded * math.prod(values)) == 1:
            values.append(candidate)
        if math.prod(values) >= needed:
            return Moduli(tuple(values), dtype.is_complex)
    raise ScheduleError(f"too few moduli up to {LARGEST_MODULUS} are coprime to the scheme's denominator {excluded}")


def _candidates(dtype: DType) -> Iterable[int]:
    if dtype.is_complex:  # telling the two parts apart divides by 2
        return (p for p in range(LARGEST_MODULUS - 1, SMALLEST_COMPLEX_MODULUS - 1, -2) if _roots(p))
    return range(LARGEST_MODULUS, SMALLEST_MODULUS - 1, -1)


def _roots(modulus: int) -> list[int]:
    """A square root of -1 and its negative, if there are any."""
    root = next((x for x in range(modulus) if (x * x + 1) % modulus == 0), None)
    return [] if root is None else [root, modulus - root]


def _denominator(scheme: "Scheme") -> int:
    """The common denominator of W, once each operand is a sum with whole coefficients that share no factor."""
    rows = zip(scheme.u, scheme.v, scheme.w, strict=True)
    return math.lcm(*((c * whole_unit(u) * whole_unit(v)).denominator for u, v, w in rows for c in w if c))


def moduli_of(kernel: Kernel) -> Moduli:
    variant = kernel.variant
    return moduli_for(kernel.dtype, kernel.schemes, variant.modulus, variant.longest_k, variant.is_in_solve)
