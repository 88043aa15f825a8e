"""The error of a product, on sampled rows and columns, against a classical product in `longdouble`."""

import math

import numpy as np
import torch
from torch import Tensor

MOST_LINES, MOST_TERMS = 48, 2**24


class Reference:
    """It takes a batch's first entry. Rows and columns have the same numbers, so some of the diagonal is there."""

    def __init__(self, a: Tensor, b: Tensor) -> None:
        a, b = (each[0] if each.ndim > 2 else each for each in (a, b))
        count = min(MOST_LINES, math.isqrt(MOST_TERMS // len(b)))
        self._lines = torch.randperm(min(len(a), b.shape[1]))[:count].to(a.device)
        left, right = _widened(a[self._lines]), _widened(b[:, self._lines])
        self._exact = left @ right
        limits = torch.finfo(a.dtype if a.is_floating_point() or a.is_complex() else torch.float64)
        self._bounds = len(b) * limits.eps * (abs(left) @ abs(right) / 2 + limits.tiny)

    def errors(self, c: Tensor) -> tuple[float, float]:
        """The RMS of the rows' relative errors, in which small rows count too, and the worst share of a bound."""
        errors = abs(_widened((c[0] if c.ndim > 2 else c)[self._lines][:, self._lines]) - self._exact)
        of_rows = (errors**2).sum(axis=1) / ((abs(self._exact) ** 2).sum(axis=1) + np.finfo(np.longdouble).tiny)
        return float(np.sqrt(of_rows.mean())), float((errors / self._bounds).max())


def _widened(values: Tensor) -> np.ndarray:
    if values.is_complex():
        return values.numpy(force=True).astype(np.clongdouble)
    return values.double().numpy(force=True).astype(np.longdouble)
