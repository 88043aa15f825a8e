"""Panels cover C exactly once, and each finds its own rows of A and columns of B."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subcuber.plan.panels import PANEL_UNIT, halved, largest_panel, panel_at, panel_count
from subcuber.spec.dtypes import F32
from subcuber.spec.problem import Problem, Strides
from subcuber.spec.schedule import Variant

SIDES = st.integers(1, 1500)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(m=SIDES, n=SIDES, batch=st.integers(1, 5), cuts=st.integers(0, 9), is_packed=st.booleans())
def test_the_panels_of_any_size_tile_the_product(m, n, batch, cuts, is_packed):
    """The strides make each offset spell its entry, row and column."""
    a, b, c = Strides(10**4, 7, 10**8), Strides(7, 1, 10**8), Strides(10**4, 1, 10**8)
    size = whole = Problem(F32, m, n, 33, batch, a, b, c)
    for _ in range(cuts):
        size = halved(size, Variant(packed_b=is_packed))
    assert not is_packed or (size.n, size.batch) == (n, batch)
    covered = np.zeros((batch, m, n), np.int8)
    for number in range(panel_count(whole, size)):
        own, (in_a, in_b, in_c), first_col = panel_at(whole, size, number)
        entry, row, col = in_c // 10**8, in_c // 10**4 % 10**4, in_c % 10**4
        assert (in_a, in_b, first_col) == (in_c - col, entry * 10**8 + col, col)
        assert row % PANEL_UNIT == col % PANEL_UNIT == 0 and own._replace(m=m, n=n, batch=batch) == whole
        part = covered[entry : entry + own.batch, row : row + own.m, col : col + own.n]
        assert part.size and part.shape == (own.batch, own.m, own.n)
        assert own.batch <= size.batch and own.m <= size.m and own.n <= size.n
        part += 1
    assert (covered == 1).all()


@pytest.mark.parametrize(
    ("most_elements", "is_packed", "sides", "is_found"),
    [
        (3 * 4000 * 1000, False, (4000, 1000, 3), True),
        (2 * 4000 * 1000, False, (4000, 1000, 2), True),
        (2048 * 1000, False, (2048, 1000, 1), True),
        (512 * 512, False, (512, 512, 1), True),
        (1, False, (256, 256, 1), False),
        (3 * 512 * 1000, True, (512, 1000, 3), True),
        (1, True, (256, 1000, 3), False),
    ],
)
def test_the_batch_is_cut_first_and_then_the_longer_side(most_elements, is_packed, sides, is_found):
    whole = Problem.row_major(F32, 4000, 1000, 64, 3)
    size, found = largest_panel(
        whole, Variant(packed_b=is_packed), lambda size: size.m * size.n * size.batch <= most_elements
    )
    assert ((size.m, size.n, size.batch), found) == (sides, is_found)
