"""Schemes that hold only modulo a number: their proof, and what is made from them."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from scheme.samples import coefficients, lopsided, multiplies, unsigned

from subcuber.scheme import Scheme, classical, load_scheme
from subcuber.scheme.formulas import block_symbols, prove_outputs

STRASSEN = load_scheme("strassen")
BINARY = Scheme(*unsigned(STRASSEN), modulus=2)
HALVES = Scheme([[1, 1], [1, -1]], [[1, 1], [1, -1]], [["1/2"], ["1/2"]])


def scalar(*weights, modulus):
    """<1,1,1>, as a weighted sum of copies of its one product."""
    ones = [[1]] * len(weights)
    return Scheme(ones, ones, [[weight] for weight in weights], modulus=modulus)


def test_a_modulus_admits_what_is_refused_without_it(refusal):
    assert (BINARY.modulus, BINARY.label, repr(BINARY)) == (2, "2x2x2r7", "Scheme(<2,2,2;7>, modulus=2)")
    assert multiplies(BINARY)
    assert "modulus=2 admits it" in refusal(Scheme, *unsigned(STRASSEN))
    assert "not a matrix product modulo 4" in refusal(lambda: Scheme(*unsigned(STRASSEN), modulus=4))


def test_a_rational_scheme_is_unchanged_even_if_it_has_no_residues():
    assert Scheme(*coefficients(HALVES), modulus=2) == HALVES and HALVES.modulus is None
    assert load_scheme("strassen", modulus=2) is STRASSEN


@pytest.mark.parametrize(
    ("modulus", "weights", "residues"),
    [
        (2, (-1, 3, 4, "1/3"), (1, 1, 1)),
        (4, (-2, 7), (2, -1)),
        (7, ("1/2", 4, 14), (-3, -3)),
        (2**31 - 1, ("1/2", 2**30), (1 - 2**30, 1 - 2**30)),
    ],
)
def test_coefficients_become_the_residues_nearest_zero(modulus, weights, residues):
    scheme = scalar(*weights, modulus=modulus)
    assert scheme.modulus == modulus and scheme.w == tuple((residue,) for residue in residues)
    assert {type(row[0]) for row in scheme.w} == {Fraction}


def test_a_product_can_vanish_with_no_row_of_zeros():
    assert Scheme([[1], [2]], [[1], [2]], [[1], [1]], modulus=4).rank == 1


def test_the_proof_is_exact_at_the_largest_modulus(refusal):
    q, x, y = 2**31 - 1, 10**9 + 7, 987654321
    inverse = pow(x * y, -1, q)
    assert Scheme([[x]], [[y]], [[inverse]], modulus=q).modulus == q
    assert f"coefficient {(1 + x * y) % q}, not 1" in refusal(lambda: Scheme([[x]], [[y]], [[inverse + 1]], modulus=q))


def test_no_changed_coefficient_passes_the_proof(refusal):
    tables = [np.array(table, dtype=object) for table in coefficients(BINARY)]
    for table in tables:
        for index in np.ndindex(table.shape):
            table[index] += 1
            assert "not a matrix product modulo 2" in refusal(lambda: Scheme(*tables, modulus=2))
            table[index] += 1


@pytest.mark.parametrize("modulus", [1, 0, -2, 2**31, True, np.True_, 2.0, np.float64(2), "2", Fraction(2)], ids=repr)
def test_a_bad_modulus_is_refused(refusal, modulus):
    assert "from 2 to 2^31 - 1" in refusal(load_scheme, "strassen", None, modulus)
    assert "from 2 to 2^31 - 1" in refusal(lambda: scalar(1, modulus=modulus))


def test_a_numpy_integer_is_a_modulus():
    scheme = scalar(100, 152, modulus=np.uint8(251))
    assert type(scheme.modulus) is int and scheme == scalar(100, 152, modulus=251)


def test_the_modulus_is_part_of_equality_and_survives_a_pickle():
    schemes = [scalar(1, modulus=None), scalar(7, modulus=2), scalar(7, modulus=3)]
    assert len({coefficients(scheme) for scheme in schemes}) == 1
    assert len(set(schemes)) == len(set(map(hash, schemes))) == 3
    copies = pickle.loads(pickle.dumps(schemes))
    assert copies == schemes and [copy.modulus for copy in copies] == [None, 2, 3]
    assert b"modulus" not in pickle.dumps(STRASSEN.compose(HALVES))


def test_a_scheme_is_loaded_only_with_its_own_modulus(refusal):
    assert load_scheme(BINARY) is load_scheme(BINARY, modulus=2) is BINARY
    assert "holds modulo 2, and cannot be used with modulus=3" in refusal(load_scheme, BINARY, None, 3)


@pytest.mark.parametrize("other", [BINARY, load_scheme("2x2x3")], ids=repr)
def test_combinations_are_modular(other):
    composed, joined = other.compose(BINARY), other.join(BINARY, "n")
    assert composed.factors == (other, BINARY)
    permuted = composed.permute(composed.dims[::-1])
    assert [factor.modulus for factor in permuted.factors] == [other.modulus, 2]
    for scheme in (composed, BINARY.compose(other), permuted, joined, joined.permute(joined.dims[::-1])):
        assert scheme.modulus == 2 and multiplies(scheme)
        assert {entry for table in coefficients(scheme) for row in table for entry in row} == {0, 1}


def test_fractions_are_combined_only_where_they_are_invertible(refusal):
    composed = lopsided().compose(scalar(2, 2, modulus=3))
    assert composed.modulus == 3 and multiplies(composed)
    assert "1/2 is not invertible modulo 2" in refusal(BINARY.compose, HALVES)
    assert "1/2 is not invertible modulo 2" in refusal(
        HALVES.join, classical(1, 2, 1).compose(scalar(3, modulus=2)), "m"
    )
    cancelling = Scheme([["1/2"]], [[2]], [[1]]).compose(Scheme([[-2]], [["-1/2"]], [[1]]))
    assert "1/2 is not invertible modulo 2" in refusal(BINARY.compose, cancelling)


def test_different_moduli_are_not_combined(refusal):
    two, three = scalar(3, modulus=2), scalar(4, modulus=3)
    assert "modulo 2 cannot be combined with one modulo 3" in refusal(two.compose, three)
    assert "modulo 2 cannot be combined with one modulo 3" in refusal(two.join, three, "k")


def test_composing_with_one_product_loses_no_modulus():
    assert classical(1, 1, 1).compose(BINARY) is BINARY.compose(classical(1, 1, 1)) is BINARY
    one = scalar(3, modulus=2)
    assert one.compose(STRASSEN).modulus == STRASSEN.compose(one).modulus == 2


def test_formulas_take_a_modulus():
    assert Scheme.from_formulas(lambda a, b: [[4 * (a[0, 0] @ b[0, 0])]], (1, 1, 1), modulus=3) == scalar(4, modulus=3)


def test_outputs_are_proved_modulo_a_number(refusal):
    a, b = block_symbols("A", 1, 1), block_symbols("B", 1, 1)
    x, y = a[0][0], b[0][0]
    outputs = [[3 * x * y / 8]]
    prove_outputs(outputs, a, b, modulus=5)
    assert "coefficient 3/8, not 1" in refusal(prove_outputs, outputs, a, b)
    assert "modulo 7: C[0,0] has the term A[0,0]*B[0,0] with coefficient 3" in refusal(prove_outputs, outputs, a, b, 7)
    assert "3/8 is not invertible modulo 2" in refusal(prove_outputs, outputs, a, b, 2)
