"""Ordinary programs, which know nothing of SubCuber. Data and weights are random.

Each takes `side`, which shrinks a size at the tiny scale. It returns its step, whose result every run must agree on.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, linalg, nn, randn
from torch.nn import functional

Side = Callable[[int], int]
HEADS = 16


class Program(NamedTuple):
    step: Callable[[], Tensor]
    model: nn.Module | None = None  # for `convert`
    timed_steps: int = 3


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.mix(functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def _language_model(words: int, width: int) -> nn.Sequential:
    blocks = (_Block(width) for _ in range(6))
    return nn.Sequential(nn.Embedding(words, width), *blocks, nn.LayerNorm(width), nn.Linear(width, words))


def _training(side: Side) -> Program:
    model, tokens = _language_model(side(32000), side(1024)), torch.randint(side(32000), (8, side(512) + 1))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0, fused=True)  # the weights stay, so the steps agree

    def step() -> Tensor:
        optimizer.zero_grad()
        functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()).backward()
        optimizer.step()
        return torch.cat([each.grad.flatten() for each in model[1].parameters() if each.grad is not None])

    return Program(step, model)


def _inference(side: Side) -> Program:
    """Each batch has a length that none before it had. Earlier tokens do not see later ones, so the steps agree."""
    model, lengths = _language_model(side(32000), side(1024))[:-1], itertools.count(side(192))
    tokens = torch.randint(side(32000), (16, 1024))
    step = torch.no_grad()(lambda: torch.cat([model(tokens[:, : next(lengths)])[:, 3] for _ in range(4)]))
    return Program(step, model, timed_steps=7)


def _small_model(side: Side) -> Program:
    model, x = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256)), randn(side(1024), 1, 256)
    return Program(torch.no_grad()(lambda: torch.cat([model(each) for each in x])), model, timed_steps=7)


def _search(side: Side) -> Program:
    queries, documents = (functional.normalize(randn(side(count), 1024)) for count in (2048, 400_000))
    return Program(lambda: (queries @ documents.T).topk(10).values)


def _k_means(side: Side) -> Program:
    points = randn(side(500_000), 256)
    return Program(lambda: torch.cdist(points, points[: side(2048)] + 0.5).min(1).values)


def _principal_components(side: Side) -> Program:
    samples, start = randn(side(65536), side(8192)) * torch.logspace(0, -3, side(8192)), randn(side(8192), side(256))

    def step() -> Tensor:
        basis = start
        for _ in range(4):
            basis = linalg.qr(samples.T @ (samples @ basis)).Q
        return (samples @ basis).norm(dim=0)

    return Program(step)


def _ridge_regression(side: Side) -> Program:
    x, y, penalty = randn(side(400_000), side(2048)), randn(side(400_000), 64), 100 * torch.eye(side(2048))
    return Program(lambda: torch.cholesky_solve(x.T @ y, linalg.cholesky(x.T @ x + penalty)))


def _positive_definite(side: int, dtype: torch.dtype) -> Tensor:
    noise = randn(side, side, dtype=dtype) / side**0.5
    return noise + noise.T + 4 * torch.eye(side)


def _factoring(function: Callable[[Tensor], Tensor], size: int, dtype: torch.dtype) -> Callable[[Side], Program]:
    def program(side: Side) -> Program:
        matrix = _positive_definite(side(size), dtype)
        return Program(lambda: function(matrix))

    return program


def _polar_factor(side: Side) -> Program:
    start = randn(side(8192), side(6144), dtype=torch.float64) / (2 * side(8192) ** 0.5)

    def step() -> Tensor:
        x = start
        for _ in range(6):  # of Newton and Schulz's iteration
            x = 1.5 * x - 0.5 * x @ (x.T @ x)
        return x

    return Program(step)


def _gaussian_process(side: Side) -> Program:
    known, asked = (torch.rand(side(count), 6, dtype=torch.float64) for count in (12288, 8192))

    def step() -> Tensor:
        covariance, across = (torch.cdist(known, points).square_().neg_().exp_() for points in (known, asked))
        covariance.diagonal().add_(0.5)
        return linalg.solve_triangular(linalg.cholesky(covariance), across, upper=False).square().sum(0)

    return Program(step)


def _lattice_propagator(side: Side) -> Program:
    """A particle hops on a disordered ring. The products are of narrow bands, on which the guard falls back."""
    hops = torch.eye(side(4096), dtype=torch.complex128).roll(1, 0)
    energy = hops + hops.T + torch.diag(randn(side(4096)))
    return Program(lambda: linalg.matrix_exp(-1j * energy))


def _tensor_contraction(side: Side) -> Program:
    left, right = (randn(side(1024), 4, side(4096), dtype=torch.complex128) for _ in range(2))
    return Program(lambda: torch.einsum("asb,ctb->asct", left, right.conj()))


def _covariance_in_cupy(side: Side) -> Program:
    import cupy

    samples = cupy.from_dlpack(randn(side(8192), side(16384), dtype=torch.float64))
    return Program(lambda: torch.from_dlpack(cupy.cov(samples)))


PROGRAMS: dict[str, Callable[[Side], Program]] = {
    "f32 language model, training": _training,
    "f32 language model, inference on new lengths": _inference,
    "f32 small model at batch 1": _small_model,
    "f32 similarity search": _search,
    "f32 k-means": _k_means,
    "f32 principal components": _principal_components,
    "f32 ridge regression": _ridge_regression,
    "f32 Cholesky factorization": _factoring(linalg.cholesky, 16384, torch.float32),
    "f32 matrix inverse": _factoring(linalg.inv, 12288, torch.float32),
    "f64 polar decomposition": _polar_factor,
    "f64 Gaussian process": _gaussian_process,
    "f64 Cholesky factorization": _factoring(linalg.cholesky, 16384, torch.float64),
    "f64 eigenvalues": _factoring(linalg.eigvalsh, 4096, torch.float64),
    "f64 covariance in CuPy": _covariance_in_cupy,
    "c128 tensor contraction": _tensor_contraction,
    "c128 exponential of a sparse matrix": _lattice_propagator,
}
