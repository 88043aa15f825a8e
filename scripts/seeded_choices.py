"""Races default f32 calls on seeded shapes against cuBLAS, and against the kernels that "auto" passed over.

python -m scripts.seeded_choices
"""

import math
import random
import statistics
from collections.abc import Iterator

from subcuber.choice.chooser import candidates
from subcuber.choice.variants import Candidate, Trial, fitted, useful_splits
from subcuber.runtime.driver.device import get_device
from subcuber.runtime.timing import Effort
from subcuber.runtime.trials import compile_trials, race_trials, random_matrices
from subcuber.spec import F32, Problem, Profile, Request

SEED, SHAPES, SMALLEST, LARGEST = 26, 40, 64, 16384
RIVALS, NEAR = 6, 1.05
BRIEF = Effort(heat_ms=20, settle_ms=5, timed_ms=10, rounds=2)


def seeded_problems() -> Iterator[Problem]:
    draws = random.Random(SEED)
    for _ in range(SHAPES):
        m, n, k = (round(math.exp(draws.uniform(math.log(SMALLEST), math.log(LARGEST)))) for _ in "mnk")
        yield Problem.row_major(F32, m, n, k)


def trials_for(problem: Problem, profile: Profile) -> list[Trial]:
    """cuBLAS, what "auto" takes, and then the kernels and splits of k that the cost model puts first."""
    kernels = {
        kernel.using(split_k=parts)
        for kernel, *_ in candidates(problem, profile, Request(), with_losers=True)
        if kernel and not kernel.is_classical
        for parts in useful_splits(kernel.using(split_k=1), problem, profile.multiprocessors)
    }
    rivals = [fitted(kernel, problem, profile) for kernel in sorted(kernels, key=lambda kernel: kernel.name)]
    rivals = sorted(rivals, key=lambda each: each.seconds)[:RIVALS]
    field = Candidate(None, problem, 0), next(candidates(problem, profile, Request())), *rivals
    return [Trial(each, problem, Request()) for each in field]


def main() -> None:
    device = get_device()
    trials = {problem: trials_for(problem, device.profile) for problem in seeded_problems()}
    compile_trials([each for own in trials.values() for each in own], device)
    speedups, near = [], 0
    for problem, own in trials.items():
        with random_matrices([problem], device) as matrices:
            cublas, auto, *_ = times = race_trials(own, matrices, device, BRIEF)
        speedups.append(cublas / auto)
        near += auto <= NEAR * min(times)
        print(f"{problem}: {cublas / auto:.2f}, and at best {cublas / min(times):.2f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(speedups):.2f}, least {min(speedups):.2f}")
    print(f"within {NEAR - 1:.0%} of the best on {near} of {len(speedups)}")


if __name__ == "__main__":
    main()
