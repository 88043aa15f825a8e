"""Builds the library of library/ with the host's C++ compiler, once, into the cache."""

import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from subcuber.errors import ToolchainError
from subcuber.files import write_atomically
from subcuber.runtime.compiling.cache import cache_directory, read_entry, write_entry

PACKAGE = Path(__file__).parents[1]
# The library shares an export's launcher. Each file is listed under the name that it is included by.
SOURCES = {
    **{path.name: path for path in sorted(PACKAGE.glob("blas/library/*.*"))},
    **{f"subcuber/host/{path.name}": path for path in sorted(PACKAGE.glob("export/host/*.*"))},
    **{f"kernels/{path.name}": path for path in sorted(PACKAGE.glob("blas/kernels/*.cuh"))},
    "subcuber/core/params.cuh": PACKAGE / "include/subcuber/core/params.cuh",
    "subcuber.h": PACKAGE / "export/templates/subcuber.h",
}
# With a shared C++ runtime, every process would load the system's ahead of a newer one that it brings along.
FLAGS = ("-std=c++17", "-O2", "-fPIC", "-shared", "-pthread", "-static-libstdc++", "-static-libgcc", "-s")


def host_compiler() -> list[str]:
    try:
        words = shlex.split(os.environ.get("CXX", "")) or ["g++"]
    except ValueError as error:
        raise ToolchainError(f"CXX is not a command: {error}") from None
    if not (program := shutil.which(words[0])):
        raise ToolchainError(f"the C++ compiler {words[0]} was not found: install g++, or name another in CXX")
    return [os.path.abspath(program), *words[1:]]


def library_path() -> Path:
    """Where the library lies once it is built."""
    digest = hashlib.sha256(repr((FLAGS, platform.machine(), os.confstr("CS_GNU_LIBC_VERSION"))).encode())
    for name, path in SOURCES.items():
        digest.update(name.encode() + path.read_bytes())
    try:
        folder = cache_directory().absolute()
    except RuntimeError:
        raise ToolchainError("this user has no home: set SUBCUBER_CACHE_DIR to a folder") from None
    if re.search("[ :]", str(folder)):
        raise ToolchainError(
            f"LD_PRELOAD cannot name a file in {folder}, since it splits at spaces and colons: "
            "set SUBCUBER_CACHE_DIR to a folder with neither"
        )
    return folder / f"{digest.hexdigest()}.so"


def built_library() -> Path:
    """A damaged library would crash the command, so the file is held against a cache entry, which has a checksum."""
    path = library_path()
    if (content := read_entry(path.stem)) is None:
        write_entry(path.stem, content := _compile())
    try:
        if not path.is_file() or path.read_bytes() != content:
            write_atomically(path, content)
    except OSError as error:
        raise ToolchainError(f"{path.parent}: {error.strerror}: set SUBCUBER_CACHE_DIR to another folder") from None
    return path


def header_flags() -> list[str]:
    from cuda import pathfinder  # only a build needs these, and they are slow to load

    from subcuber.runtime.compiling.toolchain import INSTALL_HINT, find_toolchain

    if (cublas := pathfinder.find_nvidia_header_directory("cublas")) is None:
        raise ToolchainError(f"cuBLAS's headers were not found: {INSTALL_HINT}")
    headers = find_toolchain().headers
    return [f"-I{folder}" for folder in (cublas, headers["cudart"], headers["crt"], headers["cccl"])]


def _compile() -> bytes:
    command = [*host_compiler(), *FLAGS, "-I.", *header_flags(), "entry_points.cpp"]
    command += ["-Wl,--version-script=exports.map,--no-undefined", "-ldl", "-o", "library.so"]
    with tempfile.TemporaryDirectory() as folder:
        for name, path in SOURCES.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, Path(folder, name))
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            log = done.stderr.decode(errors="replace")
            cause = next(iter(re.findall(r".*(?:error|cannot find).*", log)), f"exit status {done.returncode}")
            error = ToolchainError(f"{command[0]} could not build the library: {cause}")
            error.add_note(log)
            raise error
        return Path(folder, "library.so").read_bytes()
