"""Floating-point kernels' error by level, scheme and the inputs' distribution. With no GPU, on the interpreter."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

import subcuber
from kernel_runner.plot import LEVEL_COLOURS
from scripts.evaluate.by_level import floating_kernel
from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, distinct, largest, numbers, where
from scripts.evaluate.tensors import gpu, torch_type
from subcuber.runtime.compiling.build import Build
from subcuber.runtime.driver.device import Device
from subcuber.spec import F16, Accuracy, DType, Kernel, Problem
from subcuber.spec.dtypes import FLOATS

# Blocks are whole tiles, so below 256 x 2^level some hold only zeros, and the error would look too small.
SIZES = {Scale.TINY: 1024, Scale.QUICK: 4096, Scale.FULL: 4096}
INTERPRETED_SIZE = 2048  # at most
LEVELS = {Scale.TINY: (1, 2), Scale.QUICK: (1, 3), Scale.FULL: (1, 2, 3)}
SAMPLED_LINES = 128
DATA = ("normal", "all positive", "badly scaled", "near subnormal")
METHODS = {
    "winograd": ("winograd", Accuracy.NORM),
    "strassen": ("strassen", Accuracy.NORM),
    "winograd, scaled": ("winograd", Accuracy.ROW),
}
# On normal data: the deepest level that "auto" takes in floating point, and the largest error that it may have there.
CEILINGS = {"f16": (1, 1e-3), "bf16": (1, 8e-3), "f32": (3, 2e-5), "f64": (3, 4e-14)}


def steps(scale: Scale, device: Device | None) -> Iterator[Trial]:
    size = SIZES[scale] if device else min(SIZES[scale], INTERPRETED_SIZE)
    methods, levels = list(METHODS)[: None if scale is Scale.FULL else 1], LEVELS[scale]
    for dtype in FLOATS:
        problem = Problem.row_major(dtype, size, size, size)
        calls = [("classical", _kernel(problem, device, "winograd", 0))]
        calls += ((method, _kernel(problem, device, method, level)) for method in methods for level in levels)
        for data in DATA[: 1 if scale is not Scale.FULL else None if dtype is F16 else -1]:
            builds = [Build(kernel) for _, kernel in calls]
            yield Trial(f"{dtype}, {data}", partial(_measure, problem, data, calls, device), builds, dtype=dtype)


def _kernel(problem: Problem, device: Device | None, method: str, level: int) -> Kernel:
    scheme, accuracy = METHODS[method]
    return floating_kernel(problem, device, level, subcuber.load_scheme(scheme)).giving(accuracy).using(split_k=1)


def _operands(data: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    a, b = (random.random if data == "all positive" else random.standard_normal)((2, size, size))
    if data == "badly scaled":
        return a * 1000 ** random.random((size, 1)), b / size**0.5
    return (a * 2**-14, b * 16) if data == "near subnormal" else (a, b)


def _measure(
    problem: Problem, data: str, calls: Sequence[tuple[str, Kernel]], device: Device | None
) -> list[dict[str, Any]]:
    a, b = (_array(values, problem.dtype, device) for values in _operands(data, problem.m))
    rows, cols = np.random.default_rng(1).permuted([range(problem.m)] * 2, axis=1)[:, :SAMPLED_LINES].tolist()
    reference = _extended(a[rows]) @ _extended(b[:, cols])

    def row(method: str, name: str, level: int, result: Any) -> dict[str, Any]:
        """The RMS over rows of each row's relative error, so that small rows count as much as large ones."""
        squares = np.square(_extended(result[rows][:, cols]) - reference).sum(axis=1) / np.square(reference).sum(axis=1)
        facts = {"dtype": problem.dtype.name, "data": data, "m": problem.m, "method": method, "level": level}
        return facts | {"kernel": name, "rel_error": float(np.sqrt(squares.mean()))}

    results = [row("cuBLAS", "torch.mm", 0, a @ b)] if device else []
    for method, kernel in calls:
        result = subcuber.matmul(a, b, kernel=kernel.name, accuracy=kernel.accuracy.value)
        results.append(row(method, kernel.name, kernel.level, result))
    return results


def _array(values: np.ndarray, dtype: DType, device: Device | None) -> Any:
    if device is None:
        return values.astype(dtype.numpy)
    return torch.from_numpy(values).to(gpu()).to(torch_type(dtype))


def _extended(values: Any) -> np.ndarray:
    wide = values.astype(np.float64) if isinstance(values, np.ndarray) else values.double().cpu().numpy()
    return wide.astype(np.longdouble)


def draw(rows: Sequence[Record], figure: Figure) -> None:
    dtypes, kinds = distinct(rows, "dtype"), [data for data in DATA[:-1] if where(rows, data=data)]
    figure.set_size_inches(9, 1 + 2.1 * len(dtypes))
    figure.suptitle(f"Relative error of a row of C, at {rows[0]['m']}³")
    panels = figure.subplots(len(dtypes), len(kinds), sharex=True, sharey="row", squeeze=False)
    for dtype, line in zip(dtypes, panels, strict=True):
        for data, axes in zip(kinds, line, strict=True):
            own = where(rows, dtype=dtype, data=data)
            for method, colour in zip(METHODS, LEVEL_COLOURS[1:], strict=True):
                if points := where(own, method=method):
                    points = [*where(own, method="classical"), *points]
                    axes.plot(numbers(points, "level"), numbers(points, "rel_error"), "o-", color=colour, label=method)
            for error in numbers(own, "rel_error", method="cuBLAS"):
                axes.axhline(error, color="black", linewidth=0.8, label="cuBLAS")
            axes.set(title=f"{dtype}, {data}", yscale="log", xlabel="level", ylabel="error", xticks=range(4))
            axes.label_outer()
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    for dtype, (level, ceiling) in CEILINGS.items():
        error = largest(rows, "rel_error", dtype=dtype, data="normal", method="winograd", level=level)
        yield Claim(f"error on normal data, {dtype} at level {level}", error, at_most=ceiling)


EXPERIMENT = Experiment("errors", steps, draw, claims, needs_gpu=False)
