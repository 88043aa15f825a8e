"""Races `subcuber.matmul` against PyTorch on the same tensors, and measures the errors of both."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import subcuber
from scripts.evaluate.errors import Reference
from scripts.evaluate.operands import OPERANDS, normal
from scripts.evaluate.step import Row, Setting, Step
from subcuber.calls.options import make_request
from subcuber.choice.chooser import candidates, kernel_for_pack
from subcuber.kernels.planner import draft_plan
from subcuber.plan.guard import marked_share
from subcuber.runtime.compiling.build import Build
from subcuber.runtime.driver.device import Device
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.params import Pointers
from subcuber.runtime.timing import SWING_MS, Effort, Workload, race
from subcuber.spec import DType, Kernel, Problem
from subcuber.spec.profile import INTERPRETER

Options = Mapping[str, Any]  # `matmul`'s, and `packed`
HEAT_MS = 500  # or the first turn would have a cooler card than the others
LEAST_SPEEDUP, LEAST_ON_ANY_DATA = 0.95, 0.85  # what a default call promises
TOLERANCE = 0.05  # under the published speed-up


class Race(NamedTuple):
    dtype: DType
    sides: tuple[int, int, int]  # m, n and k
    data: str = "normal"
    entrants: Sequence[Options] = ({},)
    transposes: str = "nn"
    batch: int = 1
    is_gram: bool = False  # A is then B's transpose
    turn_ms: float = SWING_MS  # a shorter turn may fall into the swing of a card at its power limit
    is_quick: bool = False  # the quick scale has it
    least_speedup: float | None = None  # where the manual admits less than the promise

    @property
    def name(self) -> str:
        shape = " x ".join(map(str, (self.batch, *self.sides)[self.batch == 1 :]))
        notes = ("Gram" if self.is_gram else self.transposes, self.data)
        return ", ".join([f"{self.dtype} {shape}", *(note for note in notes if note not in ("nn", "normal"))])

    def problem(self, setting: Setting) -> Problem:
        m, n, k = map(setting.side, self.sides)
        return Problem.dense(self.dtype, m, n, k, self.batch, "tn" if self.is_gram else self.transposes)


def race_steps(races: Sequence[Race], setting: Setting) -> Iterator[Step]:
    for each in (each for each in races if each.is_quick or not setting.is_quick):
        kernels = [_kernel(each, options, setting) for options in each.entrants]
        builds = [Build(kernel, each.problem(setting).layouts) for kernel in kernels if kernel]
        yield Step(each.name, partial(_measure, each, kernels, setting), builds, each.dtype, repeats=True)


def _milliseconds(calls: Sequence[Callable[[], object]], device: Device, effort: Effort) -> list[float]:
    def on_stream(call: Callable[[], object], stream: int) -> None:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
            call()

    return [timing.median_ms for timing in race(device, [Workload(partial(on_stream, each)) for each in calls], effort)]


def _kernel(entry: Race, options: Options, setting: Setting) -> Kernel | None:
    request = make_request(**_of_matmul(options))._replace(gram=entry.is_gram, packed="packed" in options)
    asked = entry.problem(setting), setting.device.profile if setting.device else INTERPRETER, request
    return kernel_for_pack(*asked) if request.packed else next(candidates(*asked)).kernel


def _of_matmul(options: Options) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key != "packed"}


def _measure(entry: Race, kernels: Sequence[Kernel | None], setting: Setting) -> list[Row]:
    problem, device, is_normal = entry.problem(setting), setting.device, entry.data == "normal"
    a, b = _operands(entry, problem, "cuda" if device else "cpu")
    reference, c = Reference(a, b), a.new_empty(*a.shape[:-1], problem.n)
    # PyTorch has no integer product on a GPU, so there the rival is its f64 one.
    left, right, out = (each.double() if entry.dtype.is_integer else each for each in (a, b, c))
    calls: list[Callable[[], Any]] = [partial(torch.matmul, left, right, out=out)]
    rows: list[dict[str, Any]] = []
    row: dict[str, Any]
    with _allowing_tf32(any("tf32" in options for options in entry.entrants)):
        cublas_error, _ = reference.errors(calls[0]())
        for options, kernel in zip(entry.entrants, kernels, strict=True):
            operand = subcuber.pack(b) if "packed" in options else b
            calls.append(partial(subcuber.matmul, a, operand, c, **_of_matmul(options)))
            error, share_of_bound = reference.errors(calls[-1]())
            label = ", ".join(f"{key}={value}" for key, value in options.items()) or "default"
            rows.append(row := {"label": label, "kernel": kernel.name if kernel else "cublas", "speedup": None})
            row |= {"rel_error": error, "cublas_error": cublas_error}
            if not options.keys() & {"accuracy", "tf32"} and entry.dtype.size > 2:
                row |= {"share_of_element_bound": share_of_bound, "most_share_of_element_bound": 1}
            if not options:
                row["least_speedup"] = entry.least_speedup or (LEAST_SPEEDUP if is_normal else LEAST_ON_ANY_DATA)
            if device and kernel and not (options or is_normal):
                row["marked_share"] = _classical_share(kernel, problem, device, a, b, c)
        if device and setting.is_timed:
            torch.cuda.empty_cache()  # the race has a stream of its own, which cannot reuse this one's workspace
            effort = Effort(
                heat_ms=HEAT_MS, settle_ms=min(entry.turn_ms / 3, 100), timed_ms=entry.turn_ms, rounds=1, warmup=0
            )
            stock, *own = _milliseconds(calls, device, effort)
            for row, time in zip(rows, own, strict=True):
                row |= {"speedup": stock / time, "median_ms": time, "tolerance": TOLERANCE}
    return list(rows)


def _operands(entry: Race, problem: Problem, place: str) -> tuple[Tensor, Tensor]:
    dtype = getattr(torch, entry.dtype.numpy_name)
    wide = dtype if entry.data == "normal" else torch.promote_types(dtype, torch.float64)
    batch = (problem.batch,) * (problem.batch > 1)
    a, b = normal(wide, place, *batch, problem.m, problem.k), normal(wide, place, *batch, problem.k, problem.n)
    a, b = (
        each.to(dtype).mT.contiguous().mT if letter == "t" else each.to(dtype).contiguous()
        for each, letter in zip(OPERANDS[entry.data](a, b), entry.transposes, strict=True)
    )
    return b.mT if entry.is_gram else a, b


def _classical_share(kernel: Kernel, problem: Problem, device: Device, a: Tensor, b: Tensor, c: Tensor) -> float | None:
    if not draft_plan(kernel, problem.layouts).is_guarded:
        return None
    launcher = Launcher(kernel, problem, device)
    workspace = a.new_zeros(launcher.workspace_bytes, dtype=torch.uint8)
    launcher(Pointers(*(each.data_ptr() for each in (a, b, c, workspace))))
    return marked_share(*workspace[:24].view(torch.int64).tolist())


@contextmanager
def _allowing_tf32(is_allowed: bool) -> Iterator[None]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high" if is_allowed else "highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
