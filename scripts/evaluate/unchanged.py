"""Times the whole programs by the host's clock: alone, after `convert`, and under `subcuber run`.

Run as a module, it is a process that times them. The ways take turns at each step, since a host's speed changes.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import torch

import subcuber.torch
from scripts.evaluate.programs import PROGRAMS, Program
from scripts.evaluate.step import Row, Setting, Step

ALONE, CONVERTED, UNDER_RUN = "alone", "convert", "subcuber run"
QUICK = ("f32 language model, training", "f32 similarity search", "f64 polar decomposition")
SAMPLES = 4096
LEAST_SPEEDUP, TOLERANCE = 0.85, 0.15  # hosts differ more than cards do


def program_steps(setting: Setting) -> Iterator[Step]:
    yield Step("programs", partial(_measure, QUICK if setting.is_quick else list(PROGRAMS), setting), repeats=True)


def _from_both_processes(names: Sequence[str], setting: Setting) -> list[dict[str, Any]]:
    """Two pipes join them in a ring, around which they pass the turn."""
    prefixes = {ALONE: [], UNDER_RUN: [sys.executable, "-m", "subcuber", "run", "--"]}
    pipes, processes = [os.pipe(), os.pipe()], []
    with tempfile.TemporaryDirectory() as folder:
        for (way, prefix), own, other in zip(prefixes.items(), pipes, reversed(pipes), strict=True):
            ends, place = (own[0], other[1]), "cuda" if setting.device else "cpu"
            command = [sys.executable, "-m", __name__, json.dumps([folder, way, names, setting.is_tiny, place, ends])]
            processes.append(subprocess.Popen([*prefix, *command], cwd=Path(__file__).parents[2], pass_fds=ends))
        for end in (*pipes[0], *pipes[1]):
            os.close(end)
        if failed := [way for way, process in zip(prefixes, processes, strict=True) if process.wait()]:
            raise click.ClickException(f"the programs failed ({', '.join(failed)})")
        return [json.loads(Path(folder, way).read_text()) for way in prefixes]


def _measure(names: Sequence[str], setting: Setting) -> list[Row]:
    plain, under_run = _from_both_processes(names, setting)
    rows: list[Row] = []
    for name, ways in plain.items():
        seconds_alone, expected = ways.pop(ALONE)
        for way, (seconds, sample) in (ways | under_run[name]).items():
            x, y = torch.tensor([expected, sample], dtype=torch.float64)
            rows.append(
                {
                    "label": f"{name}, converted" if way == CONVERTED else name,
                    "speedup": seconds_alone / seconds if setting.is_timed else None,
                }
                | {"least_speedup": LEAST_SPEEDUP, "tolerance": TOLERANCE, "median_ms": 1e3 * seconds}
                | {"distance": float((x - y).norm() / x.norm()), "most_distance": 1e-4 if "f32" in name else 1e-11}
            )
    return rows


def _timed(programs: Mapping[str, Program], pass_turn: Callable[[], None]) -> dict[str, tuple[float, list[float]]]:
    """For each way, the median time of a step after the first, which compiles, and some of the last one's result."""
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    seconds: dict[str, list[float]] = {way: [] for way in programs}
    results = {}
    for _ in range(1 + max(program.timed_steps for program in programs.values())):
        for way, program in programs.items():
            wait()
            start, results[way] = time.perf_counter(), program.step()
            wait()
            seconds[way].append(time.perf_counter() - start)
        pass_turn()
    return {way: (statistics.median(seconds[way][1:]), _sample(results[way])) for way in programs}


def _sample(result: torch.Tensor) -> list[float]:
    numbers = (torch.view_as_real(result) if result.is_complex() else result).flatten()
    largest = numbers.abs().max()  # of a sparse result, the samples may all be 0
    return [float(largest), *numbers[:: len(numbers) // SAMPLES | 1].tolist()]


def _time_all(folder: str, way: str, names: Sequence[str], is_tiny: bool, place: str, ends: Sequence[int]) -> None:
    torch.set_default_device(place)
    results, (incoming, outgoing) = {}, ends

    def pass_turn() -> None:
        os.write(outgoing, b".")
        os.read(incoming, 1)

    def started(name: str) -> Program:
        torch.manual_seed(0)
        return PROGRAMS[name](Setting(None, is_tiny=is_tiny).side)

    def ways_of(name: str) -> dict[str, Program]:
        program = started(name)
        if way == ALONE and program.model and (converted := started(name)).model:
            subcuber.torch.convert(converted.model)
            return {way: program, CONVERTED: converted}
        return {way: program}

    if way != ALONE:
        os.read(incoming, 1)
    for name in names:
        try:
            programs = ways_of(name)
        except ModuleNotFoundError as missing:
            click.echo(f"{name}: skipped, since {missing.name} is not installed", err=True)
            continue
        results[name] = _timed(programs, pass_turn)
        del programs
        torch.cuda.empty_cache()
    Path(folder, way).write_text(json.dumps(results))


if __name__ == "__main__":
    _time_all(*json.loads(sys.argv[1]))
