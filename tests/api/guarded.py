"""Runs a guarded kernel, and tells which lines its guard left to a classical product."""

from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from api.support import generated_kernels, on_backends, poisoned_workspaces

import subcuber
from subcuber.plan.check import interpreter
from subcuber.plan.geometry import Geometry
from subcuber.plan.guard import MARK_ROWS, MARKS
from subcuber.spec.dtypes import BF16, F32, F64, dtype_named

everywhere = on_backends("numpy", "torch_cuda")
both_dtypes = pytest.mark.parametrize("dtype", [F32, F64], ids=str)


class Outcome(NamedTuple):
    result: np.ndarray
    rows: list[int]  # marked in any entry of the batch, or of the last panel
    cols: list[int]
    falls_back: bool
    launcher: object

    @property
    def is_fast(self):
        return not (self.rows or self.cols or self.falls_back)


def residue_kernel(dtype, kind="sw_kernel_presum_128x256", gpu="hopper"):
    return f"{gpu}_{dtype}_residue_{kind}"


def normal(dtype, *shape, seed=0):
    parts = np.random.default_rng([seed, *shape]).standard_normal((*shape[:-1], shape[-1] * dtype.parts))
    return parts.astype(dtype.real.numpy).view(dtype.numpy)


def spiked(lines, count):
    """Each line's spikes lie at places of its own."""
    places = np.argsort(np.random.default_rng(count).random(lines.shape), axis=-1) < count
    return np.where(places, 1e9 * (lines + np.sign(lines.real)), lines)


def run(backend, a, b, out=None, **options):
    """NumPy arrays are put on the backend. The workspace starts as NaNs."""
    a, b, out = (backend.put(x) if type(x) is np.ndarray and backend.on_gpu else x for x in (a, b, out))
    if type(b).__name__ != "Packed" and not options.keys() & {"kernel", "level"}:
        options["kernel"] = residue_kernel(dtype_named(str(a.dtype).removeprefix("torch.")))
    seen = []

    def recorded(*arguments, mark_lines=interpreter.mark_lines):
        seen.append(mark_lines(*arguments))
        return seen[-1]

    watching = poisoned_workspaces() if backend.on_gpu else mock.patch.object(interpreter, "mark_lines", recorded)
    with generated_kernels(with_leaves=True) as launchers, watching as workspaces:
        result = subcuber.matmul(a, b, out, **options)
    (launcher,) = launchers
    rows, cols, falls_back = _read_marks(workspaces[-1], launcher) if backend.on_gpu else seen[-1]
    rows, cols = (np.flatnonzero(each.reshape(-1, each.shape[-1]).any(axis=0)).tolist() for each in (rows, cols))
    return Outcome(_on_host(result) if backend.on_gpu else result, rows, cols, falls_back, launcher)


def _on_host(tensor):
    """NumPy cannot take PyTorch's bf16."""
    is_bf16 = str(tensor.dtype) == "torch.bfloat16"
    return tensor.float().cpu().numpy().astype(BF16.numpy) if is_bf16 else tensor.cpu().numpy()


def _read_marks(workspace, launcher):
    marked, limit = workspace[:16].cpu().numpy().view(np.uint64)
    panel = launcher.panel
    if marked > limit or not marked:  # the fallback may have overwritten the flags
        return np.zeros(panel.m, bool), np.zeros(panel.n, bool), bool(marked > limit)
    offset, size = Geometry(launcher.plan, panel, launcher.device.multiprocessors).regions[MARKS]
    flags = workspace[offset : offset + size].cpu().numpy().view(np.int32).reshape(-1, MARK_ROWS, panel.m + panel.n)
    return flags[:, 0, : panel.m], flags[:, 0, panel.m :], False


def errors_in_roundoffs(result, a, b):
    """Of each element, in units of u times the sum of the magnitudes of its terms, beyond what underflow adds."""
    limits = np.finfo(result.dtype)
    a, b = (x.astype(result.dtype).astype(np.promote_types(result.dtype, np.longdouble)) for x in (a, b))
    excess = np.maximum(np.abs(result - a @ b) - a.shape[-1] * np.longdouble(limits.smallest_subnormal), 0)
    sizes = np.abs(a) @ np.abs(b) * (limits.eps / 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(excess == 0, 0, excess / sizes)


def assert_keeps_the_element_bound(result, a, b):
    assert errors_in_roundoffs(result, a, b).max() <= a.shape[-1]
