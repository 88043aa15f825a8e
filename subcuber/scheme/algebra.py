"""Ways to make tables from tables. Each turns valid schemes into a valid scheme."""

import itertools
from collections.abc import Callable
from fractions import Fraction

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import ZERO
from subcuber.scheme.limits import check_size
from subcuber.scheme.tables import AXES, Dims, Table, Tables, transpose_blocks


def kronecker(outer: Tables, inner: Tables) -> Tables:
    """Run `inner` inside each of `outer`'s block products."""
    m, k, n = (x * y for x, y in zip(outer.dims, inner.dims, strict=True))
    dims = (m, k, n)
    check_size(dims, len(outer.u) * len(inner.u))

    def side(outer_table: Table, inner_table: Table, row_axis: int, col_axis: int) -> Table:
        height, width, cols = inner.dims[row_axis], inner.dims[col_axis], dims[col_axis]
        outer_terms = _terms(outer_table, outer.dims[col_axis], lambda i, j: i * height * cols + j * width)
        inner_terms = _terms(inner_table, width, lambda i, j: i * cols + j)
        rows = []
        for coarse, fine in itertools.product(outer_terms, inner_terms):
            row = [ZERO] * (dims[row_axis] * cols)
            for (corner, x), (offset, y) in itertools.product(coarse, fine):
                row[corner + offset] = x * y
            rows.append(tuple(row))
        return tuple(rows)

    u, v, w = (side(x, y, *axes) for x, y, axes in zip(outer[:3], inner[:3], AXES, strict=True))
    return Tables(u, v, w, dims)


def find_axis_order(dims: Dims, target: Dims) -> tuple[int, ...]:
    """The first reordering of (m, k, n) that gives `target`."""
    for order in itertools.permutations(range(3)):
        if tuple(dims[axis] for axis in order) == target:
            return order
    raise SchemeError("<{},{},{}> is not a reordering of <{},{},{}>".format(*target, *dims))


def reorder_axes(tables: Tables, order: tuple[int, ...]) -> Tables:
    """The trace of A B C^T is symmetric in its three indices, so any of them can play m, k or n."""
    by_axes = dict(zip(AXES, tables[:3], strict=True))

    def side(rows: int, cols: int) -> Table:
        return by_axes[rows, cols] if rows < cols else transpose_blocks(by_axes[cols, rows], tables.dims[rows])

    u, v, w = (side(order[row_axis], order[col_axis]) for row_axis, col_axis in AXES)
    m, k, n = (tables.dims[axis] for axis in order)
    return Tables(u, v, w, (m, k, n))


def concatenate(first: Tables, second: Tables, along: str) -> Tables:
    """Split one dimension in two, and give each part to one scheme."""
    if along not in ("m", "k", "n"):
        raise SchemeError(f"schemes are joined along 'm', 'k' or 'n', not {along!r}")
    axis = "mkn".index(along)
    if any(first.dims[other] != second.dims[other] for other in range(3) if other != axis):
        shapes = "<{},{},{}> and <{},{},{}>".format(*first.dims, *second.dims)
        raise SchemeError(f"{shapes} cannot be joined along {along}: their other two dimensions differ")
    shift = [first.dims[axis] if other == axis else 0 for other in range(3)]
    m, k, n = (size + extra for size, extra in zip(second.dims, shift, strict=True))
    dims = (m, k, n)
    check_size(dims, len(first.u) + len(second.u))
    u, v, w = (x + y for x, y in zip(_embed(first, dims, [0, 0, 0]), _embed(second, dims, shift), strict=True))
    return Tables(u, v, w, dims)


def _embed(tables: Tables, dims: Dims, shift: list[int]) -> list[Table]:
    """The same products, on the part of a larger problem that starts at `shift`."""

    def side(table: Table, row_axis: int, col_axis: int) -> Table:
        cols = dims[col_axis]
        terms = _terms(table, tables.dims[col_axis], lambda i, j: (i + shift[row_axis]) * cols + j + shift[col_axis])
        return tuple(tuple(row.get(index, ZERO) for index in range(dims[row_axis] * cols)) for row in map(dict, terms))

    return [side(table, *axes) for table, axes in zip(tables[:3], AXES, strict=True)]


def _terms(table: Table, cols: int, place: Callable[[int, int], int]) -> list[list[tuple[int, Fraction]]]:
    """Each row's non-zero entries, with the index that `place` gives to their block."""
    return [[(place(*divmod(index, cols)), entry) for index, entry in enumerate(row) if entry] for row in table]
