"""On a GPU: compiles the implementations, checks each against both oracles, and races those that are right."""

import math
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from cuda.bindings import driver

from kernel_runner.bench import Bench, Judge
from kernel_runner.building import build_kernels, building_libraries
from kernel_runner.implementations import Gemm, Implementation, generated
from kernel_runner.oracles import (
    Errors,
    common_density,
    exact_fault,
    guard_fault,
    integer_fault,
    normal_fault,
    symmetry_fault,
    whole_data,
)
from kernel_runner.results import Result, Status
from kernel_runner.telemetry import Telemetry
from subcuber.choice.variants import useful_splits
from subcuber.encodings import ENCODINGS
from subcuber.errors import DeviceError, ScheduleError, SubcuberError
from subcuber.runtime.driver.device import Device, checked
from subcuber.runtime.timing import SUSTAINED, Effort, Workload, fastest, race, sustained_for
from subcuber.spec import Problem
from subcuber.spec.rules import check_runs_on


class _Variant(NamedTuple):
    """An implementation at one split of k."""

    implementation: Implementation
    result: Result

    @property
    def is_ok(self) -> bool:
        return self.result.status is Status.OK


class _Loaded(NamedTuple):
    implementation: Implementation
    result: Result
    gemm: Gemm

    def workload(self, bench: Bench) -> Workload:
        return Workload(partial(self.gemm, bench.pointers), partial(self.gemm.prepare, bench.pointers))


def measure(
    problem: Problem, implementations: Sequence[Implementation], device: Device, effort: Effort | None = SUSTAINED
) -> list[Result]:
    """Returns one result for each implementation, in order. With no `effort`, they are checked and not timed.

    Their schedules must agree on whether the product is a Gram matrix, and on its modulus.
    """
    ((gram, modulus),) = {(each.kernel.variant.gram, each.kernel.variant.modulus) for each in implementations}
    groups = [_variants(implementation, problem, device) for implementation in implementations]
    variants = [variant for group in groups for variant in group]
    with building_libraries(variants, problem, device.target):
        _compile(
            [variant for variant in variants if variant.is_ok and variant.implementation.is_generated], problem, device
        )
    with closing(Bench(problem, device, gram, modulus)) as bench:
        loaded = _load([variant for variant in variants if variant.is_ok], bench)
        (_check_whole if problem.dtype.is_integer else _check)(loaded, bench)
        bench.draw_usual()
        if effort:
            _time(_finalists(groups, loaded, bench), bench, effort)
    return [_reported(group) for group in groups]


def _variants(implementation: Implementation, problem: Problem, device: Device) -> list[_Variant]:
    whole = _Variant(implementation, Result.of(implementation, problem, Status.OK))
    if not implementation.is_generated:
        return [whole]
    try:
        check_runs_on(implementation.kernel, device.gpu)
        implementation = implementation.fitted_to(problem, device.profile)
        _, *splits = useful_splits(implementation.kernel, problem, device.multiprocessors)
    except SubcuberError as error:
        whole.result.stop(error)
        return [whole]
    others = (generated(implementation.kernel.using(split_k=parts), implementation.max_workspace) for parts in splits)
    return [_Variant(each, Result.of(each, problem, Status.OK)) for each in (implementation, *others)]


def _compile(variants: Sequence[_Variant], problem: Problem, device: Device) -> None:
    outcomes = build_kernels((implementation.kernel for implementation, _ in variants), problem, device.target)
    for implementation, result in variants:
        if isinstance(outcome := outcomes[implementation.kernel], SubcuberError):
            result.stop(outcome)


def _load(variants: Sequence[_Variant], bench: Bench) -> list[_Loaded]:
    loaded = []
    for implementation, result in variants:
        try:
            loaded.append(_Loaded(implementation, result, implementation.load(bench.problem, bench.device)))
        except DeviceError as error:
            result.stop(error)
        except SubcuberError as error:
            result.skip(error)
    spare = bench.device.spare_bytes()
    for _, result, gemm in loaded:
        result.workspace_bytes = gemm.workspace_bytes
        if gemm.workspace_bytes > spare:
            result.skip(f"its workspace needs {gemm.workspace_bytes} bytes, and {spare} are free")
    bench.allocate_workspace(max((each.gemm.workspace_bytes for each in _still_ok(loaded)), default=0))
    return _still_ok(loaded)


def _check(loaded: Sequence[_Loaded], bench: Bench) -> None:
    """Normal data comes first, since implementations tune on it."""
    k = bench.problem.k
    judge = bench.use_normal_data()
    for each in loaded:
        if errors := _run_once(each, bench, judge):
            each.result.rel_error = errors.relative if math.isfinite(errors.relative) else None
            _conclude(each, bench, normal_fault(errors, each.implementation.kernel, k), "normal data")
    # A floating-point scheme may need integers so sparse that a residue kernel's guard would rightly fall back.
    by_density: dict[float, list[_Loaded]] = {}
    for encoding in ENCODINGS.values():
        if alike := [each for each in _still_ok(loaded) if each.implementation.kernel.encoding is encoding]:
            by_density.setdefault(common_density((each.implementation.kernel for each in alike), k), []).extend(alike)
    for density, sharing in by_density.items():
        judge = bench.use_integers(density)
        for each in sharing:
            if errors := _run_once(each, bench, judge):
                _conclude(each, bench, integer_fault(errors, each.implementation.kernel, k), "integers")


def _check_whole(loaded: Sequence[_Loaded], bench: Bench) -> None:
    for data in whole_data(bench.problem.dtype, bench.modulus):
        judge = bench.use_whole_data(data)
        for each in _still_ok(loaded):
            if errors := _run_once(each, bench, judge):
                each.result.rel_error = errors.relative
                _conclude(each, bench, exact_fault(errors, data.name), data.name)


def _conclude(each: _Loaded, bench: Bench, output_fault: str | None, data: str) -> None:
    """Records the faults of the call that has just run."""
    share = bench.marked_share() if each.implementation.leaves_status else None
    each.result.note_marks(share)
    # A library's GEMM promises no symmetry.
    if each.implementation.is_generated and each.implementation.kernel.variant.gram:
        output_fault = output_fault or symmetry_fault(bench.count_asymmetric(), data)
    if fault := output_fault or guard_fault(share, each.implementation.kernel, bench.problem.k, data):
        each.result.fail(fault)


def _run_once(each: _Loaded, bench: Bench, judge: Judge) -> Errors | None:
    try:
        bench.workspace.fill_with_nan()
        each.gemm.prepare(bench.pointers, 0)
        bench.c.fill_with_nan()
        each.gemm(bench.pointers, 0)
        if each.implementation.leaves_upper:
            bench.mirror_lower()
        return judge()
    except (DeviceError, ScheduleError) as error:
        each.result.stop(error)
    try:
        with bench.device.current():
            checked(driver.cuCtxSynchronize())
    except DeviceError as error:  # a refused launch passes, but a fault ends the process's use of the GPU
        raise DeviceError(f"{each.implementation.name} failed on the GPU: {error}") from None
    return None


def _finalists(groups: Sequence[Sequence[_Variant]], loaded: Sequence[_Loaded], bench: Bench) -> list[_Loaded]:
    """Returns each implementation's fastest split of k. One wrong split rules the implementation out."""
    finalists = []
    for group in groups:
        own = [each for each in _still_ok(loaded) if any(each.result is result for _, result in group)]
        if own and _reported(group).status is Status.OK:
            finalists.append(own[fastest(bench.device, [each.workload(bench) for each in own])])
    return finalists


def _time(finalists: Sequence[_Loaded], bench: Bench, effort: Effort) -> None:
    if not finalists:
        return
    if not any(each.implementation.kernel.precision.converts for each in finalists):  # those reach the power limit
        effort = sustained_for(bench.problem.dtype, effort)
    with Telemetry(bench.device) as telemetry:
        timings = race(bench.device, [each.workload(bench) for each in finalists], effort)
    pairs = list(zip(finalists, timings, strict=True))
    baseline_ms = min((timing.median_ms for each, timing in pairs if each.implementation.is_baseline), default=None)
    for (_, result, _), timing in pairs:
        result.median_ms, result.spread = timing.median_ms, timing.spread
        result.gflops = bench.problem.flops / timing.median_ms / 1e6
        result.speedup = baseline_ms and baseline_ms / timing.median_ms
        result.iterations, result.graph_replay = timing.iterations, timing.by_graph
        result.sm_clock_mhz, result.power_w = telemetry.medians()


def _still_ok(loaded: Sequence[_Loaded]) -> list[_Loaded]:
    return [each for each in loaded if each.result.status is Status.OK]


def _reported(group: Sequence[_Variant]) -> Result:
    """A wrong split if there is one, else the one that was timed, else the first."""
    results = (result for _, result in group)
    return max(results, key=lambda result: (result.status is Status.WRONG, result.median_ms is not None))
