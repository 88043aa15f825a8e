"""Times the whole programs by the host's clock: alone, after `convert`, and under `subcuber run`.

Run as a module, it is the process that times them.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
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
    yield Step("programs", partial(_measure, QUICK if setting.is_quick else list(PROGRAMS), setting))


def _measure(names: Sequence[str], setting: Setting) -> list[Row]:
    results: dict[str, dict[str, Any]] = {}
    for prefix, way in (([], ALONE), ([sys.executable, "-m", "subcuber", "run", "--"], UNDER_RUN)):
        with tempfile.NamedTemporaryFile() as file:
            arguments = json.dumps([file.name, way, names, setting.is_tiny, "cuda" if setting.device else "cpu"])
            if subprocess.run(
                [*prefix, sys.executable, "-m", __name__, arguments], cwd=Path(__file__).parents[2]
            ).returncode:
                raise click.ClickException(f"the programs failed ({way})")
            for name, ways in json.loads(Path(file.name).read_text()).items():
                results.setdefault(name, {}).update(ways)
    rows: list[Row] = []
    for name, ways in results.items():
        seconds_alone, expected = ways.pop(ALONE)
        for way, (seconds, sample) in ways.items():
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


def _timed(programs: Mapping[str, Program]) -> dict[str, tuple[float, list[float]]]:
    """For each way, the median time of a step after the first, which compiles, and some of the last one's result.

    The ways take turns, since a host's speed drifts.
    """
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    seconds: dict[str, list[float]] = {way: [] for way in programs}
    results = {}
    for _ in range(1 + max(program.timed_steps for program in programs.values())):
        for way, program in programs.items():
            wait()
            start, results[way] = time.perf_counter(), program.step()
            wait()
            seconds[way].append(time.perf_counter() - start)
    return {way: (statistics.median(seconds[way][1:]), _sample(results[way])) for way in programs}


def _sample(result: torch.Tensor) -> list[float]:
    numbers = (torch.view_as_real(result) if result.is_complex() else result).flatten()
    largest = numbers.abs().max()  # of a sparse result, the samples may all be 0
    return [float(largest), *numbers[:: len(numbers) // SAMPLES | 1].tolist()]


def _time_all(file: str, way: str, names: Sequence[str], is_tiny: bool, place: str) -> None:
    torch.set_default_device(place)
    results = {}

    def started(name: str) -> Program:
        torch.manual_seed(0)
        return PROGRAMS[name](Setting(None, is_tiny=is_tiny).side)

    def ways_of(name: str) -> dict[str, Program]:
        program = started(name)
        if way == ALONE and program.model and (converted := started(name)).model:
            subcuber.torch.convert(converted.model)
            return {way: program, CONVERTED: converted}
        return {way: program}

    for name in names:
        try:
            programs = ways_of(name)
        except ModuleNotFoundError as missing:
            click.echo(f"{name}: skipped, since {missing.name} is not installed", err=True)
            continue
        results[name] = _timed(programs)
        del programs
        torch.cuda.empty_cache()
    Path(file).write_text(json.dumps(results))


if __name__ == "__main__":
    _time_all(*json.loads(sys.argv[1]))
