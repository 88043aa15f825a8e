"""Ordinary programs. Each case prints its name, its median seconds, and a relative residual."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

SIDE, FACTORED_SIDE, CHECKED_ROWS = 8192, 16384, 16
WARM_SECONDS, TIMED_SECONDS = 0.3, 0.7


def measure(case: str, compute: Callable[[], Any], wait: Callable[[], Any], residual: Callable[[Any], Any]) -> None:
    def repeat(seconds: float) -> list[float]:
        times: list[float] = []
        while sum(times) < seconds:
            start = time.perf_counter()
            compute()
            wait()
            times.append(time.perf_counter() - start)
        return times

    error = float(residual(compute()))  # this call compiles
    repeat(WARM_SECONDS)
    print(json.dumps([case, statistics.median(repeat(TIMED_SECONDS)), f"{error:.1e}"]), flush=True)


def distance(result: Any, expected: Any) -> Any:
    return ((abs(result - expected) ** 2).sum() / (abs(expected) ** 2).sum()) ** 0.5


def product_error(a: Any, b: Any, widened: Callable[[Any], Any], c: Any, addend: Any = 0) -> Any:
    """On a few rows, whose product is too thin to be taken."""
    return distance(c[:CHECKED_ROWS], widened(a[:CHECKED_ROWS]) @ widened(b) + addend)


def pytorch() -> None:
    import torch

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    wait, widened = torch.cuda.synchronize, torch.Tensor.double
    for dtype in (torch.float32, torch.float64):
        a, b = torch.randn(2, SIDE, SIDE, dtype=dtype, device="cuda")
        measure(f"a @ b {dtype}", partial(torch.matmul, a, b), wait, partial(product_error, a, b, widened))
    x, layer = a.float(), torch.nn.Linear(SIDE, SIDE, device="cuda")
    error = partial(product_error, x, layer.weight.T, widened, addend=layer.bias)
    measure("nn.Linear torch.float32", partial(layer, x), wait, error)
    a, b = torch.randn(2, SIDE, SIDE, dtype=torch.complex128, device="cuda")
    error = partial(product_error, a, b, lambda x: x)
    measure("einsum torch.complex128", partial(torch.einsum, "ik,kj->ij", a, b), wait, error)


def linalg() -> None:
    import torch

    def cases(dtype: torch.dtype) -> None:
        a = torch.randn(FACTORED_SIDE, FACTORED_SIDE, dtype=dtype, device="cuda")
        b = torch.randn(FACTORED_SIDE, CHECKED_ROWS, dtype=dtype, device="cuda")
        definite = a + a.T + 4 * FACTORED_SIDE**0.5 * torch.eye(FACTORED_SIDE, dtype=dtype, device="cuda")

        def backward_error(x: Any) -> Any:
            return (a.double() @ x.double() - b).norm() / (a.norm() * x.norm())

        def factors_error(whole: Any, left: Any, right: Any) -> Any:
            return distance(left[-CHECKED_ROWS:].double() @ right.double(), whole[-CHECKED_ROWS:].double())

        wait, routines = torch.cuda.synchronize, torch.linalg
        measure(f"solve {dtype}", lambda: routines.solve(a, b), wait, backward_error)
        measure(
            f"cholesky {dtype}", lambda: routines.cholesky(definite), wait, lambda r: factors_error(definite, r, r.T)
        )
        measure(f"qr {dtype}", lambda: routines.qr(a), wait, lambda factors: factors_error(a, *factors))

    torch.manual_seed(0)
    cases(torch.float32)
    cases(torch.float64)


def cupy() -> None:
    import cupy
    import numpy

    for dtype in ("float32", "float64"):
        a, b = cupy.random.default_rng(0).standard_normal((2, SIDE, SIDE), dtype=numpy.dtype(dtype))
        error = partial(product_error, a, b, lambda x: x.astype("float64"))
        measure(f"a @ b {dtype}", partial(a.__matmul__, b), cupy.cuda.Device().synchronize, error)


PROGRAMS = {each.__name__: each for each in (pytorch, cupy, linalg)}

if __name__ == "__main__":
    PROGRAMS[sys.argv[1]]()
