import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import pytest
from blas.calls import LEVEL3, ROUTINES, Result, arguments
from blas.stand_ins.driver import Driver
from blas.stand_ins.program import GETTERS
from cuda import pathfinder

from subcuber.blas.building import built_library
from subcuber.blas.preloading import preloading
from subcuber.blas.server import Server
from subcuber.blas.stats import Outcome, Stats

STAND_INS = Path(__file__).with_name("stand_ins")


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory, tool):
    """A folder with the driver, cuBLAS 11 to 13, and a cuBLASLt that leaves its descriptors to the real one."""
    folder = tmp_path_factory.mktemp("stand_ins")

    def build(file, names, version, property_name, *flags):
        (folder / "versions.map").write_text(f"{file} {{ global: *; }};")
        macros = {"NAMES": " ".join(f"F({name})" for name in names), "VERSION": version, "PROPERTY": property_name}
        flags += (f"-Wl,-soname,{file},--version-script={folder / 'versions.map'}", "-shared", "-fPIC")
        tool("gcc", STAND_INS / "forwarding.c", *(f"-D{k}={v}" for k, v in macros.items()), *flags, "-o", folder / file)

    build("libcuda.so.1", [name for name in dir(Driver) if name.startswith("cu")], 13, "unused")
    for version in (11, 12, 13):
        build(f"libcublas.so.{version}", [*ROUTINES, *LEVEL3, *GETTERS], version, "cublasGetProperty")
    real = Path(pathfinder.load_nvidia_dynamic_lib("cublasLt").abs_path)
    linking = ("-DHAS_REAL_DESCRIPTORS", "-Wl,--no-as-needed", real, f"-Wl,-rpath,{real.parent}")
    build("libcublasLt_stand_in.so", ["cublasLtMatmul"], 13, "cublasLtGetProperty", *linking)
    tool("g++", "--version")
    built_library()
    return folder


class CountingServer(Server):
    requests = 0

    def reply(self, request):
        self.requests += 1
        return super().reply(request)


@pytest.fixture
def server(fake_gpu):
    """With `fake_gpu`, a kernel's cubin is its source."""
    server = CountingServer(None, Stats())
    server.start()
    yield server
    server.stop()
    os.close(server.stats.file)


class Program:
    """Drives stand_ins/program.py."""

    def __init__(self, stand_ins, cublas, environment, prefix=()):
        command = [*prefix, sys.executable, "-S", "-m", "blas.stand_ins.program"]
        self.process = subprocess.Popen(
            [*command, stand_ins / "libcuda.so.1", stand_ins / cublas],
            env={**environment, "PYTHONPATH": os.pathsep.join(map(str, STAND_INS.parents[1:3]))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def ask(self, method, *values):
        pickle.dump((method, values), self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def call(self, routine="cublasSgemm_v2", threads=1, **changes):
        return Result(*self.ask("call", routine, arguments(routine, **changes), threads))

    def set(self, **values):
        for name, value in values.items():
            self.ask("set", name, value)

    def setenv(self, name, value):
        self.ask("setenv", name, value)

    def soon_has_no(self, name):
        """Whether the driver's attribute becomes empty."""
        deadline = time.monotonic() + 30
        while self.ask("get", name) and time.monotonic() < deadline:
            time.sleep(0.05)
        return not self.ask("get", name)


@pytest.fixture
def start_program(stand_ins, server):
    """Under the library, unless `prefix` is a command that sees to that."""
    started = []

    def start(cublas="libcublas.so.13", prefix=()):
        environment = {**os.environ, "LD_LIBRARY_PATH": str(stand_ins)} if prefix else preloading(os.environ, server)
        started.append(Program(stand_ins, cublas, environment, prefix))
        return started[-1]

    yield start
    for each in started:
        with each.process:
            each.process.kill()


@pytest.fixture
def program(start_program):
    return start_program()


@pytest.fixture
def reasons(server):
    """Why calls were passed on, since the last look."""
    seen = set()

    def look():
        counts = set(server.stats.counts())
        new = counts - seen
        seen.update(counts)
        return " | ".join(count.reason for count in new if count.outcome is not Outcome.TAKEN)

    return look
