"""Ordinary and hostile operands, and how much of their product the guard leaves to a classical kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scripts.evaluate.tensors import builds_for
from subcuber.kernels.planner import draft_plan
from subcuber.plan.guard import MOST_OUTLIERS, marked_share
from subcuber.runtime.driver.device import Device
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.params import Pointers
from subcuber.spec import Problem

SAMPLED_LINES = 48


def _wide_range(values: Tensor) -> float:
    """A ratio between elements that is hostile, and that their type can hold."""
    return 2.0**8 if values.element_size() == 2 else 2.0**40


def _spiked(a: Tensor, share: float) -> Tensor:
    """In that share of the rows, a few elements dwarf the others. They are too many to be set aside as outliers."""
    a, rows = a.clone(), torch.randperm(len(a), device=a.device)[: round(share * len(a))]
    places = (rows[:, None] + torch.arange(MOST_OUTLIERS + 2, device=a.device)) % a.shape[1]
    a[rows[:, None], places] *= _wide_range(a)
    return a


def _uneven(lines: Tensor, share: float) -> Tensor:
    """Makes that share of the rows up to 16 times as small."""
    draws = torch.rand(2, len(lines), 1, device=lines.device)
    return (lines * torch.where(draws[0] < share, 16 ** -draws[1], 1)).to(lines.dtype)


def _opposed(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """A's elements are small exactly where their partners in B are large."""
    scales = (_wide_range(a) ** (torch.rand(len(b), device=a.device) - 0.5)).to(a.dtype)
    return a * scales, b / scales[:, None]


def _with_nan(a: Tensor) -> Tensor:
    a = a.clone()
    a[1, 1] = torch.nan
    return a


# Each is made from two normal matrices, which it leaves as they are.
DATA: dict[str, Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]] = {
    "normal": lambda a, b: (a, b),
    "uniform": lambda a, b: (torch.rand_like(a), torch.rand_like(b)),
    "ReLU by normal": lambda a, b: (a.relu(), b),
    "ReLU by ReLU": lambda a, b: (a.relu(), b.relu()),
    "90% zeros by normal": lambda a, b: (a * (torch.rand_like(a) < 0.1), b),
    "triangular by normal": lambda a, b: (a.tril(), b),
    "1% of rows uneven": lambda a, b: (_uneven(a, 0.01), b),
    "all lines uneven": lambda a, b: (_uneven(a, 1), _uneven(b.T, 1).T.contiguous()),
    "1% of rows spiked": lambda a, b: (_spiked(a, 0.01), b),
    "all rows spiked": lambda a, b: (_spiked(a, 1), b),
    "small against large": _opposed,
    "a NaN": lambda a, b: (_with_nan(a), b),
}


def repaired_share(problem: Problem, device: Device, a: Tensor, b: Tensor, **options: Any) -> float | None:
    """The share of C that is computed classically in a call with these options. None if that call has no guard."""
    for kernel, _ in builds_for(problem, device, **options):
        if draft_plan(kernel, problem.layouts).is_guarded:
            launcher, c = Launcher(kernel, problem, device), a.new_empty(problem.m, problem.n)
            workspace = a.new_zeros(launcher.workspace_bytes, dtype=torch.uint8)
            launcher(Pointers(*(each.data_ptr() for each in (a, b, c, workspace))))
            return marked_share(*workspace[:24].view(torch.int64).tolist())
    return None


def sampled_errors(a: Tensor, b: Tensor, result: Tensor, stock: Tensor, roundoff: float) -> dict[str, float]:
    """Measures the errors on sampled lines, against a classical product in `longdouble`."""
    finite = a.isfinite().all(dim=1).nonzero()[:, 0]
    lines = finite[torch.randperm(len(finite), device=a.device)[:SAMPLED_LINES]]
    left, right, own, theirs = (
        each.double().cpu().numpy().astype(np.longdouble)
        for each in (a[lines], b[:, lines], result[lines][:, lines], stock[lines][:, lines])
    )
    underflow = torch.finfo(a.dtype).tiny * torch.finfo(a.dtype).eps
    exact, norm, tiny = left @ right, np.linalg.norm, np.finfo(np.longdouble).tiny
    bounds = len(b) * (roundoff * (abs(left) @ abs(right)) + underflow) + tiny
    return {
        "rel_error": float(norm(own - exact) / norm(exact)),
        "cublas_error": float(norm(theirs - exact) / norm(exact)),
        "worst_row_error": float((norm(own - exact, axis=1) / (norm(exact, axis=1) + tiny)).max()),
        "share_of_element_bound": float((abs(own - exact) / bounds).max()),
    }
