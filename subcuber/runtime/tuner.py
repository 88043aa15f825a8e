"""Times the cost model's best candidates for a problem."""

from subcuber.choice.chooser import candidates
from subcuber.choice.tunings import CUBLAS_NAME, Winner
from subcuber.choice.variants import Candidate, Trial, usual_cap
from subcuber.errors import DeviceMemoryError
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import SUSTAINED, Effort
from subcuber.runtime.trials import compile_trials, race_trials, random_matrices
from subcuber.spec import Family, Problem, Request

CANDIDATES = 4


def run_trials(problem: Problem, device: Device, request: Request, effort: Effort = SUSTAINED) -> list[Winner]:
    """Races cuBLAS and the best kernels that fit in memory, and returns them fastest first. The matrices are dense."""
    with random_matrices([problem], device, request.gram) as matrices:
        if not (shortlist := _shortlist(problem, device, request)):
            raise DeviceMemoryError(f"no kernel's workspace for {problem} fits both its cap and the free memory")
        compile_trials(trials := [Trial(each, problem, request) for each in shortlist], device)
        times = race_trials(trials, matrices, device, effort)
    winners = (
        Winner(kernel.name, kernel.variant.split_k, median_ms) if kernel else Winner(CUBLAS_NAME, 1, median_ms)
        for (kernel, *_), median_ms in zip(shortlist, times, strict=True)
    )
    return sorted(winners, key=lambda winner: winner.median_ms)


def _shortlist(problem: Problem, device: Device, request: Request) -> list[Candidate]:
    """Where the model has no measurements, the best kernel of each kind is sure of a place."""
    room = min(device.spare_bytes(), usual_cap(problem) if request.max_workspace is None else request.max_workspace)
    ranked = sorted(candidates(problem, device.profile, request, with_losers=True), key=lambda each: each.seconds)
    own = {each.kernel: each for each in ranked if each.kernel and each.workspace_bytes <= room}
    best_of_kinds = {(each.encoding, each.schedule.family is Family.CUBLAS_LEAF): each for each in reversed(own)}
    kernels = list(own if device.profile.is_measured else dict.fromkeys([*best_of_kinds.values(), *own]))[:CANDIDATES]
    return [*(each for each in ranked if request.is_auto and not each.kernel), *map(own.__getitem__, kernels)]
