"""The moduli, and the constants that turn residues back into a number, against exact integers."""

import itertools
import math
import random
from fractions import Fraction

import pytest

from subcuber.encodings.residues.moduli import RANGE_BITS, moduli_for, residue
from subcuber.errors import ScheduleError
from subcuber.scheme import Scheme, load_scheme
from subcuber.scheme.coefficients import whole_unit
from subcuber.spec.dtypes import F32, F64

each_dtype = pytest.mark.parametrize("dtype", [F32, F64], ids=str)


def in_parts(denominator):
    """One product, taken twice with weights that add up to 1."""
    part = Fraction(1, denominator)
    return Scheme([[1], [1]], [[1], [1]], [[part], [1 - part]], dims=(1, 1, 1))


@each_dtype
@pytest.mark.parametrize("denominators", [(), (2,), (3,), (2, 15), (251 * 241,)])
def test_they_are_the_fewest_coprime_bytes_that_cover_the_range(dtype, denominators):
    moduli = moduli_for(dtype, tuple(map(in_parts, denominators)))
    assert all(128 < p <= 256 for p in moduli.values)
    assert all(math.gcd(p, q) == 1 for p, q in itertools.combinations((*moduli.values, math.prod(denominators)), 2))
    assert math.prod(moduli.values[:-1]) < 2 ** RANGE_BITS[dtype] <= math.prod(moduli.values) == moduli.product
    assert 0.49 < Fraction(moduli.largest_norm) ** 2 / moduli.product < 0.5


@each_dtype
def test_whole_schemes_and_those_that_only_move_a_factor_share_the_moduli(dtype):
    moved = Scheme([[Fraction(1, 2)]], [[6]], [[Fraction(1, 3)]], dims=(1, 1, 1))
    stacks = [(), (load_scheme("winograd"),) * 2, (load_scheme("strassen"),), (moved,)]
    assert len({moduli_for(dtype, stack).values for stack in stacks}) == 1


@each_dtype
@pytest.mark.parametrize("schemes", [(), (in_parts(30),)])
def test_the_weights_give_back_any_number_and_their_sums_are_exact_in_doubles(dtype, schemes):
    moduli, rng = moduli_for(dtype, schemes), random.Random(0)
    assert sum(map(int, moduli.limbs(moduli.product))) == moduli.product
    for number in (0, 1, moduli.product - 1, *(rng.randrange(moduli.product) for _ in range(50))):
        total = 0
        for limbs in zip(*moduli.weights, strict=True):
            in_doubles = 0.0
            for p, limb in zip(moduli.values, limbs, strict=True):
                in_doubles += number % p * limb
            total += int(in_doubles)
        assert total % moduli.product == number


def test_a_denominator_that_leaves_too_few_is_refused():
    with pytest.raises(ScheduleError, match="too few moduli"):
        moduli_for(F64, tuple(map(in_parts, range(129, 230))))


@pytest.mark.parametrize("number", [Fraction(0), Fraction(-1), Fraction(1000), Fraction(-2, 3), Fraction(7, 11)])
@pytest.mark.parametrize("modulus", [256, 251])
def test_a_residue_times_the_denominator_is_the_numerator(number, modulus):
    found = residue(number, modulus)
    assert 0 <= found < modulus and (found * number.denominator - number.numerator) % modulus == 0


def test_whole_unit():
    assert whole_unit([Fraction(-2, 3), Fraction(0), Fraction(4, 5)]) == Fraction(2, 15)
