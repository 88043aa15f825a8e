"""Every way in which a program reaches cuBLAS leads through the library, and on to the right cuBLAS."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from blas.calls import arguments

from subcuber.blas.building import library_path
from subcuber.blas.preloading import preloading

CALLER, HOOK = (Path(__file__).with_name("stand_ins") / name for name in ("caller.c", "hook.c"))
MODULE = ("-shared", "-fPIC")


@pytest.fixture
def link(stand_ins, tool, tmp_path):
    def link(version, *flags):
        path = tmp_path / f"caller{version}"
        tool("gcc", CALLER, *flags, stand_ins / f"libcublas.so.{version}", f"-Wl,-rpath,{stand_ins}", "-o", path)
        return path

    return link


def output(server, *command):
    done = subprocess.run(command, env=preloading(os.environ, server), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def python(server, script, *words):
    return output(server, sys.executable, "-S", "-c", f"from ctypes import *\nimport _ctypes, sys\n{script}", *words)


def calls_seen(server):
    return sum(count.calls for count in server.stats.counts())


@pytest.mark.parametrize(
    "flags", [(), ("-fsanitize=address",), ("-Wl,-z,now,-z,relro",), ("-fno-plt",), ("-no-pie",)], ids=str
)
def test_a_linked_program_and_a_child_of_it(server, link, flags, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # that check needs ptrace
    program = link(13, *flags)
    assert output(server, "sh", "-c", '"$0" && "$0"', program) == ["cublasSgemm_v2 13"] * 2
    assert calls_seen(server) == 2


@pytest.mark.parametrize("flags", [(), ("-O2", "-fno-plt")], ids=str)
def test_each_module_reaches_its_own_cublas(server, link, flags):
    modules = [link(version, *MODULE, *flags) for version in (12, 13)]
    for mode in (os.RTLD_LOCAL, os.RTLD_GLOBAL):
        lines = python(server, f"for each in [CDLL(sys.argv[1]), CDLL(sys.argv[2], {mode})]: each.multiply()", *modules)
        assert lines == ["cublasSgemm_v2 12", "cublasSgemm_v2 13"]
    assert calls_seen(server) == 4


def test_dlsym_on_a_handle_gives_that_very_cublas(server, stand_ins):
    script = "for each in [CDLL(path, RTLD_GLOBAL) for path in sys.argv[1:]]: each.cublasDgemm_v2(*[0] * 14)"
    lines = python(server, script, *(stand_ins / f"libcublas.so.{version}" for version in (12, 13)))
    assert lines == ["cublasDgemm_v2 12", "cublasDgemm_v2 13"] and calls_seen(server) == 2


def test_a_module_and_its_cublas_can_be_unloaded_and_loaded_again(server, link):
    script = """for _ in range(20):
    (module := CDLL(sys.argv[1])).multiply()
    _ctypes.dlclose(module._handle)
    assert "caller13" not in (maps := open("/proc/self/maps").read()) and "libcublas" not in maps"""
    assert python(server, script, link(13, *MODULE)) == ["cublasSgemm_v2 13"] * 20 and calls_seen(server) == 20


@pytest.mark.parametrize("place", ["earlier", "later", "linked", "before a preloaded cuBLAS"])
def test_a_tracer_sees_each_call_once_and_so_do_we(server, link, tool, stand_ins, tmp_path, place):
    tool("gcc", HOOK, *MODULE, "-ldl", "-o", hook := tmp_path / "hook.so")
    program = link(13, *["-Wl,--no-as-needed", hook] * (place == "linked"))
    order = {"earlier": "$0:$LD_PRELOAD", "later": "$LD_PRELOAD:$0", "linked": "$LD_PRELOAD"}
    preloads = order.get(place, f"$0:{stand_ins}/libcublas.so.13:$LD_PRELOAD")
    assert output(server, "sh", "-c", f'LD_PRELOAD={preloads} exec "$1"', hook, program) == [
        "hook",
        "cublasSgemm_v2 13",
    ]
    assert calls_seen(server) == 1


def test_it_defines_no_function_of_cuda_and_needs_only_the_c_library(stand_ins, tool):
    assert tool("nm", "-D", "--defined-only", library_path()).split()[2:] == ["__gmon_start__"]
    needed = [line for line in tool("readelf", "-d", library_path()).splitlines() if "NEEDED" in line]
    assert needed and not [line for line in needed if "libcu" in line or "c++" in line]


def test_a_product_after_its_threads_destructors_is_taken(program):
    """An exit handler is in that position."""
    assert program.ask("call_around_destructors", "cublasSgemm_v2", arguments("cublasSgemm_v2")) == [0, 0]
