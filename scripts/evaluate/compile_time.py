"""How long NVRTC takes for the kernels that default calls use, on two cores."""

import os
import time
from collections.abc import Iterator
from functools import partial

from scripts.evaluate.step import Row, Setting, Step
from subcuber.codegen.source import generate_source
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.compiling.compiler import flags_for, plan_options, run_nvrtc
from subcuber.runtime.compiling.toolchain import find_toolchain
from subcuber.spec.gpus import HOPPER

KERNELS = (
    "hopper_f32_halves_plain_128x256",
    "hopper_f64_residue_plain_128x256",
    "hopper_f64_residue_sw_kernel_presum_128x256",
    "hopper_f64_residue_sw_kernel_presum_level_2_128x256",
)
MOST_SECONDS = 15


def compile_steps(setting: Setting) -> Iterator[Step]:
    for name in KERNELS[: 1 if setting.is_quick or setting.is_tiny else None]:
        yield Step(name, partial(_measure, name, setting))


def _measure(name: str, setting: Setting) -> list[Row]:
    plan, cores = derive_plan(find_kernel(name)), os.sched_getaffinity(0)
    source, flags = generate_source(plan), [*flags_for(HOPPER.target, plan_options(plan)), *find_toolchain().flags]
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        start = time.perf_counter()
        run_nvrtc(source, flags)
        seconds = time.perf_counter() - start
    finally:
        os.sched_setaffinity(0, cores)
    return [{"label": "NVRTC", "seconds": seconds, "most_seconds": None if setting.is_tiny else MOST_SECONDS}]
