"""Building the library."""

import shutil

import pytest
from click.testing import CliRunner

from subcuber.blas.building import built_library, library_path
from subcuber.cli.doctor import doctor
from subcuber.errors import ToolchainError


def test_a_damaged_library_is_replaced_with_no_compiler(stand_ins, tmp_path, monkeypatch):
    good = library_path()
    shutil.copy(good.with_suffix(""), tmp_path)
    (tmp_path / good.name).write_bytes(good.read_bytes()[:1000])
    monkeypatch.setenv("SUBCUBER_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CXX", "false")
    assert built_library().read_bytes() == good.read_bytes()


@pytest.mark.parametrize(
    ("folder", "compiler", "cause"),
    [
        ("my cache", "g++", "spaces and colons"),
        ("a:b", "g++", "spaces and colons"),
        ("cache", "no-such-c++ -O1", "no-such-c.. was not found"),
        ("cache", "false", "could not build"),
        ("cache", "'g++", "CXX is not a command"),
    ],
)
def test_a_library_that_cannot_be_had_names_the_cause(tmp_path, monkeypatch, folder, compiler, cause):
    monkeypatch.setenv("SUBCUBER_CACHE_DIR", str(tmp_path / folder))
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(ToolchainError, match=cause):
        built_library()


def test_doctor_tells_of_the_build(stand_ins, tmp_path, monkeypatch):
    def line():
        return next(each for each in CliRunner().invoke(doctor).output.splitlines() if each.startswith("run "))

    assert "is built" in line()
    monkeypatch.setenv("SUBCUBER_CACHE_DIR", str(tmp_path))
    assert "will build its library once" in line()
    monkeypatch.setenv("CXX", "no-such-c++")
    assert "install g++" in line()
