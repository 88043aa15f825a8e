"""How long one kernel takes to compile: in NVRTC alone, and as `subcuber compile` with an empty cache, then again."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, largest, numbers, where
from subcuber.codegen.source import generate_source
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.compiling.compiler import flags_for, plan_options, run_nvrtc
from subcuber.runtime.compiling.toolchain import find_toolchain
from subcuber.runtime.driver.device import Device
from subcuber.spec.gpus import gpu_named

KERNELS = (
    "hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256",
    "hopper_f64_residue_sw_kernel_presum_128x256",
    "hopper_f32_residue_strassen_kernel_presum_level_2_128x256",  # the slowest that is built in
)
COUNTS = {Scale.TINY: 1, Scale.QUICK: 1, Scale.FULL: len(KERNELS)}
COLD_LIMIT_SECONDS, NVRTC_LIMIT_SECONDS = 30, 15


def steps(scale: Scale, device: Device | None) -> Iterator[Trial]:
    return (Trial(name, partial(_measure, name)) for name in KERNELS[: COUNTS[scale]])


def _measure(name: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "cache")
        command = [sys.executable, "-m", "subcuber", "compile", f"--kernel={name}", f"--output={folder}"]

        def run(state: str) -> dict[str, Any]:
            start = time.perf_counter()
            environment = os.environ | {"SUBCUBER_CACHE_DIR": str(cache)}
            done = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
            seconds, compiles = time.perf_counter() - start, done.stderr.count("] compiled")
            return {"cache": state, "seconds": seconds, "compiles": compiles, "cores": len(os.sched_getaffinity(0))}

        return [run("cold"), run("warm"), {"cache": "NVRTC alone", "seconds": _nvrtc_seconds(name), "cores": 2}]


def _nvrtc_seconds(name: str) -> float:
    """Times the compile on two cores."""
    plan, cores = derive_plan(find_kernel(name)), os.sched_getaffinity(0)
    source, flags = generate_source(plan), flags_for(gpu_named(plan.kernel.schedule.gpu).target, plan_options(plan))
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        start = time.perf_counter()
        run_nvrtc(source, [*flags, *find_toolchain().flags])
        return time.perf_counter() - start
    finally:
        os.sched_setaffinity(0, cores)


def draw(rows: Sequence[Record], figure: Figure) -> None:
    names = [row["step"] for row in where(rows, cache="cold")]
    figure.set_size_inches(9, 1.6 + 0.4 * len(names))
    figure.suptitle("Planning, proving and compiling one kernel")
    axes = figure.add_subplot()
    for state in ("cold", "warm"):
        axes.barh(names, numbers(rows, "seconds", cache=state), label=f"the whole command, with a {state} cache")
    alone = where(rows, cache="NVRTC alone")
    axes.plot(numbers(alone, "seconds"), [row["step"] for row in alone], "k|", markersize=14, label="NVRTC alone")
    axes.set_xlabel("seconds")
    axes.tick_params(axis="y", labelsize=8)
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    # The tiny scale is for busy CI machines, where a time says little.
    timed = [] if rows[0]["scale"] == Scale.TINY else rows
    yield Claim(
        "seconds in NVRTC, on two cores", largest(timed, "seconds", cache="NVRTC alone"), at_most=NVRTC_LIMIT_SECONDS
    )
    yield Claim("seconds for the whole command", largest(timed, "seconds", cache="cold"), at_most=COLD_LIMIT_SECONDS)
    yield Claim("compiles with a warm cache", largest(rows, "compiles", cache="warm"), at_most=0)


EXPERIMENT = Experiment("compile_time", steps, draw, claims, needs_gpu=False)
