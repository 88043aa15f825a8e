"""The arrays of a call as batches of strided matrices, and their product's shape by the rules of `numpy.matmul`."""

import math
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from subcuber.errors import OperandError
from subcuber.runtime.arrays import ArrayInfo, Library
from subcuber.runtime.arrays.base import Shape, row_major_strides
from subcuber.spec import DType, Strides
from subcuber.spec.dtypes import NUMPY_NAMES
from subcuber.spec.problem import MAX_EXTENT


class Span(NamedTuple):
    """The bytes that an array can touch, from its first element's address."""

    start: int
    stop: int


class Operand:
    def __init__(self, name: str, library: Library, description: ArrayInfo) -> None:
        shape, strides, dtype, device, self._misalignment, self.is_conjugated = description
        if (known := library.dtypes.get(dtype)) is None:
            raise OperandError(f"{name} has dtype {dtype}: use one of {NUMPY_NAMES}")
        self.name, self.shape, self.ordinal = name, tuple(shape), library.ordinal(device)
        self.dtype: DType = known
        # Libraries leave anything in the stride of an axis with one entry, and in all those of an empty array.
        unit = 0 if 0 in shape else 1 if library.strides_are_bytes else known.size
        self._byte_strides = [stride * unit if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)]

    @property
    def place(self) -> str:
        return "the host" if self.ordinal is None else f"cuda:{self.ordinal}"

    @property
    def span(self) -> Span:
        start, stop = 0, self.dtype.size
        for size, stride in zip(self.shape, self._byte_strides, strict=True):
            if stride < 0:
                start += (size - 1) * stride
            else:
                stop += (size - 1) * stride
        return Span(start, stop)

    @property
    def is_dense(self) -> bool:
        """Whether it holds its values as they are, in row-major order."""
        steps = zip(self.shape, self._byte_strides, row_major_strides(self.shape), strict=True)
        return not self.is_conjugated and all(own == usual * self.dtype.size for size, own, usual in steps if size > 1)

    def overlaps_itself(self) -> bool:
        """It is False for every slice and transpose of a dense array."""
        covered = self.dtype.size
        for stride, size in sorted(zip(map(abs, self._byte_strides), self.shape, strict=True)):
            if size > 1 and stride < covered:
                return True
            covered += stride * (size - 1)
        return False

    def strides(self, batch: Shape, has_rows: bool, has_cols: bool) -> Strides | None:
        """Returns None where one batch stride and whole elements cannot describe it. A vector lacks rows or columns."""
        unit = self.dtype.size
        if math.gcd(unit, self._misalignment, *self._byte_strides) != unit:
            return None
        sizes, steps = list(self.shape), [stride // unit for stride in self._byte_strides]
        cols, col = (sizes.pop(), steps.pop()) if has_cols else (1, 0)
        rows, row = (sizes.pop(), steps.pop()) if has_rows else (1, 0)
        batch_stride = _single_stride(batch, steps) if batch else 0
        if batch_stride is None:
            return None
        # An axis with one entry gets the stride that it would have in a dense matrix.
        col = col if cols > 1 else 1
        row = row if rows > 1 else cols if col == 1 else 1
        return Strides(row, col, batch_stride, self._misalignment == 0)


def _single_stride(batch: Shape, steps: list[int]) -> int | None:
    """The stride that walks the whole batch, if there is one. `steps` are those of its last axes."""
    steps = [0] * (len(batch) - len(steps)) + steps
    moving = [(size, step) for size, step in zip(batch, steps, strict=True) if size > 1]
    for (_, outer), (size, inner) in pairwise(moving):
        if outer != size * inner:
            return None
    return moving[-1][1] if moving else 0


def check_alike(first: Operand, other: Operand) -> None:
    if other.dtype is not first.dtype:
        raise OperandError(
            f"{first.name} is {first.dtype.numpy_name} and {other.name} is {other.dtype.numpy_name}: "
            "their dtypes must match"
        )
    if other.ordinal != first.ordinal:
        raise OperandError(f"{first.name} is on {first.place} and {other.name} is on {other.place}: use one device")


class ProductShape(NamedTuple):
    batch: Shape
    m: int
    n: int
    k: int
    result: Shape  # without the axis that a vector operand lacks

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        if max(sizes := (self.m, self.n, self.k, math.prod(self.batch))) > MAX_EXTENT:
            raise OperandError(f"m, n, k and the batch are {sizes}, and none may exceed {MAX_EXTENT}")
        return sizes


def product_shape(a: Shape, b: Shape) -> ProductShape:
    """It also takes PyTorch's symbolic sizes."""
    if len(a) == 2 and len(b) == 2 and a[1] == b[0]:  # the usual case, at a fifth of the cost
        return ProductShape((), a[0], b[1], a[1], (a[0], b[1]))

    def mismatch(reason: str) -> OperandError:
        return OperandError(f"cannot multiply shapes {tuple(a)} and {tuple(b)}: {reason}")

    def broadcast(left: Any, right: Any) -> Any:
        if type(right) is int and right == 1:  # so that nothing is asked of a size that depends on data
            return left
        if type(left) is int and left == 1:
            return right
        if left != 1 and right != 1 and left != right:
            raise mismatch(f"batch sizes {left} and {right} do not broadcast")
        return right if left == 1 else left

    if not a or not b:
        raise mismatch("each needs at least one dimension")
    rows, cols = tuple(a[-2:-1]), tuple(b[1:][-1:])
    k, b_k = a[-1], b[-2:][0]
    if k != b_k:
        raise mismatch(f"the inner sizes are {k} and {b_k}")
    batch = tuple(broadcast(*sizes) for sizes in zip_longest(a[:-2][::-1], b[:-2][::-1], fillvalue=1))[::-1]
    return ProductShape(batch, rows[0] if rows else 1, cols[0] if cols else 1, k, (*batch, *rows, *cols))
