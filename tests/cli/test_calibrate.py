"""`subcuber calibrate`, the file that it stores, and what reads that file."""

import json
import logging

import pytest
from choice.published_cards import H800

from subcuber.blas.replies import profile_of
from subcuber.blas.wire import Card
from subcuber.calls.launchers import Launchers
from subcuber.choice import calibrations
from subcuber.choice.calibrations import calibration_path, store_calibration
from subcuber.choice.probes import probes_for
from subcuber.runtime import trials
from subcuber.runtime.calibrator import measure_rates
from subcuber.runtime.driver.device import get_device
from subcuber.runtime.timing import Timing
from subcuber.spec import F16, F32, Problem, Request
from subcuber.spec.profile import H100


@pytest.fixture
def h800(fake_gpu):
    """Gives the file of its profile."""
    fake_gpu.name, fake_gpu.f64_ratio = H800.name, 64
    return calibration_path(H800.unmeasured)


def test_calibrate_launches_each_probe_and_later_programs_choose_by_its_times(run, fake_gpu, h800, monkeypatch):
    probes = sorted(probes_for(get_device().profile), key=lambda probe: probe.trial.problem.dtype.size)
    times = (1000 * probe.predicted_seconds(H800.profile) for probe in probes)

    def race(device, workloads, effort):
        for workload in workloads:
            before = len(fake_gpu.work)
            workload.run(1)
            assert len(fake_gpu.work) > before
        return [Timing((next(times),), 1, False) for _ in workloads]

    monkeypatch.setattr(trials, "race", race)
    monkeypatch.setattr(trials, "compile_many", lambda *_: {})
    monkeypatch.setattr(trials.DeviceBuffer, "fill_with", lambda *_: None)
    assert "runs cuBLAS: the cost model has no measurements" in run("explain", "--m=4096")[1]
    status, out, err = run("calibrate")
    assert status == 0 and str(h800) in out, err
    stored = json.loads(h800.read_text())
    assert stored["format"] == 1
    assert stored["rates"] == {rate: pytest.approx(values, rel=0.01) for rate, values in H800.calibration.items()}
    fake_gpu.forget()
    assert "runs hopper_f32_halves_" in run("explain", "--m=4096")[1].splitlines()[0]
    assert f"profile   {h800}\n" in run("doctor")[1]


def test_doctor_names_the_shipped_profile_and_its_gains(run, fake_gpu):
    out = run("doctor")[1]
    assert "profile   the shipped rates" in out and "bf16 1, f32 3." in out


def test_run_reads_the_same_profile_and_another_card_does_not(h800):
    store_calibration(H800.unmeasured, H800.calibration)
    whole, part = (profile_of(Card(H800.name, 9, 0, count, 2_619_000, 5120, 64)) for count in (132, 60))
    assert (whole.source, part.source) == (str(h800), None)


def test_equal_cards_share_a_stored_profile(h800):
    store_calibration(H800.unmeasured, H800.calibration)
    assert get_device(0).profile is get_device(1).profile and get_device(0).profile.source == str(h800)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_profile_that_an_editor_saved_is_the_same(h800, encoding):
    store_calibration(H800.unmeasured, H800.calibration)
    h800.write_text(h800.read_text(), encoding=encoding, newline="\r\n")
    assert get_device().profile.rates == H800.profile.rates


def with_f64_rate(value):
    return json.dumps(
        {"format": 1, "rates": H800.calibration | {"engine": H800.calibration["engine"] | {"f64": value}}}
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 1, "ra', "cannot be read"),
        ('{"format": 2}', "not a profile of format 1"),
        ("[]", "not a profile of format 1"),
        ('{"format": 1, "rates": []}', "rates.cublas.bf16"),
        *((with_f64_rate(value), "rates.engine.f64") for value in (0, "1e9", True, float("nan"), 10**400)),
    ],
    ids=lambda value: value[-24:],
)
def test_a_damaged_profile_is_passed_over_reported_and_kept(run, h800, text, cause):
    h800.write_text(text)
    assert not get_device().profile.is_measured and cause in run("doctor")[1]
    status, _, err = run("calibrate")
    assert status == 1 and cause in err and h800.read_text() == text


def test_a_card_with_no_profile_says_so_once_when_one_might_help(h800, caplog):
    def lines_after(dtype, side, **options):
        Launchers(Problem.row_major(dtype, side, side, side), get_device(), Request(**options), None)
        return sum("`subcuber calibrate`" in message for message in caplog.messages)

    calibrations._suggest_once.cache_clear()
    with caplog.at_level(logging.INFO, "subcuber"):
        assert [lines_after(F32, 64), lines_after(F16, 4096), lines_after(F32, 4096, level=0)] == [0, 0, 0]
        assert [lines_after(F32, 4096), lines_after(F32, 2048)] == [1, 1]


@pytest.mark.gpu
def test_every_probe_runs_on_the_card(device):
    """No rate may end at a limit of the search, which is where a probe that computed nothing would put it."""
    for rate, values in measure_rates(device, device.profile).items():
        for kind, value in values.items():
            assert 2.0**-11 < value / getattr(H100.rates[kind], rate) < 2.0**4, (rate, kind)
