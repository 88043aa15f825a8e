"""Building the library, and how it lives in other people's processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from subcuber.blas.building import built_library, library_path
from subcuber.blas.preloading import preloading
from subcuber.cli.doctor import doctor
from subcuber.errors import ToolchainError

CALLER = Path(__file__).with_name("stand_ins") / "caller.c"


@pytest.fixture
def link(stand_ins, tool, tmp_path):
    def link(version, *flags):
        path = tmp_path / f"caller{version}"
        tool("gcc", CALLER, stand_ins / f"libcublas.so.{version}", f"-Wl,-rpath,{stand_ins}", *flags, "-o", path)
        return path

    return link


def output(server, *command):
    done = subprocess.run(command, env=preloading(os.environ, server), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def calls_seen(server):
    return sum(count.calls for count in server.stats.counts())


@pytest.mark.parametrize("flags", [(), ("-fsanitize=address",)], ids=str)
def test_a_linked_program_and_a_child_of_it(server, link, flags, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # that check needs ptrace
    program = link(13, *flags)
    assert output(server, "sh", "-c", '"$0" && "$0"', program) == ["cublasSgemm_v2 13"] * 2
    assert calls_seen(server) == 2


def test_each_module_reaches_its_own_cublas(server, link):
    """RTLD_NEXT finds neither, or with the second in the global scope, the wrong one for the first."""
    modules = [link(version, "-shared", "-fPIC") for version in (12, 13)]
    script = "import ctypes, sys\nfor each in [ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2], {})]: each.multiply()"
    for mode in (os.RTLD_LOCAL, os.RTLD_GLOBAL):
        lines = output(server, sys.executable, "-S", "-c", script.format(mode), *modules)
        assert lines == ["cublasSgemm_v2 12", "cublasSgemm_v2 13"]
    assert calls_seen(server) == 4


def test_an_earlier_preload_stays_first(server, link, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", "libm.so.6")
    assert output(server, "sh", "-c", 'echo "$LD_PRELOAD"') == [f"libm.so.6:{library_path()}"]


def test_it_defines_only_its_routines_and_needs_only_the_c_library(stand_ins, tool):
    assert all(
        line.split()[-1].startswith(("cublas", "cudaMalloc"))
        for line in tool("nm", "-D", "--defined-only", library_path()).splitlines()
    )
    needed = [line for line in tool("readelf", "-d", library_path()).splitlines() if "NEEDED" in line]
    assert needed and not [line for line in needed if "libcu" in line or "c++" in line]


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
