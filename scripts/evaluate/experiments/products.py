"""Complex products, Gram matrices and integers, each with default options."""

import importlib.util
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

import subcuber
from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, largest, published
from scripts.evaluate.style import speedup_bars
from scripts.evaluate.tensors import (
    EFFORTS,
    OURS,
    STOCK,
    Call,
    builds_for,
    distance,
    enqueuing,
    gpu,
    normal,
    ours,
    raced,
    stock,
    torch_type,
)
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.spec import BF16, C64, C128, F32, F64, I32, I64, DType, Problem

SIZES = {Scale.TINY: 512, Scale.QUICK: 8192, Scale.FULL: 8192}
SYRK, CUPY = "cuBLAS's syrk", "CuPy"
# The manual's figures: speed-ups, and for integers tera-operations a second.
COMPLEX = {C64: {OURS: 7.04}, C128: {OURS: 3.52}}
GRAM = {F32: 6.36, F64: 3.55, BF16: 1.91}
OVER_SYRK = {F32: 3.33, F64: 1.97}
INTEGERS = {(I32, None): 133, (I64, None): 71, (I32, 251): 1044}
CHECKED_ROWS = 4


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    size, effort, count = SIZES[scale], EFFORTS[scale], 1 if scale is Scale.QUICK else None
    for dtype in list(COMPLEX)[:count]:
        builds = builds_for(Problem.row_major(dtype, size, size, size), device)
        yield Trial(dtype.name, partial(_complex, dtype, size, device, effort), builds, dtype=dtype)
    for dtype in list(GRAM)[:count]:
        problem = Problem.dense(dtype, size, size, 2 * size, transposes="tn")
        builds = builds_for(problem, device, gram=True)
        yield Trial(f"a.T @ a in {dtype}", partial(_gram, problem, device, effort), builds, dtype=dtype)
    for dtype, modulus in list(INTEGERS)[:count]:
        builds = builds_for(Problem.row_major(dtype, size, size, size), device, modulus=modulus)
        run = partial(_integers, dtype, modulus, size, device, effort)
        yield Trial(_integer_name(dtype, modulus), run, builds, dtype=dtype)


def _integer_name(dtype: DType, modulus: int | None) -> str:
    return f"{dtype} modulo {modulus}" if modulus else dtype.name


def _complex(dtype: DType, size: int, device: Device, effort: Effort) -> list[dict[str, Any]]:
    a, b, c = normal(dtype, 3, size, size)
    calls = {STOCK: stock(a, b, c), OURS: ours(a, b, c)}
    rows = raced(calls, device, effort)
    rows[OURS]["distance_to_stock"] = distance(subcuber.matmul(a, b), a @ b)
    return [{"m": size} | row for row in rows.values()]


def _gram(problem: Problem, device: Device, effort: Effort) -> list[dict[str, Any]]:
    dtype, size = problem.dtype, problem.n
    a, c = normal(dtype, problem.k, size), normal(dtype, size, size)
    calls = {STOCK: stock(a.T, a, c), OURS: ours(a.T, a, c)}
    if dtype.size > 2:
        calls[SYRK] = _syrk(problem, device, a, c)
    rows, result = raced(calls, device, effort), subcuber.matmul(a.T, a)
    rows[OURS] |= {"distance_to_stock": distance(result, a.T @ a), "wrong_elements": int((result != result.T).sum())}
    return [{"m": size} | row for row in rows.values()]


def _syrk(problem: Problem, device: Device, a: Tensor, c: Tensor) -> Call:
    from kernel_runner.vendor.syrk import CublasSyrk  # loading cuBLAS is slow

    return enqueuing(CublasSyrk(problem, device), a, a, c)


def _integers(dtype: DType, modulus: int | None, size: int, device: Device, effort: Effort) -> list[dict[str, Any]]:
    """PyTorch has no such product on CUDA. CuPy's races if it is installed."""
    kind = torch_type(dtype)
    low, high = (0, modulus) if modulus else (torch.iinfo(kind).min, torch.iinfo(kind).max)
    a, b, c = torch.randint(low, high, (3, size, size), device=gpu(), dtype=kind)
    rivals = {CUPY: partial(_in_cupy, a, b, c, modulus)} if importlib.util.find_spec("cupy") else {}
    rows = raced(rivals | {OURS: ours(a, b, c, modulus=modulus)}, device, effort)
    expected = torch.stack([(row[:, None] * b).sum(dim=0, dtype=kind) for row in a[:CHECKED_ROWS]])
    result = subcuber.matmul(a, b, modulus=modulus)[:CHECKED_ROWS]
    rows[OURS]["wrong_elements"] = int((result != (expected % modulus if modulus else expected)).sum())
    if not rivals:
        rows[OURS]["speedup"] = None
    return [{"m": size, "tera_operations": 2 * size**3 / row["median_ms"] / 1e9} | row for row in rows.values()]


def _in_cupy(a: Tensor, b: Tensor, c: Tensor, modulus: int | None) -> None:
    import cupy

    with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
        result = cupy.matmul(cupy.asarray(a), cupy.asarray(b), out=cupy.asarray(c))
        if modulus:
            result %= modulus


def draw(rows: Sequence[Record], figure: Figure) -> None:
    title = f"Other products, at {rows[0]['m']}"
    speedup_bars(figure, title, rows, [STOCK, CUPY], "speed-up over PyTorch, or for integers over CuPy")
    figure.axes[0].set_xscale("log")
    figure.axes[0].xaxis.set_major_formatter("{x:g}")


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    yield Claim("elements that are not exact, or not symmetric", largest(rows, "wrong_elements"), at_most=0)

    def speedup(step: object, label: str = OURS) -> float | None:
        return largest(rows, "speedup", step=step, label=label, m=8192)

    for dtype, figures in COMPLEX.items():
        for label, figure in figures.items():
            yield published(f"speed-up of {dtype}, {label}", speedup(dtype, label), figure)
    for dtype, figure in GRAM.items():
        own, syrk = (speedup(f"a.T @ a in {dtype}", label) for label in (OURS, SYRK))
        yield published(f"speed-up of a.T @ a in {dtype}", own, figure)
        if dtype in OVER_SYRK:
            yield published("the same over syrk", own / syrk if own and syrk else None, OVER_SYRK[dtype])
    for product, figure in INTEGERS.items():
        rate = largest(rows, "tera_operations", step=_integer_name(*product), label=OURS, m=8192)
        yield published(f"tera-operations a second in {_integer_name(*product)}", rate, figure)


EXPERIMENT = Experiment("products", steps, draw, claims)
