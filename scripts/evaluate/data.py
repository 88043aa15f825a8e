"""Ordinary and hostile operands, and how much of their product the guard leaves to a classical kernel."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from scripts.evaluate.tensors import builds_for
from subcuber.kernels.planner import draft_plan
from subcuber.plan.guard import marked_share
from subcuber.runtime.driver.device import Device
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.params import Pointers
from subcuber.spec import Problem


def _wide_range(values: Tensor) -> float:
    """A ratio between elements that is hostile, and that their type can hold."""
    return 2.0**8 if values.element_size() == 2 else 2.0**40


def _spiked(a: Tensor, share: float) -> Tensor:
    """In that share of the rows, one element dwarfs the others."""
    a, rows = a.clone(), torch.randperm(len(a), device=a.device)[: round(share * len(a))]
    a[rows, rows % a.shape[1]] *= _wide_range(a)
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
            return marked_share(kernel, *workspace[:16].view(torch.int64).tolist())
    return None
