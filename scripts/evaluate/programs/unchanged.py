"""Programs that know nothing of SubCuber, alone and under `subcuber run`."""

import importlib.util
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from cuda import pathfinder
from matplotlib.figure import Figure

from scripts.evaluate.experiment import Claim, Experiment, Record, Scale, Trial, largest, published, where
from scripts.evaluate.programs.ordinary import SIDE
from scripts.evaluate.style import speedup_bars
from scripts.evaluate.tensors import builds_for
from subcuber.blas.building import built_library, header_flags
from subcuber.errors import ToolchainError
from subcuber.runtime.driver.device import Device
from subcuber.spec import F32, F64, Problem
from subcuber.spec.problem import TRANSPOSES

HERE = Path(__file__).parent
C_PROGRAMS = ("c", "passed_on")
PACKAGES = {"pytorch": "torch", "cupy": "cupy", "linalg": "torch"}  # a program runs if its own is there
UPDATED_SIDE = 4096  # takes the kernels of a factorization's updates
COUNTS = {Scale.TINY: 1, Scale.QUICK: 1, Scale.FULL: None}
# The manual's speed-ups, by program and case.
FIGURES = {
    ("c", "cublasSgemm"): 3.60,
    ("c", "cublasDgemm"): 1.72,
    ("pytorch", "a @ b torch.float32"): 3.66,
    ("pytorch", "a @ b torch.float64"): 1.79,
    ("pytorch", "nn.Linear torch.float32"): 3.76,
    ("pytorch", "einsum torch.complex128"): 3.63,
    ("cupy", "a @ b float32"): 3.62,
    ("cupy", "a @ b float64"): 1.75,
    ("linalg", "solve torch.float32"): 1.19,
    ("linalg", "solve torch.float64"): 1.00,
    ("linalg", "cholesky torch.float32"): 1.38,
    ("linalg", "cholesky torch.float64"): 1.07,
    ("linalg", "qr torch.float32"): 0.98,
    ("linalg", "qr torch.float64"): 1.00,
}


def steps(scale: Scale, device: Device) -> Iterator[Trial]:
    installed = (name for name, package in PACKAGES.items() if importlib.util.find_spec(package))
    for name in [*C_PROGRAMS, *installed][: COUNTS[scale]]:
        side, forms = (UPDATED_SIDE, TRANSPOSES) if name == "linalg" else (SIDE, ("nn", "nt"))
        problems = (Problem.dense(d, side, side, side, transposes=t) for d, t in product((F32, F64), forms))
        builds = [build for problem in problems for build in builds_for(problem, device)]
        yield Trial(name, partial(_measure, name), builds, [("subcuber run", built_library)], F32)


def _measure(name: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        command = [*(_built(folder) if name in C_PROGRAMS else [sys.executable, str(HERE / "ordinary.py")]), name]
        options = [] if name == "passed_on" else ["--report"]  # counting calls has a cost of its own
        alone, _ = _results(command)
        under, errors = _results([sys.executable, "-m", "subcuber", "run", *options, "--", *command])
    report = " ".join(errors[errors.index("subcuber run:") :].split()) if options else ""
    return [
        {"label": case, "alone_ms": 1e3 * before, "median_ms": 1e3 * after, "speedup": before / after}
        | {"extra_us": 1e6 * (after - before), "check_alone": check, "check": own_check, "report": report}
        for (case, before, check), (_, after, own_check) in zip(alone, under, strict=True)
    ]


def _built(folder: str) -> list[str]:
    libraries = [Path(pathfinder.load_nvidia_dynamic_lib(name).abs_path) for name in ("cublas", "cublasLt", "cudart")]
    linking = [word for path in libraries for word in (str(path), f"-Wl,-rpath,{path.parent}")]
    program = f"{folder}/gemm"
    subprocess.run(["gcc", "-O2", *header_flags(), HERE / "gemm.c", *linking, "-lm", "-o", program], check=True)
    return [program]


def _results(command: Sequence[str]) -> tuple[list[Any], str]:
    """A program prints a line for each case: its name, its seconds, and a residual or a checksum. Then its stderr."""
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise ToolchainError(f"{' '.join(command)} failed: {done.stderr[-2000:]}")
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def draw(rows: Sequence[Record], figure: Figure) -> None:
    rows = [row for row in rows if row["step"] != "passed_on"]
    speedup_bars(figure, "Unchanged programs under subcuber run", rows, [], "speed-up over the same program alone")


def claims(rows: Sequence[Record]) -> Iterator[Claim]:
    for (name, case), figure in FIGURES.items():
        yield published(f"speed-up of {case} in {name}", largest(rows, "speedup", step=name, label=case), figure)
    passed_on = where(rows, step="passed_on")
    residuals = (float(row["check"]) / float(row["check_alone"]) for row in rows if row not in passed_on)
    yield Claim("the largest residual, over that of the program alone", max(residuals, default=None), at_most=2)
    yield Claim("microseconds more for a call that is passed on", largest(passed_on, "extra_us"), at_most=2)
    changed = sum(row["check"] != row["check_alone"] for row in passed_on) if passed_on else None
    yield Claim("such calls whose bits change", changed, at_most=0)


EXPERIMENT = Experiment("unchanged", steps, draw, claims)
