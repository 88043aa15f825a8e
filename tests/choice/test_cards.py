"""Which profile a card gets, and what is chosen with it."""

import pytest
from choice.cards import CUBLAS, first_choice
from choice.published_cards import A100, B200, H20, H800, RTX_4090, SHEETS

from subcuber.choice.chooser import candidates, cublas_seconds
from subcuber.choice.probes import H100_CALIBRATION, fit, probes_for
from subcuber.spec import BF16, F32, F64, Family, Problem, Request
from subcuber.spec.gpus import AMPERE, HOPPER, VOLTA
from subcuber.spec.profile import H100, calibrated, profile_for


def encoding_for(profile, dtype, m, n, k):
    kernel = first_choice(Problem.row_major(dtype, m, n, k), profile, Request())
    return kernel and kernel.encoding.name


def by_name(sheet):
    return getattr(sheet, "name", str(sheet))


@pytest.mark.parametrize(
    ("name", "is_measured"),
    [
        ("NVIDIA H100 80GB HBM3", True),
        ("NVIDIA H100 80GB HBM3 MIG 3g.40gb", True),
        ("GRID H100-80C", True),
        ("NVIDIA H200", True),
        ("NVIDIA GH200 480GB", True),
        ("NVIDIA H20", False),
        ("NVIDIA H20-3e", False),
        ("NVIDIA H800", False),
        ("NVIDIA Graphics Device", False),
    ],
)
def test_the_shipped_profile_goes_by_the_card_and_not_its_capability(name, is_measured):
    assert profile_for(name, HOPPER).is_measured == is_measured


@pytest.mark.parametrize(
    ("sheet", "f32", "f64"),
    [
        (A100, "halves", "residues"),
        (RTX_4090, CUBLAS, "residues"),
        (H20, CUBLAS, "residues"),
        (H800, "halves", "residues"),
        (B200, "residues", "residues"),
    ],
    ids=by_name,
)
def test_a_profile_from_published_rates_takes_what_the_card_is_good_at(sheet, f32, f64):
    profile = sheet.profile
    assert [encoding_for(profile, dtype, 8192, 8192, 8192) for dtype in (BF16, F32, F64)] == [CUBLAS, f32, f64]
    assert [encoding_for(profile, dtype, 64, 64, 64) for dtype in (BF16, F32, F64)] == [CUBLAS] * 3


@pytest.mark.parametrize("sheet", SHEETS, ids=by_name)
def test_what_is_taken_with_no_profile_also_wins_by_the_published_rates(sheet):
    unmeasured, profile, taken = sheet.unmeasured, sheet.profile, 0
    for dtype in (F32, F64):
        for shape in ((512, 512, 512), (2048, 2048, 2048), *((8192, 8192, k) for k in (96, 256, 8192))):
            problem = Problem.row_major(dtype, *shape)
            if kernel := first_choice(problem, unmeasured, Request()):
                seconds = next(candidates(problem, profile, Request(), [kernel])).seconds
                assert 1.5 * seconds < cublas_seconds(problem, profile, Request()), problem
                taken += 1
    assert bool(taken) == (sheet is not B200)  # its capability has no peaks listed


@pytest.mark.parametrize(("sheet", "encoding"), [(H800, "residues"), (A100, "native")], ids=by_name)
def test_a_profile_does_not_change_what_a_level_means(sheet, encoding):
    problem, request = Problem.row_major(F32 if sheet is H800 else F64, 4096, 4096, 4096), Request(level=1)
    assert {first_choice(problem, each, request).encoding.name for each in (sheet.unmeasured, sheet.profile)} == {
        encoding
    }


def test_only_the_drivers_word_makes_f64_count_as_slow():
    fast, slow = (profile_for("NVIDIA H800", HOPPER, f64_ratio=ratio) for ratio in (2, 64))
    assert [encoding_for(each, F64, 4096, 4096, 4096) for each in (fast, slow)] == [CUBLAS, "residues"]


@pytest.mark.parametrize("sheet", [RTX_4090, H800], ids=by_name)
def test_decoding_is_costed_at_the_cards_own_f64_rate(sheet):
    """An element takes about 70 f64 instructions to decode, and k to multiply classically."""
    assert encoding_for(sheet.unmeasured, F64, 8192, 8192, 96) is CUBLAS
    assert [encoding_for(sheet.profile, F64, 8192, 8192, k) for k in (64, 256)] == [CUBLAS, "residues"]


def test_products_are_left_to_cublas_only_where_its_are_faster_and_the_caller_can_launch_them():
    def is_leaf(profile, **options):
        kernel = first_choice(Problem.row_major(F64, 8192, 8192, 8192), profile, Request(**options))
        return kernel.schedule.family is Family.CUBLAS_LEAF

    assert is_leaf(B200.profile)
    assert not any([is_leaf(H100), is_leaf(B200.profile, takes_leaves=False), is_leaf(B200.profile, level=1)])


@pytest.mark.parametrize("sheet", SHEETS, ids=by_name)
def test_the_probes_times_give_back_the_rates_that_they_came_from(sheet):
    probes, profile = probes_for(sheet.unmeasured), sheet.profile
    found = fit(sheet.unmeasured, probes, [probe.predicted_seconds(profile) for probe in probes])
    assert found == {rate: pytest.approx(values, rel=0.01) for rate, values in sheet.calibration.items()}


def test_a_card_with_no_halves_or_residues_has_no_probes_for_them():
    kinds = {gpu: {probe.kind for probe in probes_for(profile_for("GPU", gpu))} for gpu in (VOLTA, AMPERE)}
    assert kinds[AMPERE] - kinds[VOLTA] == {"halves", "int8"}


def test_an_h100s_own_rates_make_its_profile():
    again = calibrated(profile_for("GPU", HOPPER), H100_CALIBRATION, "a test")
    assert (again.rates, again.overheads, again.peaks) == (H100.rates, H100.overheads, None)
