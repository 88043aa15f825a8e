"""Finds the products whose b is a's transpose, in the same memory."""

from functools import lru_cache

from subcuber.runtime.arrays import Description, Library


@lru_cache(maxsize=1024)
def is_gram(library: Library, a: Description, b: Description) -> bool:
    """For arrays that start at one address. Integer products are symmetric in any case."""
    dtype = library.dtypes.get(a.dtype)
    if dtype is None or dtype.is_integer or len(a.shape) < 2 or (a.dtype, a.device) != (b.dtype, b.device):
        return False
    shape, strides, *_ = a.transposed
    if shape != tuple(b.shape):
        return False
    return all(own == other for size, own, other in zip(shape, strides, b.strides, strict=True) if size > 1)
