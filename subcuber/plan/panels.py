"""Cuts a product whose workspace is too large into panels: parts of C that are computed one after the other.

A launcher starts from the whole product, and takes `halved` panels until one fits.
Like geometry, all of this but `largest_panel` also runs on unknown sizes.
"""

from collections.abc import Callable
from typing import NamedTuple

from subcuber.spec import Problem, Variant
from subcuber.spec.symbolic import Number, divide_up, minimum, round_up, where

PANEL_UNIT = 256  # a panel's sides are multiples of this, so that it starts as aligned as its matrices do


class Panel(NamedTuple):
    problem: Problem
    offsets: tuple[Number, Number, Number]  # of its A, B and C, in elements
    first_col: Number


def halved(panel: Problem, variant: Variant) -> Problem:
    """Returns the panel with half of the batch, or else of the longer side. It stays the same once it cannot be cut.

    A pack is laid out for all of B, so with one only the rows are cut. A part of a Gram matrix is none itself.
    """

    def half(side: Number) -> Number:
        return minimum(round_up(divide_up(side, 2), PANEL_UNIT), side)

    if variant.gram:
        return panel._replace(batch=divide_up(panel.batch, 2))
    if variant.packed_b:
        return panel._replace(m=half(panel.m))
    cuts_batch, cuts_rows = panel.batch > 1, panel.m >= panel.n
    return panel._replace(
        batch=divide_up(panel.batch, 2),
        m=where(cuts_batch, panel.m, where(cuts_rows, half(panel.m), panel.m)),
        n=where(cuts_batch, panel.n, where(cuts_rows, panel.n, half(panel.n))),
    )


def largest_panel(whole: Problem, variant: Variant, serves: Callable[[Problem], bool]) -> tuple[Problem, bool]:
    """The first that serves, or else the smallest; and whether it does."""
    size = whole
    while not (found := serves(size)) and (smaller := halved(size, variant)) != size:
        size = smaller
    return size, found


def panel_count(whole: Problem, size: Problem) -> Number:
    return divide_up(whole.batch, size.batch) * divide_up(whole.m, size.m) * divide_up(whole.n, size.n)


def panel_at(whole: Problem, size: Problem, number: Number) -> Panel:
    """The last panel along each axis takes what is left."""
    rows, cols = divide_up(whole.m, size.m), divide_up(whole.n, size.n)
    entry, row, col = number // (rows * cols) * size.batch, number // cols % rows * size.m, number % cols * size.n
    problem = whole._replace(
        batch=minimum(size.batch, whole.batch - entry),
        m=minimum(size.m, whole.m - row),
        n=minimum(size.n, whole.n - col),
    )
    a, b, c = whole.a, whole.b, whole.c
    in_c = entry * c.batch + row * c.row + col * c.col
    return Panel(problem, (entry * a.batch + row * a.row, entry * b.batch + col * b.col, in_c), col)
