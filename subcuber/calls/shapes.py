"""The shapes of a product, by the rules of `numpy.matmul`."""

from itertools import zip_longest
from typing import Any, NamedTuple

from subcuber.errors import OperandError
from subcuber.runtime.arrays.base import Shape


class ProductShape(NamedTuple):
    batch: Shape
    m: int
    n: int
    k: int
    result: Shape  # without the axis that a vector operand lacks


def product_shape(a: Shape, b: Shape) -> ProductShape:
    """Also takes PyTorch's symbolic sizes."""
    if len(a) == 2 and len(b) == 2 and a[1] == b[0]:  # the usual case, at a fifth of the cost
        return ProductShape((), a[0], b[1], a[1], (a[0], b[1]))

    def mismatch(reason: str) -> OperandError:
        return OperandError(f"cannot multiply shapes {tuple(a)} and {tuple(b)}: {reason}")

    def broadcast(left: Any, right: Any) -> int:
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
