"""Compiles CUDA source with NVRTC, through the cache. Needs no GPU."""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from subcuber.codegen.source import compiler_options, generate_source
from subcuber.errors import ToolchainError
from subcuber.plan.ir import Plan
from subcuber.runtime.compiling.cache import read_entry, write_entry
from subcuber.runtime.compiling.toolchain import find_toolchain
from subcuber.runtime.compiling.workers import run_worker

# CCCL 3 unrolls its type lists with nested macros. At its own limit of 16, that is half of the time for all headers.
OPTIONS = ("-std=c++17", "-default-device", "-DNDEBUG", "-D_CCCL_META_UNROLL_LIMIT=2", "--ptxas-options=-v")
THREADS = "16"  # enough for each function of a source. It is in the cache's key, so it does not follow the cores
SERIALIZED_WGMMA = re.compile(r".*wgmma.mma_async instructions are serialized.*")


class Resources(NamedTuple):
    registers: int
    spill_bytes: int


class Binary(NamedTuple):
    cubin: bytes
    log: str
    was_cached: bool

    @property
    def resources(self) -> dict[str, Resources]:
        """What each kernel function takes, by its name."""
        pattern = r"Compiling entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
        found = re.findall(pattern, self.log, re.DOTALL)
        return {name: Resources(int(registers), int(spills)) for name, spills, registers in found}


Compiler = Callable[[str, Sequence[str]], Binary]  # stands in for `run_nvrtc`


def plan_options(plan: Plan) -> list[str]:
    variables = ("PRESUM_LEVEL_2_SPLIT_COMPILE", "SPLIT_COMPILE")[plan.kernel.level < 2 :]
    threads = next(filter(None, map(os.environ.get, variables)), THREADS)
    if not threads.isdecimal():
        raise ToolchainError(f"{' and '.join(variables)} must be a number of threads, not {threads!r}")
    return [*compiler_options(plan), f"--split-compile={threads}"]


def flags_for(target: str, options: Sequence[str]) -> list[str]:
    return [f"-arch={target}", *OPTIONS, *options]


def compile_plan(plan: Plan, target: str, compiler: Compiler | None = None) -> Binary:
    return compile_source(generate_source(plan), target, plan_options(plan), compiler)


def compile_source(source: str, target: str, options: Sequence[str] = (), compiler: Compiler | None = None) -> Binary:
    toolchain = find_toolchain()
    toolchain.check_target(target)
    flags = flags_for(target, options)
    key = hashlib.sha256("\0".join([toolchain.digest, *flags, source]).encode()).hexdigest()
    if entry := read_entry(key):
        log, _, cubin = entry.partition(b"\0")
        return Binary(cubin, log.decode(), was_cached=True)
    binary = (compiler or run_nvrtc)(source, [*flags, *toolchain.flags])
    if serialized := SERIALIZED_WGMMA.search(binary.log):
        raise ToolchainError(f"the main loop would run at a fraction of its speed: {serialized[0]}")
    write_entry(key, binary.log.encode() + b"\0" + binary.cubin)
    return binary


def run_nvrtc(source: str, flags: Sequence[str], stop: threading.Event | None = None) -> Binary:
    failure, raw_log, cubin = run_worker(find_toolchain().library, source, flags, stop)
    log = raw_log.decode(errors="replace").replace("\0", "")
    if failure:
        error = ToolchainError(f"NVRTC failed: {next(iter(re.findall(r'.*(?:error|fatal).*', log)), failure)}")
        error.add_note(log)
        raise error
    return Binary(cubin, log, was_cached=False)
