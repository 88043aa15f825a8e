"""What is chosen."""

import random

import pytest
from choice.cards import CUBLAS, H100, card, choose, first_choice

from subcuber.choice import chooser
from subcuber.choice.chooser import MIN_SPEEDUP, candidates
from subcuber.choice.cost import kernel_geometry
from subcuber.choice.variants import fitted, usual_cap
from subcuber.encodings.residues import RESIDUES
from subcuber.errors import ScheduleError
from subcuber.kernels.catalog import list_kernels
from subcuber.spec.dtypes import BF16, F16, F32, F64, FLOATS
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem, Strides
from subcuber.spec.profile import INTERPRETER
from subcuber.spec.request import Request
from subcuber.spec.schedule import Family


def cube(dtype, side):
    return Problem.row_major(dtype, side, side, side)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_auto_takes_a_scheme_for_large_products_only(dtype):
    request = Request(accuracy=Accuracy.ROW if dtype.size == 2 else None)
    assert choose(cube(dtype, 256), H100, request) == [CUBLAS]
    best, *_, last = choose(cube(dtype, 16384), H100, request)
    assert best.level >= 1
    assert last is CUBLAS or kernel_geometry(last, cube(dtype, 16384), H100).workspace_bytes == 0


def test_auto_compiles_nothing_to_save_a_few_microseconds(monkeypatch):
    def taken():
        problems = [cube(F32, side) for side in range(64, 1025, 32)]
        return {problem for problem in problems if first_choice(problem, H100, Request()) is not CUBLAS}

    with_floor = taken()
    monkeypatch.setattr(chooser, "MIN_SAVED_SECONDS", 0)
    assert with_floor < taken()


def test_auto_risks_no_fallback_in_f64_that_costs_more_than_the_gain(monkeypatch):
    def taken():
        return {side for side in range(1024, 4097, 128) if first_choice(cube(F64, side), H100, Request()) is not CUBLAS}

    with_floor = taken()
    monkeypatch.setattr(chooser, "LOST_TO_GUARD_SECONDS", 0)
    assert {3072, 4096} <= with_floor < taken()


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_a_packs_kernel_suits_short_and_tall_operands(dtype):
    kernel = chooser.kernel_for_pack(cube(dtype, 8192), H100, Request(packed=True))
    for m, least_gain in ((512, 0.95), (2048, 1.05), (8192, 1.03)):
        problem = Problem.row_major(dtype, m, 8192, 8192)
        unpacked = next(chooser.candidates(problem, H100, Request()))
        assert unpacked.seconds > least_gain * fitted(kernel, problem, H100).seconds


def test_the_least_saving_leaves_medium_products_and_explicit_requests_to_kernels():
    for problem in (cube(F32, 1024), Problem.row_major(F32, 4096, 768, 768), Problem.row_major(F32, 512, 3072, 768)):
        assert first_choice(problem, H100, Request()) is not CUBLAS
    assert first_choice(cube(F32, 64), H100, Request(encoding="halves")) is not CUBLAS


def test_auto_goes_no_deeper_than_max_level():
    assert first_choice(cube(F16, 32768), H100, Request(accuracy=Accuracy.ROW)).level == 1
    assert first_choice(cube(F32, 16384), H100, Request()).level > 1
    assert first_choice(cube(F32, 16384), H100, Request(max_level=1)).level == 1
    assert all(each is CUBLAS or each.level == 0 for each in choose(cube(F32, 16384), H100, Request(max_level=0)))


def test_auto_has_no_cublas_for_copies_over_the_cap_packs_or_the_host():
    small = cube(F32, 640)
    for kernels in (
        choose(small._replace(a=Strides(1280, 2)), H100, Request(max_workspace=2**20)),
        choose(small, H100, Request(packed=True)),
        choose(small, INTERPRETER, Request()),
    ):
        assert {kernel.level for kernel in kernels} == {0}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("level", range(4))
def test_an_explicit_level_has_one_generated_kernel(dtype, level):
    (kernel,) = choose(cube(dtype, 64), H100, Request(level=level))
    assert (kernel.level, kernel.dtype) == (level, dtype)
    assert kernel.schedule.family is not Family.CUBLAS_LEAF


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_by_default_every_candidate_is_as_accurate_as_a_classical_product(dtype):
    best, *rest = choose(cube(dtype, 8192), H100, Request())
    assert not best.is_classical and all(each is CUBLAS or each.accuracy is Accuracy.ELEMENT for each in (best, *rest))


@pytest.mark.parametrize(
    ("capability", "dtype", "side", "takes_residues"),
    [
        *((capability, F64, 4096, True) for capability in (86, 89, 120)),
        (89, F64, 64, False),
        (89, F32, 16384, False),
        (80, F64, 16384, False),
        (80, F16, 16384, False),
        (70, F64, 16384, False),
        (100, F32, 16384, False),  # its rates are not listed
    ],
    ids=str,
)
def test_off_hopper_auto_leaves_cublas_only_for_a_twofold_gain(capability, dtype, side, takes_residues):
    kernels = choose(cube(dtype, side), card(capability), Request())
    if takes_residues:
        assert kernels[0].encoding is RESIDUES and kernels[0].schedule.gpu == "ampere"
    else:
        assert kernels == [CUBLAS]


def test_off_hopper_the_estimate_for_residues_must_be_twice_as_fast_as_the_cards_peak():
    profile, gains = card(89), {True: [], False: []}
    kernels = [kernel for kernel in list_kernels(profile.gpu, F64, [0]) if kernel.encoding is RESIDUES]
    for problem in (cube(F64, side) for side in range(128, 768, 32)):
        peak_seconds = problem.flops / (profile.native_peak(F64) * profile.multiprocessors)
        gain = peak_seconds / next(candidates(problem, profile, Request(), kernels)).seconds
        gains[first_choice(problem, card(89), Request()) is not CUBLAS].append(gain)
    assert 1 < max(gains[False]) <= 2 < min(gains[True])


@pytest.mark.parametrize("accuracy", [Accuracy.NORM, Accuracy.ROW])
@pytest.mark.parametrize("capability", [70, 80])
def test_off_hopper_a_lower_accuracy_buys_one_level_over_cublas_on_large_products(capability, accuracy):
    request = Request(accuracy=accuracy)
    best, *_, last = choose(cube(F64, 8192), card(capability), request)
    assert (best.schedule.family, best.level, best.accuracy, last) == (Family.CUBLAS_LEAF, 1, accuracy, CUBLAS)
    for side, options in ((8191, {}), (8192, {"max_level": 0}), (8192, {"max_workspace": 2**20})):
        assert choose(cube(F64, side), card(capability), request._replace(**options)) == [CUBLAS]


def test_bf16_on_turing_goes_to_cublas_and_a_level_is_refused():
    assert choose(cube(BF16, 16384), card(75), Request()) == [CUBLAS]
    with pytest.raises(ScheduleError, match="no generated bf16 kernel at level 1 for turing"):
        first_choice(cube(BF16, 16384), card(75), Request(level=1))


@pytest.mark.parametrize("dtype", [BF16, F32], ids=str)
def test_ranking_m_in_steps_loses_next_to_nothing(dtype):
    draws, request = random.Random(0), Request(max_level=1)
    for _ in range(30):
        problem = Problem.row_major(dtype, draws.randrange(1, 12000), 8192, draws.choice([2048, 8192]))
        ranked = [
            each
            for each in candidates(problem, H100, request, with_losers=True)
            if each.workspace_bytes <= usual_cap(problem)
        ]
        seconds = {each.kernel: each.seconds / (1 if each.kernel else MIN_SPEEDUP) for each in ranked}
        assert seconds[first_choice(problem, H100, request)] <= 1.005 * min(seconds.values()), problem
