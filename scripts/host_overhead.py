"""Prints the host time of default f32 calls in a warm process. Needs PyTorch and a GPU."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

import subcuber

SMALL, LARGE = 64, 2048  # no kernel wins the first side, and one wins the second
ROUNDS, CALLS = 50, 40  # few enough calls that the driver's queue never fills and blocks
NEW_SHAPES = 200

Pair = tuple[Tensor, Tensor]


def microseconds(multiply: Callable[[Tensor, Tensor], Tensor], rounds: Iterable[Sequence[Pair]]) -> float:
    """The median skips the rounds that compile."""
    times = []
    for pairs in rounds:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for a, b in pairs:
            multiply(a, b)
        times.append((time.perf_counter() - start) / len(pairs))
    return 1e6 * statistics.median(times)


def warm(*pairs: Pair) -> list[Sequence[Pair]]:
    """The pairs take turns, so that each call has new addresses to bind."""
    return [pairs * (CALLS // len(pairs))] * ROUNDS


def main() -> None:
    (x, y), (a, b) = (torch.randn(2, side, side, device="cuda") for side in (SMALL, LARGE))
    cases: dict[str, list[Sequence[Pair]]] = {
        "no kernel wins": warm((x, y), (y, x)),
        "no kernel wins a Gram matrix": warm((x.T, x), (y.T, y)),
        "a kernel wins": warm((a, b), (b, a)),
        "a kernel wins a new shape": [[(a[:-fewer], b)] for fewer in range(1, NEW_SHAPES + 1)],
    }
    print(f"{torch.cuda.get_device_name()}, in us:\n\n| call | PyTorch | `subcuber.matmul` |\n|---|---|---|")
    for name, rounds in cases.items():
        print(f"| {name} | {microseconds(torch.matmul, rounds):.0f} | {microseconds(subcuber.matmul, rounds):.0f} |")


if __name__ == "__main__":
    main()
