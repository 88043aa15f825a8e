"""The kernel cache, mostly from fresh processes."""

import os
import subprocess
import sys

import pytest

from subcuber.runtime.compiling import cache
from subcuber.runtime.compiling.compiler import compile_source, run_nvrtc

# The cache treats every source alike, and an empty kernel keeps sixteen compiles short.
COMPILE = """
import hashlib
from subcuber.runtime.compiling.compiler import compile_source
for name in ("first", "second"):
    binary = compile_source(f'extern "C" __global__ void {name}() {{}}', "sm_90a")
print(hashlib.sha256(binary.cubin).hexdigest(), binary.was_cached)
"""

MULTIPLY = """
import hashlib, sys
import cupy, numpy, subcuber
from subcuber.runtime.compiling import compiler
if sys.argv[1] == "warm":
    del compiler.run_worker
a = cupy.asarray(numpy.random.default_rng(0).standard_normal((1024, 1024)))
print(hashlib.sha256(subcuber.matmul(a, a, level=1).get().tobytes()).hexdigest())
"""


def start(script, *arguments, **variables):
    """A variable of None is unset."""
    environment = {name: str(value) for name, value in {**os.environ, **variables}.items() if value is not None}
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.split(), errors


@pytest.mark.slow
def test_sixteen_processes_share_one_empty_cache_and_a_truncated_entry_is_rebuilt(tmp_path):
    racers = [start(COMPILE, SUBCUBER_CACHE_DIR=tmp_path) for _ in range(16)]
    (digest,) = {finish(racer)[0][0] for racer in racers}
    entries = {path: path.stat().st_size for path in tmp_path.iterdir()}
    assert len(entries) == 2
    for path, size in entries.items():
        os.truncate(path, size // 2)
    assert finish(start(COMPILE, SUBCUBER_CACHE_DIR=tmp_path))[0] == [digest, "False"]
    assert finish(start(COMPILE, SUBCUBER_CACHE_DIR=tmp_path))[0] == [digest, "True"]


@pytest.mark.gpu
def test_a_second_process_compiles_nothing_and_gives_equal_bits(tmp_path):
    pytest.importorskip("cupy")
    cold, _ = finish(start(MULTIPLY, "cold", SUBCUBER_CACHE_DIR=tmp_path))
    assert any(tmp_path.iterdir())
    assert finish(start(MULTIPLY, "warm", SUBCUBER_CACHE_DIR=tmp_path))[0] == cold


@pytest.mark.parametrize("home", ["unwritable", "unset"])
def test_no_usable_home(tmp_path, home):
    (tmp_path / "file").touch()  # nothing can be made below a file, even by root
    # Without HOME, Python asks the user database, which does not know a container's user.
    no_user = "import pwd; pwd.getpwuid = {}.__getitem__\n"
    script, path = (no_user + COMPILE, None) if home == "unset" else (COMPILE, tmp_path / "file")
    process = start(f"import os; os.chdir({str(tmp_path)!r})\n{script}", **homeless(path))
    (_, was_cached), errors = finish(process)
    assert was_cached == "False" and errors.count("UserWarning") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def homeless(home):
    """The package is found by its absolute path, as the process leaves the current folder."""
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    return {"HOME": home, "SUBCUBER_CACHE_DIR": None, "XDG_CACHE_HOME": None, "PYTHONPATH": search_path}


def test_another_toolkit_on_cuda_path(tmp_path, other_toolkit):
    script = "from subcuber.errors import ToolchainError\ntry:\n exec(%r)\nexcept ToolchainError as e:\n print(e)"
    toolkit = other_toolkit.parent
    output, _ = finish(start(script % COMPILE, CUDA_PATH=toolkit, CUDA_HOME=toolkit, SUBCUBER_CACHE_DIR=tmp_path))
    assert output[-1] == "False" or str(other_toolkit) in " ".join(output)


@pytest.fixture
def unwritable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SUBCUBER_CACHE_DIR", str(tmp_path / "file" / "cache"))


@pytest.mark.filterwarnings("ignore:the kernel cache")
def test_with_an_unwritable_cache_a_process_compiles_each_source_once(unwritable):
    compiled = []

    def counting(source, flags):
        compiled.append(source)
        return run_nvrtc(source, flags)

    sources = [f'extern "C" __global__ void {name}() {{}}' for name in ("first", "second")]
    binaries = [compile_source(source, "sm_90a", compiler=counting) for source in sources * 2]
    assert compiled == sources
    assert binaries[2:] == [binary._replace(was_cached=True) for binary in binaries[:2]]


@pytest.mark.filterwarnings("ignore:the kernel cache")
def test_memory_is_bounded_and_keeps_what_was_used_last(unwritable, monkeypatch):
    monkeypatch.setattr(cache, "MEMORY_BYTES", 30)
    for key in "abc":
        cache.write_entry(key, key.encode() * 10)
    cache.read_entry("a")
    cache.write_entry("d", b"d" * 10)
    assert [cache.read_entry(key) for key in "abcd"] == [b"a" * 10, None, b"c" * 10, b"d" * 10]


def test_another_folder_starts_empty(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBCUBER_CACHE_DIR", str(tmp_path / "first"))
    cache.write_entry("key", b"payload")
    monkeypatch.setenv("SUBCUBER_CACHE_DIR", str(tmp_path / "second"))
    assert cache.read_entry("key") is None
