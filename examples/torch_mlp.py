"""The MLP block of a 70B-class transformer in bf16, before and after `subcuber.torch.convert`."""

import copy
import statistics
import sys
import time

import torch
from torch import nn

import subcuber

TOKENS, WIDTH, HIDDEN = 16384, 8192, 28672
ROUNDS, STEPS = 5, 10


def seconds_per_step(model: nn.Module, x: torch.Tensor) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(STEPS):
        model(x)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / STEPS


@torch.no_grad()
def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("this example needs PyTorch with a CUDA GPU")
    torch.manual_seed(0)
    with torch.device("cuda"):
        stock = nn.Sequential(nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH)).bfloat16()
        x = torch.randn(TOKENS, WIDTH, dtype=torch.bfloat16)
    # In bf16 only a scheme gains, and it gives up some accuracy, so it must be asked for.
    models = {"PyTorch": stock, "SubCuber": subcuber.torch.convert(copy.deepcopy(stock), accuracy="row")}

    # The first call of the converted model also compiles its kernels.
    sample = slice(None, None, 61)
    reference = copy.deepcopy(stock).float()(x[sample].float())
    errors = {name: ((model(x)[sample] - reference).norm() / reference.norm()).item() for name, model in models.items()}

    # A GPU runs faster after a rest, so the models take turns and the median round counts.
    rounds = [{name: seconds_per_step(model, x) for name, model in models.items()} for _ in range(ROUNDS)]
    seconds = {name: statistics.median(each[name] for each in rounds) for name in models}

    print(f"{torch.cuda.get_device_name()}: {TOKENS} tokens, {WIDTH} -> {HIDDEN} -> {WIDTH}, bf16")
    for name in models:
        print(f"{name:9} {seconds[name] * 1e3:7.2f} ms   relative error {errors[name]:.1e}")
    print(f"speed-up  {seconds['PyTorch'] / seconds['SubCuber']:.3f}")


if __name__ == "__main__":
    main()
