"""Prints the table of measured errors in docs/accuracy.md. Needs PyTorch and a GPU."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import click
import numpy as np
import torch

import subcuber

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}
LEVELS = (1, 2, 3)
COLUMNS: dict[str, dict[str, Any]] = {
    "cuBLAS": {"max_level": 0},
    "level 0": {"level": 0},
    **{f"level {level}": {"level": level} for level in LEVELS},
    **{f"level {level}, scaled": {"level": level, "scaling": True} for level in LEVELS},
}
SAMPLED_LINES = 128


def data_sets(name: str, size: int, device: str) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    a, b = torch.randn(2, size, size, dtype=torch.float64, device=device)
    yield "normal", a, b
    yield "all positive", *torch.rand(2, size, size, dtype=torch.float64, device=device)
    row_sizes = 1000 ** torch.rand(size, 1, dtype=torch.float64, device=device)
    yield "badly scaled", a * row_sizes, b / size**0.5
    if name == "f16":
        yield "near subnormal", a * 2**-14, b * 2**4


def extended(values: torch.Tensor) -> np.ndarray:
    return values.double().cpu().numpy().astype(np.longdouble)


def errors(a: torch.Tensor, b: torch.Tensor) -> Iterator[float]:
    """For each column of the table, the RMS over sampled rows of the row's relative error."""
    rows, cols = (torch.randperm(len(a), device=a.device)[:SAMPLED_LINES] for _ in range(2))
    reference = extended(a[rows]) @ extended(b[:, cols])
    for options in COLUMNS.values():
        error = extended(subcuber.matmul(a, b, **options)[rows][:, cols]) - reference
        yield float(np.sqrt(np.mean((error**2).sum(axis=1) / (reference**2).sum(axis=1))))


def compile_in_parallel(size: int, device: str) -> None:
    def run(dtype: torch.dtype, options: dict[str, Any]) -> None:
        zeros = torch.zeros(size, size, dtype=dtype, device=device)
        subcuber.matmul(zeros, zeros, **options)

    with ThreadPoolExecutor() as threads:
        for call in [threads.submit(run, *case) for case in product(DTYPES.values(), COLUMNS.values())]:
            call.result()


@click.command(help=__doc__)
@click.option("--size", type=click.IntRange(1), default=4096, show_default=True, help="m, n and k.")
def main(size: int) -> None:
    if not torch.cuda.is_available():
        raise click.ClickException("PyTorch finds no CUDA GPU")
    torch.manual_seed(0)
    compile_in_parallel(size, "cuda")
    print(f"{torch.cuda.get_device_name()}, m = n = k = {size}, Winograd's scheme:\n")
    print("| dtype | data |", " | ".join(COLUMNS), "|")
    print("|---" * (2 + len(COLUMNS)) + "|")
    for name, dtype in DTYPES.items():
        for kind, a, b in data_sets(name, size, "cuda"):
            print(f"| {name} | {kind} |", " | ".join(f"{each:.1e}" for each in errors(a.to(dtype), b.to(dtype))), "|")


if __name__ == "__main__":
    main()
