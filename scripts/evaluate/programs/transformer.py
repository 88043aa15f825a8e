"""A decoder layer: grouped-query attention and a gated MLP, each after an RMS norm."""

import torch
from torch import nn
from torch.nn import functional

from scripts.evaluate.tensors import builds_for, with_schemes
from subcuber.runtime.compiling.build import Build
from subcuber.runtime.driver.device import Device
from subcuber.spec import DType, Problem

HEAD = 128
QUERIES_FOR_EACH_KEY = 8


class Layer(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self._widths = [width, *[width // QUERIES_FOR_EACH_KEY] * 2]
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width), nn.RMSNorm(width)
        self.qkv = nn.Linear(width, sum(self._widths), bias=False)
        self.projection = nn.Linear(width, width, bias=False)
        self.gate, self.up = nn.Linear(width, hidden, bias=False), nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.qkv(self.attention_norm(x)).split(self._widths, dim=-1)
        q, k, v = (part.unflatten(-1, (-1, HEAD)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.projection(attended.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


def linear_builds(
    dtype: DType, tokens: int, width: int, hidden: int, device: Device, tf32: bool = False
) -> list[Build]:
    """What an MLP's two layers compile: for their results, and the gradients of their inputs and weights."""
    problems = [
        Problem.dense(dtype, m, n, k, transposes=form)
        for fed, made in ((width, hidden), (hidden, width))
        for m, n, k, form in ((tokens, made, fed, "nt"), (tokens, fed, made, "nn"), (made, fed, tokens, "tn"))
    ]
    options = with_schemes(dtype, tf32)
    return [build for problem in problems for build in builds_for(problem, device, tf32=tf32, **options)]
