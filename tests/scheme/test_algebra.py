import itertools

import numpy as np
import pytest
from scheme.samples import coefficients, lopsided, multiplies

from subcuber.scheme import classical, load_scheme


def test_composition_is_the_kronecker_product():
    outer, inner = load_scheme("3x2x2"), lopsided()
    both = outer.compose(inner)
    assert (both.dims, both.rank, both.label) == ((6, 6, 8), 242, "6x6x8r242")
    expected = np.kron(np.reshape(outer.v[5], (2, 2)), np.reshape(inner.v[2], (3, 4)))
    assert both.v[5 * inner.rank + 2] == tuple(expected.ravel())
    assert both.stability == outer.stability * inner.stability
    assert multiplies(both)


def test_factors_are_flat_and_outermost_first():
    x, y, z = load_scheme("sw"), load_scheme("strassen"), classical(1, 2, 1)
    assert x.factors == (x,)
    assert x.compose(y).compose(z).factors == (x, y, z)
    assert coefficients(x.compose(y).compose(z)) == coefficients(x.compose(y.compose(z)))
    assert classical(1, 1, 1).compose(x) == x == x.compose(classical(1, 1, 1))


@pytest.mark.parametrize("dims", list(itertools.permutations((2, 3, 4))))
def test_every_orientation(dims):
    turned = lopsided().permute(dims)
    assert (turned.dims, turned.rank) == (dims, 22)
    assert multiplies(turned)


def test_a_permuted_composition_keeps_its_levels():
    turned = load_scheme("2x2x3").compose(classical(1, 2, 1)).permute((3, 2, 4))
    assert [factor.dims for factor in turned.factors] == [(3, 2, 2), (1, 1, 2)]
    assert multiplies(turned)


@pytest.mark.parametrize(
    ("along", "other", "dims"), [("m", (1, 3, 4), (3, 3, 4)), ("k", (2, 2, 4), (2, 5, 4)), ("n", (2, 3, 1), (2, 3, 5))]
)
def test_join(along, other, dims):
    joined = lopsided().join(classical(*other), along)
    assert (joined.dims, joined.rank) == (dims, 22 + np.prod(other))
    assert multiplies(joined)


def test_refusals(refusal):
    scheme = lopsided()
    assert "not a reordering" in refusal(scheme.permute, (2, 3, 3))
    assert "other two dimensions differ" in refusal(scheme.join, classical(2, 2, 2), "n")
    assert "'m', 'k' or 'n'" in refusal(scheme.join, scheme, "mk")
    assert "expected a Scheme" in refusal(scheme.compose, "strassen")
    assert "limit" in refusal(classical(9, 9, 1).compose, classical(9, 9, 1))
    assert "positive" in refusal(classical, 2, 0, 2)
