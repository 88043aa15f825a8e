"""Tiers, the strict switch, the fixtures that folders share, and what the `gpu` marker means."""

import shutil
import subprocess
from typing import NamedTuple

import pytest

from subcuber.choice import calibrations, tunings
from subcuber.errors import NoDeviceError
from subcuber.runtime.driver.device import get_device

TIERS = ("smoke", "extended", "full")
FAMILIES = ("volta", "ampere", "hopper")


def pytest_addoption(parser):
    parser.addoption("--tier", choices=TIERS, default="smoke", help="how many kernels, layouts and sizes to test")
    parser.addoption("--kernel-regex", default="", help="test only the kernels whose names match")
    parser.addoption("--strict-kernels", action="store_true", help="a skipped or refused kernel case fails")
    parser.addoption("--rewrite-golden", action="store_true", help="accept a change to the generated sources")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            get_device()
        except NoDeviceError as error:
            pytest.skip(f"needs a GPU: {error}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("strict_kernels") and any(map(item.get_closest_marker, FAMILIES)):
        report.outcome, report.longrepr = "failed", f"--strict-kernels: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def tool():
    """Runs a build tool and returns its output. Skips the test where there is no such tool."""

    def run(program, *arguments):
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run_main(capsys):
    """Runs a command's `main` in this process. An uncaught error fails the test."""

    def run(main, *arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def binary(tmp_path):
    """A file whose scheme holds only modulo 2."""
    (path := tmp_path / "binary.txt").write_text("C11 = (A11 + A12)(B11 + B21) + A11 B21 + A12 B11\n")
    return path


@pytest.fixture
def device():
    return get_device()


@pytest.fixture
def fake_gpu(monkeypatch):
    """The stand-in for the driver and cuBLAS, in place of the real ones."""
    from runtime.fake_driver import FakeDriver  # loading cuBLAS's bindings is slow

    fake = FakeDriver()
    fake.install(monkeypatch)
    yield fake
    fake.forget()


@pytest.fixture(autouse=True)
def tuning_file(tmp_path_factory, monkeypatch):
    """No test sees or changes the developer's own."""
    path = tmp_path_factory.mktemp("tuning") / "tuning.json"
    monkeypatch.setenv("SUBCUBER_TUNING_FILE", str(path))
    tunings._entries_of_process.cache_clear()
    calibrations.card_profile.cache_clear()
    return path
