"""The products that `subcuber calibrate` times, and the rates with which the cost model predicts those times."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from subcuber.choice.admission import admitted, is_worth_weighing
from subcuber.choice.chooser import candidates
from subcuber.choice.cost import kernel_geometry, predict, predict_cublas
from subcuber.choice.variants import Candidate, Trial
from subcuber.spec import F16, F32, F64, DType, Family, Problem, Profile, Request
from subcuber.spec.profile import CALIBRATED, H100, Calibration, calibrated

FLOATS = {"bf16": F16, "tf32": F32, "f32": F32, "f64": F64}  # by kind of main loop; every card has f16
LEAST_FACTOR, MOST_FACTOR = 2.0**-12, 2.0**5  # of an H100's rate
BISECTIONS = 16
PASSES = 6  # a residue kernel's time depends on several rates, so each is solved for in turn

H100_CALIBRATION = {rate: {kind: getattr(H100.rates[kind], rate) for kind in own} for rate, own in CALIBRATED.items()}


class Probe(NamedTuple):
    """A product whose time mostly follows one rate."""

    rate: str
    kind: str
    trial: Trial

    def predicted_seconds(self, profile: Profile) -> float:
        (kernel, *_), problem, request = self.trial
        if kernel:
            return predict(kernel_geometry(kernel, problem, profile), profile).total
        return predict_cublas(problem, problem.layouts, profile, request).total


def probes_for(card: Profile) -> list[Probe]:
    """A rate has no probe where the card has no kernel that it applies to."""
    return [*_cublas_probes(), *_kernel_probes(calibrated(card, H100_CALIBRATION, "a first guess"))]


def fit(card: Profile, probes: Sequence[Probe], seconds: Sequence[float]) -> Calibration:
    """A rate with no probe stays an H100's."""
    calibration = {rate: dict(values) for rate, values in H100_CALIBRATION.items()}
    for _ in range(PASSES):
        for probe, measured in zip(probes, seconds, strict=True):
            low, high = (factor * H100_CALIBRATION[probe.rate][probe.kind] for factor in (LEAST_FACTOR, MOST_FACTOR))
            for _ in range(BISECTIONS):
                calibration[probe.rate][probe.kind] = middle = math.sqrt(low * high)
                is_too_slow = probe.predicted_seconds(calibrated(card, calibration, "a fit")) > measured
                low, high = (middle, high) if is_too_slow else (low, middle)
    return calibration


def _cublas_probes() -> Iterator[Probe]:
    """C has many tiles, since the model takes cuBLAS to fill every wave."""
    for kind, dtype in FLOATS.items():
        for rate, shortfall in (("cublas", 0), ("cublas_unaligned", 1)):
            problem = Problem.row_major(dtype, *(side - shortfall for side in (8192, 4096, 16384 // dtype.size)))
            yield Probe(rate, kind, Trial(Candidate(None, problem, 0), problem, Request(tf32=kind == "tf32")))


def _kernel_probes(guess: Profile) -> Iterator[Probe]:
    def probe(rate: str, kind: str, encoding: str, dtype: DType, m: int, n: int, k: int) -> Iterator[Probe]:
        level = int(is_leaf := rate == "cublas")  # `cublas_leaf` has no level 0
        problem, request = Problem.row_major(dtype, m, n, k), Request(level=level, encoding=encoding)
        kernels = [
            kernel
            for kernel in admitted(guess.gpu, dtype, (level,), request, None)
            if is_worth_weighing(kernel, request) and (kernel.schedule.family is Family.CUBLAS_LEAF) == is_leaf
        ]
        if kernels:
            yield Probe(rate, kind, Trial(next(candidates(problem, guess, request, kernels)), problem, request))

    # A long k leaves the main loop nearly all of the time, and a short m the conversions.
    for kind in ("bf16", "f32", "f64"):
        yield from probe("engine", kind, "native", FLOATS[kind], 4096, 4096, 32768 // FLOATS[kind].size)
    yield from probe("engine", "halves", "halves", F32, 4096, 4096, 8192)
    yield from probe("engine", "int8", "residues", F64, 4096, 4096, 8192)
    yield from probe("sums", "int8", "residues", F64, 256, 8192, 4096)
    yield from probe("cublas", "int8", "residues", F64, 4096, 4096, 8192)
