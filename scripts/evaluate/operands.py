"""Operands as programs have them, and hostile ones. Each pair is made from two normal matrices."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

Pair = tuple[Tensor, Tensor]


def normal(dtype: torch.dtype, place: str, *shape: int) -> Tensor:
    """Integers are small enough that no sum wraps around."""
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype, device=place)
    return torch.randint(-512, 512, shape, dtype=dtype, device=place)


def _identity(like: Tensor) -> Tensor:
    return torch.eye(len(like), dtype=like.dtype, device=like.device)


def _near_identity(noise: float, a: Tensor, b: Tensor) -> Pair:
    return _identity(a) + noise * a, _identity(a) + noise * b


def _distances(a: Tensor, b: Tensor) -> Pair:
    """The product is |p|^2 + |q|^2 - 2 p.q, for points p in A's rows and q in B's columns."""
    left, right = -2 * a, b.clone()
    left[:, -2], right[-1] = a[:, :-2].square().sum(1), b[:-2].square().sum(0)
    left[:, -1] = right[-2] = 1
    return left, right


def _loss_gradient(logits: Tensor) -> Tensor:
    gradient, rows = logits.softmax(1), torch.arange(len(logits), device=logits.device)
    gradient[rows, torch.randint_like(rows, logits.shape[1])] -= 1
    return gradient


def _few_channels(like: Tensor) -> Tensor:
    """One in 128 is a thousand times as large as the others."""
    weights = torch.full_like(like[0], 1e-3)
    weights[::128] = 1
    return weights


def _newton(steps: int, a: Tensor, b: Tensor) -> Pair:
    """A step of the coupled iteration for a covariance's inverse fourth root."""
    covariance, identity = a @ a.T + b @ b.T, _identity(a)
    remainder = 2.5 * covariance / covariance.norm()
    for _ in range(steps):
        remainder = ((5 * identity - remainder) / 4).matrix_power(4) @ remainder
    return (5 * identity - remainder) / 4, remainder


def _spin_chain(power: int, a: Tensor, _: Tensor) -> Pair:
    """A transverse-field Ising chain's Hamiltonian. The side must be a power of two."""
    states, spins = torch.arange(len(a), device=a.device), len(a).bit_length() - 1
    walls = sum(((states ^ states >> 1) >> spin & 1 for spin in range(spins - 1)), 0 * states)
    energy = torch.diag(2 * walls - (spins - 1)).to(a.dtype)
    for spin in range(spins):
        energy[states, states ^ 1 << spin] = -1
    return (result := (energy / 8).matrix_power(power)), result.clone()


def _kernel_matrix(like: Tensor, points: int, dimensions: int, length: float) -> Tensor:
    places = torch.rand(points, dimensions, dtype=like.dtype, device=like.device)
    return torch.cdist(places, places).div_(length).square_().div_(-2).exp_()


def _cholesky_factor(like: Tensor, points: int) -> Tensor:
    covariance = _kernel_matrix(like, points, 8, 0.7)
    covariance.diagonal().add_(0.1)
    return torch.linalg.cholesky(covariance)


def _cholesky_update(a: Tensor, _: Tensor) -> Pair:
    return (panel := _cholesky_factor(a, 2 * len(a))[len(a) :, : len(a)]), panel.T


def _inverse_from_factor(a: Tensor, _: Tensor) -> Pair:
    inverse = torch.linalg.solve_triangular(_cholesky_factor(a, len(a)), _identity(a), upper=False)
    return inverse.T, inverse


def _short_kernel(a: Tensor) -> Tensor:
    return _kernel_matrix(a, len(a), 2, 0.02)


def _chessboards(a: Tensor, b: Tensor) -> Pair:
    """Half of C's elements have only terms that are 2^-40 of their lines' sizes, and no scales along k help."""
    for each in (a, b):
        each[::2, ::2] *= 2.0**-40
        each[1::2, 1::2] *= 2.0**-40
    return a, b


def _one_hostile_row(a: Tensor, b: Tensor) -> Pair:
    a[3, :12] *= 2.0**40
    return a, b


def _uneven_rows(a: Tensor, b: Tensor) -> Pair:
    return a * 1000 ** torch.rand_like(a[:, :1]), b / len(b) ** 0.5


STRUCTURED: dict[str, Callable[[Tensor, Tensor], Pair]] = {
    "normal": lambda a, b: (a, b),
    "identity by normal": lambda a, b: (_identity(a), b),
    **{f"I + {noise:g} normal, by another": partial(_near_identity, noise) for noise in (1e-3, 1e-9)},
    "tridiagonal by normal": lambda a, b: (a.tril(1).triu(-1), b),
    "triangular by triangular": lambda a, b: (a.tril(), b.tril()),
    "squared distances": _distances,
    "cross-entropy gradient": lambda a, b: (_loss_gradient(a), b),
    "that gradient's transpose": lambda a, b: (_loss_gradient(a).T, b),
    "weight gradient, few tokens count": lambda a, b: (a * _few_channels(a), b),
    "outlier channels": lambda a, b: (a / _few_channels(a), b * _few_channels(a)[:, None]),
    "weights decaying to 1e-8 along k": lambda a, b: (a * torch.logspace(0, -8, len(a)).to(a), b),
    **{f"Newton's inverse root, step {steps}": partial(_newton, steps) for steps in (0, 4, 8)},
    "a spin chain's Hamiltonian squared": partial(_spin_chain, 1),
    "its cube squared": partial(_spin_chain, 3),
    "Cholesky update of a Gaussian kernel": _cholesky_update,
    "the inverse from that factor": _inverse_from_factor,
    "short Gaussian kernel by normal": lambda a, b: (_short_kernel(a), b),
    "short Gaussian kernel squared": lambda a, _: (kernel := _short_kernel(a), kernel.clone()),
}
OPERANDS = STRUCTURED | {"chessboard": _chessboards, "one hostile row": _one_hostile_row, "uneven rows": _uneven_rows}
