"""The Scheme type."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

from subcuber.errors import SchemeError
from subcuber.scheme import algebra
from subcuber.scheme.brent import admit, prove_modulo
from subcuber.scheme.measures import stability_factor
from subcuber.scheme.modular import common_modulus, make_modulus, reduce_tables
from subcuber.scheme.tables import Dims, Table, Tables, make_dims, make_tables
from subcuber.scheme.writer import write_json


class Scheme:
    """A proved way to multiply m x k blocks by k x n blocks with `rank` block products.

    Product r is (sum of u[r][i*k + j] A[i,j]) times (sum of v[r][j*n + l] B[j,l]), and C[i,l] is the sum of
    w[r][i*n + l] times product r. Entries are exact rationals. Products that contribute nothing are dropped.
    A Scheme never changes, and one that is not a matrix product cannot be made.

    `modulus` admits tables that are a matrix product only modulo that number, and makes each entry its residue nearest
    zero. It has no effect on tables that hold over the rationals.
    """

    _tables: Tables
    _name: str | None
    _label: str
    _parts: tuple[Scheme, ...]
    _hash: int
    _modulus: int | None = None  # only a modular scheme stores one, so others pickle as in every release

    def __init__(
        self,
        u: Any,
        v: Any,
        w: Any,
        dims: Sequence[int] | None = None,
        name: str | None = None,
        modulus: int | None = None,
    ) -> None:
        tables = make_tables(u, v, w, dims)
        self._fill(tables, name, modulus=admit(tables, make_modulus(modulus)))

    @classmethod
    def from_formulas(
        cls, function: Callable[[Any, Any], Any], dims: Sequence[int], modulus: int | None = None
    ) -> Scheme:
        """The scheme that `function(a, b)` follows to compute C, which it returns as nested lists.

        `a[i, j]` and `b[j, l]` are non-commuting sympy symbols, which multiply with `@` or `*`.
        """
        # Importing sympy takes most of a second, and nothing else needs it.
        from subcuber.scheme.formulas import trace

        tables = trace(function, make_dims(dims))
        return _proved(tables, modulus=admit(tables, make_modulus(modulus)))

    @property
    def dims(self) -> Dims:
        """(m, k, n), in blocks."""
        return self._tables.dims

    @property
    def rank(self) -> int:
        """The number of block products."""
        return len(self.u)

    @property
    def u(self) -> Table:
        return self._tables.u

    @property
    def v(self) -> Table:
        return self._tables.v

    @property
    def w(self) -> Table:
        return self._tables.w

    @property
    def modulus(self) -> int | None:
        """The number modulo which the scheme holds, or None if it holds over the rationals."""
        return self._modulus

    @property
    def label(self) -> str:
        """The scheme's part of a kernel's name: `sw`, `strassen`, or dimensions and rank as in `4x4x4r48`."""
        return self._label

    @property
    def factors(self) -> tuple[Scheme, ...]:
        """The uncomposed schemes that this one was composed from, outermost first."""
        return self._parts or (self,)

    @functools.cached_property
    def stability(self) -> float:
        """The factor by which one level can grow the bound on the rounding error."""
        return stability_factor(self._tables)

    def compose(self, inner: Scheme) -> Scheme:
        """The scheme that computes each of this one's block products with `inner`."""
        _require_scheme(inner)
        modulus = common_modulus(self.modulus, inner.modulus)
        if self._tables == _IDENTITY and inner.modulus == modulus:
            return inner
        if inner._tables == _IDENTITY and self.modulus == modulus:
            return self
        parts = self.factors + inner.factors
        for part in parts:
            # Each factor must have residues of its own, even if its denominators cancel in the composition.
            reduce_tables(part._tables, modulus)
        return _proved(algebra.kronecker(self._tables, inner._tables), parts=parts, modulus=modulus)

    def permute(self, dims: Sequence[int]) -> Scheme:
        """A scheme of the same rank for `dims`, a reordering of this one's dimensions."""
        target = make_dims(dims)
        if target == self.dims:
            return self
        order = algebra.find_axis_order(self.dims, target)
        levels = (_proved(algebra.reorder_axes(part._tables, order), modulus=part.modulus) for part in self.factors)
        return functools.reduce(Scheme.compose, levels)

    def join(self, other: Scheme, along: str) -> Scheme:
        """Puts both schemes side by side along "m", "k" or "n". That dimension and the ranks add up."""
        _require_scheme(other)
        modulus = common_modulus(self.modulus, other.modulus)
        return _proved(algebra.concatenate(self._tables, other._tables, along), modulus=modulus)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write U, V and W to a `.json` file that `load_scheme` reads. The file appears whole or not at all."""
        write_json(self._tables, self.modulus, path)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Scheme):
            return NotImplemented
        return self is other or (self._hash == other._hash and self._identity() == other._identity())

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        shape = "<{},{},{};{}>".format(*self.dims, self.rank)
        name = f", name={self._name!r}" if self._name else ""
        modulus = f", modulus={self.modulus}" if self.modulus else ""
        return f"Scheme({shape}{name}{modulus})"

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Scheme cannot be changed")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a Scheme cannot be changed")

    def _identity(self) -> tuple[object, ...]:
        # Factors determine a composition's tables, and are far smaller.
        return self._label, self._modulus, self._parts or self._tables

    def _fill(
        self,
        tables: Tables,
        name: str | None,
        label: str | None = None,
        parts: tuple[Scheme, ...] = (),
        modulus: int | None = None,
    ) -> None:
        tables = reduce_tables(tables, modulus)
        label = label or "{}x{}x{}r{}".format(*tables.dims, len(tables.u))
        # No string is hashed, so the stored hash stays right in a process that unpickles the scheme.
        vars(self).update(_tables=tables, _name=name, _label=label, _parts=parts, _hash=hash(parts or tables))
        if modulus:
            vars(self).update(_modulus=modulus, _hash=hash((self._hash, modulus)))


_IDENTITY = make_tables([[1]], [[1]], [[1]])


def _proved(
    tables: Tables,
    name: str | None = None,
    label: str | None = None,
    parts: tuple[Scheme, ...] = (),
    modulus: int | None = None,
) -> Scheme:
    """A Scheme around tables that are already known to be valid, modulo `modulus` if there is one."""
    scheme = object.__new__(Scheme)
    scheme._fill(tables, name, label, parts, modulus)
    return scheme


def named(scheme: Scheme, name: str, label: str | None = None) -> Scheme:
    """The same scheme under a built-in's name and label."""
    return _proved(scheme._tables, name, label, scheme._parts, scheme.modulus)


def modular(tables: Tables, modulus: int, name: str) -> Scheme:
    """A scheme that was saved with a modulus. It keeps it even if its residues happen to hold over the rationals."""
    prove_modulo(tables, modulus)
    return _proved(tables, name, modulus=modulus)


def _require_scheme(value: object) -> None:
    if not isinstance(value, Scheme):
        raise SchemeError(f"expected a Scheme, not a {type(value).__name__}; load_scheme takes names and paths")
