"""Prints the host time of `subcuber.matmul` in a warm process, and its launches. Needs PyTorch, CuPy and a GPU."""

import statistics
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import cupy
import torch
from cuda.bindings import driver

import subcuber

SIZE = 512
LARGE = 8192  # where "auto" has to rank its kernels
ROUNDS, CALLS = 30, 40  # few enough calls that the driver's queue never fills and blocks
NEW_SHAPES = 200


def launches(call: Callable[[Any], Any], a: Any) -> int:
    """Counts the launches of generated kernels."""
    with (
        mock.patch.object(driver, "cuLaunchKernel", wraps=driver.cuLaunchKernel) as usual,
        mock.patch.object(driver, "cuLaunchKernelEx", wraps=driver.cuLaunchKernelEx) as early,
    ):
        call(a)
    return usual.call_count + early.call_count


def microseconds(call: Callable[[Any], Any], inputs: list[Any]) -> float:
    """The inputs take turns, so that each call has new addresses to bind."""
    rounds, sequence = [], inputs * (CALLS // len(inputs))
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for a in sequence:
            call(a)
        rounds.append((time.perf_counter() - start) / len(sequence))
    torch.cuda.synchronize()
    return statistics.median(rounds) * 1e6


def new_shape_microseconds(call: Callable[[Any], Any], tall: Any) -> float:
    """Each call gets a number of rows that none has had before, as in a server. The median skips those that compile."""
    times = []
    for fewer in range(1, NEW_SHAPES + 1):
        a = tall[:-fewer]
        torch.cuda.synchronize()
        start = time.perf_counter()
        call(a)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def report_new_shapes(library: str, zeros: Callable[[int], Any], first_side: int) -> None:
    """cuBLAS remembers the shapes that it has seen, so no two cases share a side."""
    small, other, large = zeros(first_side), zeros(first_side + 8), zeros(LARGE)
    cases: dict[str, tuple[Callable[[Any], Any], Any]] = {
        "level=1, new m": (lambda a: subcuber.matmul(a, small, level=1), small),
        "auto (cuBLAS), new m": (lambda a: subcuber.matmul(a, small), small),
        "the library's own product, new m": (lambda a: a @ other, other),
        f"auto, new m, sides near {LARGE}": (lambda a: subcuber.matmul(a, large), large),
    }
    for name, (call, tall) in cases.items():
        print(f"| {library} | {name} | {launches(call, tall)} | {new_shape_microseconds(call, tall):.1f} |")


def report(library: str, zeros: Callable[[int], Any], stream: Any) -> None:
    *inputs, b, out = (zeros(SIZE) for _ in range(4))
    packed = subcuber.pack(b, level=1)
    calls: dict[str, Callable[[Any], Any]] = {
        "level=1": lambda a: subcuber.matmul(a, b, level=1),
        "level=1, out": lambda a: subcuber.matmul(a, b, out, level=1),
        "level=1, stream": lambda a: subcuber.matmul(a, b, level=1, stream=stream),
        "level=1, packed": lambda a: subcuber.matmul(a, packed),
        "auto (cuBLAS)": lambda a: subcuber.matmul(a, b),
    }
    for name, call in calls.items():
        print(f"| {library} | {name} | {launches(call, inputs[0])} | {microseconds(call, inputs):.1f} |")


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, f16, m = n = k = {SIZE}:\n")
    print("| library | call | launches | host time (us) |\n|---|---|---|---|")
    libraries = {
        "PyTorch": (lambda side: torch.zeros(side, side, dtype=torch.float16, device="cuda"), torch.cuda.Stream()),
        "CuPy": (lambda side: cupy.zeros((side, side), cupy.float16), cupy.cuda.Stream()),
    }
    for number, (library, (zeros, stream)) in enumerate(libraries.items()):
        report(library, zeros, stream)
        report_new_shapes(library, zeros, SIZE + 16 * number)


if __name__ == "__main__":
    main()
