"""Runs a kernel on halves, and tells how much of C its guard left to a classical product."""

from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from api import guarded
from api.support import generated_kernels, poisoned_workspaces

import subcuber
from subcuber.encodings.halves import HALVES
from subcuber.encodings.halves.model import HalvesMachine
from subcuber.plan.guard import marked_share
from subcuber.spec.dtypes import C64, F32

WIDE, TRANSPOSED, PORTABLE = (
    f"{gpu}_f32_halves_plain_{tile}"
    for gpu, tile in (("hopper", "128x256"), ("hopper", "presplit_a_128x128"), ("ampere", "128x128"))
)
COMPLEX = [f"{gpu}_c64_halves_plain_{tile}" for gpu, tile in (("hopper", "128x128"), ("ampere", "presplit_a_64x128"))]
each_real_engine = pytest.mark.parametrize("kernel", [WIDE, TRANSPOSED, PORTABLE])
each_engine = pytest.mark.parametrize("kernel", [WIDE, TRANSPOSED, PORTABLE, *COMPLEX])


class Outcome(NamedTuple):
    result: np.ndarray
    share: float
    launcher: object


def normal(kernel, *shape, seed=0):
    return guarded.normal(C64 if "c64" in kernel else F32, *shape, seed=seed)


def run(backend, a, b, out=None, **options):
    """NumPy arrays are put on the backend. The workspace starts as NaNs."""
    a, b, out = (backend.put(x) if type(x) is np.ndarray and backend.on_gpu else x for x in (a, b, out))
    seen = []

    def recorded(self, x, y, multiply=HalvesMachine.multiply):
        product = multiply(self, x, y)
        has_nan = np.isnan(x).any(axis=-1)[..., :, None] | np.isnan(y).any(axis=-2)[..., None, :]
        seen.append((np.isnan(product) & ~has_nan)[..., : self.shape[0], : self.shape[1]].mean())
        return product

    watching = poisoned_workspaces() if backend.on_gpu else mock.patch.object(HalvesMachine, "multiply", recorded)
    with generated_kernels() as launchers, watching as workspaces:
        result = subcuber.matmul(a, b, out, **options)
    (launcher,) = launchers
    assert launcher.plan.kernel.encoding is HALVES
    if not backend.on_gpu:
        return Outcome(result, np.mean(seen), launcher)
    counts = workspaces[-1][:24].cpu().numpy().view(np.uint64).tolist()
    return Outcome(result.cpu().numpy(), marked_share(*counts), launcher)


def exact(a, b):
    wide = np.complex128 if np.iscomplexobj(a) else np.float64
    return a.astype(wide) @ b.astype(wide)


def worst_error(result, a, b):
    """Over each part of each element, in u times the sum of its own terms' magnitudes, beyond what underflow adds."""
    (a_real, a_imag), (b_real, b_imag) = ((abs(x.real).astype(float), abs(x.imag).astype(float)) for x in (a, b))
    sizes = np.stack([a_real @ b_real + a_imag @ b_imag, a_real @ b_imag + a_imag @ b_real]) * 2.0**-24
    errors = result - exact(a, b)
    excess = np.maximum(np.stack([abs(errors.real), abs(errors.imag)]) - a.shape[-1] * 2.0**-149, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(excess == 0, 0, excess / sizes).max()
