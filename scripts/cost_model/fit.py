"""Least squares on the logarithms of the times."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from subcuber.choice.cost import kernel_geometry, predict, predict_cublas
from subcuber.kernels.catalog import find_kernel
from subcuber.plan.geometry import Geometry
from subcuber.spec import Accuracy, Family, Problem, Profile, Rates, Request
from subcuber.spec.dtypes import dtype_named
from subcuber.spec.profile import H100, MEASURED, profile_for

PULL = 0.02  # toward the present rates, which settles those that the samples say little about
# The sweep's short turns cannot resolve these, so each comes from a race of two kernels that differ only in it.
FIXED = ("unpaired", "side_cost")
# The sweep of halves is mostly short products, which stay under the power limit. These come from long races.
FIXED_FOR_HALVES = ("engine", "small_tile")
CAUTION = 3  # to underrate cuBLAS makes "auto" slower than it, which is worse than to miss a gain
SHORT_TURN_MS = 100
OUTLIER = 0.03  # larger errors count less than their square

_kernel_named = cache(find_kernel)


class Sample(NamedTuple):
    problem: Problem
    profile: Profile
    geometry: Geometry | None  # None for cuBLAS
    seconds: float
    weight: float = 1  # longer turns have less noise

    @classmethod
    def of(cls, row: Mapping[str, str]) -> "Sample":
        problem = Problem.row_major(dtype_named(row["dtype"]), int(row["m"]), int(row["n"]), int(row["k"]))
        profile = profile_for(H100.name, H100.gpu, int(row["multiprocessors"]), float(row["memory_rate"]))
        geometry = None
        if not row["kernel"].startswith("cublas"):
            kernel = _kernel_named(row["kernel"]).using(
                split_k=int(row["split_k"]), plane_groups=int(row.get("groups", 1))
            )
            kernel = kernel.giving(Accuracy(row.get("accuracy", kernel.accuracy)))
            geometry = kernel_geometry(kernel, problem, profile)
        weight = max(float(row.get("turn_ms", 0)) / SHORT_TURN_MS, 1) ** 0.5
        return cls(problem, profile, geometry, float(row["median_ms"]) / 1000, weight)

    @property
    def kind(self) -> str:
        """The table of the profile that has its rates."""
        kernel, profile = self.geometry and self.geometry.plan.kernel, self.profile
        own = kernel.encoding.rates(kernel, profile) if kernel else profile.native_rates(self.problem.dtype)
        return next(name for name, rates in profile.rates.items() if rates is own)

    @property
    def is_candidate(self) -> bool:
        """On Hopper, "auto" takes cuBLAS or our own products, and nothing between."""
        return self.geometry is None or self.geometry.plan.kernel.schedule.family is not Family.CUBLAS_LEAF

    def predicted(self, rates: Rates) -> float:
        if self.geometry is None:
            return predict_cublas(self.problem, self.problem.layouts, self.profile, Request(), rates).total
        return predict(self.geometry, self.profile, rates).total


def log_errors(samples: Sequence[Sample], rates: Rates) -> np.ndarray:
    return np.log([sample.predicted(rates) / sample.seconds for sample in samples])


def fit_rates(samples: Sequence[Sample]) -> Rates:
    """The samples are of one kind."""
    present = np.array(H100.rates[samples[0].kind])
    is_cublas = np.array([sample.geometry is None for sample in samples])
    weights = np.array([sample.weight for sample in samples])
    fixed = FIXED + FIXED_FOR_HALVES * (samples[0].kind == "halves")
    is_free = np.array([name not in fixed for name in Rates._fields])

    def rates(logs: np.ndarray) -> Rates:
        scaled = Rates(*present * np.exp(logs * is_free))
        return scaled._replace(idle=min(scaled.idle, 1), small_tile=min(scaled.small_tile, 1))

    def residuals(logs: np.ndarray) -> np.ndarray:
        errors = weights * log_errors(samples, rates(logs))
        return np.concatenate([np.where(is_cublas & (errors > 0), CAUTION * errors, errors), PULL * logs])

    return rates(least_squares(residuals, np.zeros(len(present)), loss="soft_l1", f_scale=OUTLIER).x)


def report(samples: Sequence[Sample]) -> Iterator[str]:
    """Yields the rates for h100.toml, their typical errors, and how much their choices lose to the best."""
    fitted = {}
    for table in sorted({sample.kind for sample in samples}):
        own = [sample for sample in samples if sample.kind == table]
        fitted[table] = rates = fit_rates(own)
        kernels = [sample for sample in own if sample.geometry]
        error = np.median(np.abs(log_errors(kernels or own, rates)))
        yield f"# {table}: median error {error:.1%}" + ("" if kernels else ", of cuBLAS alone")

    yield "[rates]"
    for rate, present in MEASURED["rates"].items():
        values = present | {table: getattr(rates, rate) for table, rates in fitted.items()}
        yield f"{rate} = {{ {', '.join(f'{table} = {value:.3g}' for table, value in values.items())} }}"

    races: dict[Problem, list[Sample]] = {}
    for sample in samples:
        if sample.is_candidate:
            races.setdefault(sample.problem, []).append(sample)
    losses: dict[str, list[float]] = {}
    for problem, rivals in races.items():
        chosen = min(rivals, key=lambda sample: sample.predicted(fitted[sample.kind]))
        kind = f"{problem.dtype}" + " with residues" * any(sample.kind == "int8" for sample in rivals)
        losses.setdefault(kind, []).append(chosen.seconds / min(sample.seconds for sample in rivals) - 1)
    for kind, shares in losses.items():
        yield f"# in {kind}, its choices lose {np.mean(shares):.1%}, at worst {max(shares):.1%}"
