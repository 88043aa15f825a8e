"""Measures a card's rates."""

from subcuber.choice.probes import fit, probes_for
from subcuber.choice.variants import Trial
from subcuber.runtime.driver.device import Device
from subcuber.runtime.timing import Effort
from subcuber.runtime.trials import compile_trials, race_trials, random_matrices
from subcuber.spec.profile import Calibration, Profile

# Where f64 is slow, one call lasts a second, so a turn has no call to warm up.
BRIEF = Effort(settle_ms=100, timed_ms=300, rounds=2, warmup=0)


def measure_rates(device: Device, card: Profile) -> Calibration:
    """`card` is the device's profile, or the same with an older family's kernels."""
    probes = probes_for(card)
    trials = [probe.trial for probe in probes]
    compile_trials(trials, device)
    milliseconds: dict[Trial, float] = {}
    for dtype in dict.fromkeys(trial.problem.dtype for trial in trials):
        own = [trial for trial in trials if trial.problem.dtype is dtype]
        with random_matrices([trial.problem for trial in own], device) as matrices:
            milliseconds.update(zip(own, race_trials(own, matrices, device, BRIEF), strict=True))
    return fit(card, probes, [milliseconds[trial] / 1000 for trial in trials])
