"""Seeded default calls of every kind, most of which no kernel wins, against the arrays' own library."""

import importlib.util
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import click

import subcuber
from scripts.evaluate.step import Row, Setting, Step
from subcuber.runtime.arrays.base import Shape
from subcuber.spec.dtypes import dtype_named

FLOATS = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")
INTEGERS = ("int32", "int64")
VIEWS = ("dense", "dense", "dense", "transposed", "transposed", "strided", "offset")
MOST_ELEMENTS, MOST_TERMS = 7 * 10**7, 2 * 10**11
HOST_SECONDS, TURN_SECONDS, ROUNDS = 40e-6, 5e-3, 5
LONG_SECONDS = 0.1  # a call of this length is timed once


class Array(NamedTuple):
    shape: Shape
    view: str
    is_conjugated: bool = False

    def __str__(self) -> str:
        return "x".join(map(str, self.shape)) + f" {self.view}" * (self.view != "dense") + " conj" * self.is_conjugated


class SweepCall(NamedTuple):
    library: str
    dtype: str
    a: Array
    b: Array  # with the view "gram", it is a's transpose
    has_out: bool = False

    def __str__(self) -> str:
        return f"{self.library} {self.dtype}: {self.a} @ {self.b}" + ", out" * self.has_out


def _shapes(draw: random.Random) -> tuple[Shape, Shape, bool]:
    """The shapes of a and b, and whether b is a's transpose."""

    span = draw.choice([math.inf, 32])  # half of the calls are large enough that a kernel might win

    def size(most: float) -> int:
        exact = round(math.exp(draw.uniform(math.log(max(most / span, 2)), math.log(most))))
        return exact if exact < 16 or draw.random() < 0.3 else exact // 8 * 8

    m, n, k, batch, long, few = size(8192), size(8192), size(8192), size(10**5), size(2 * 10**7), size(64)
    kinds: list[tuple[Shape, Shape, bool]] = [
        ((long,), (long,), False),
        ((m, k), (k,), False),
        ((k,), (k, n), False),
        ((few, long), (long,), False),
        ((m, 1), (1, n), False),
        ((m, k), (k, n), False),
        ((m, k), (k, n), False),
        ((few, long), (long, size(64)), False),
        ((long, few), (few, size(64)), False),
        ((batch, m, k), (batch, k, n), False),
        ((batch, few, k), (k, n), False),
        ((batch, 1, k), (k, n), False),
        ((m, k), (batch, k, 1), False),
        ((m, k), (batch, k, few), False),
        ((size(8), 1, m, k), (size(16), k, n), False),
        ((m, k), (k, m), True),
        ((few, long), (long, few), True),
        ((batch, few, k), (batch, k, few), True),
    ]
    return draw.choice(kinds)


def cases(seed: int, count: int, dtypes: tuple[str, ...]) -> Iterator[SweepCall]:
    draw = random.Random(seed)
    while count:
        a, b, is_gram = _shapes(draw)
        batch = max(math.prod(a[:-2]), math.prod(b[:-2])) if len(a) < 4 else math.prod(a[:-2] + b[:-2])
        results = batch * math.prod(a[-2:-1]) * math.prod(b[1:][-1:])
        if max(math.prod(a), math.prod(b), results) > MOST_ELEMENTS or results * a[-1] > MOST_TERMS:
            continue
        dtype = draw.choice(dtypes)
        library = "cupy" if dtype in INTEGERS or (dtype != "bfloat16" and draw.random() < 0.2) else "torch"
        odds = 0.4 if library == "torch" and dtype.startswith("complex") else 0  # only PyTorch has conjugated views
        left = Array(a, draw.choice(VIEWS), draw.random() < odds)
        right = Array(b, "gram" if is_gram else draw.choice(VIEWS), draw.random() < odds)
        yield SweepCall(library, dtype, left, right, len(a) + len(b) > 2 and draw.random() < 0.2)
        count -= 1


def operands(case: SweepCall, fill: Callable[[Shape], Any]) -> tuple[Any, Any]:
    def viewed(operand: Array) -> Any:
        *outer, last = operand.shape
        if operand.view == "transposed" and outer:
            return fill((*outer[:-1], last, outer[-1])).swapaxes(-1, -2)
        if operand.view == "strided":
            return fill((*outer, 2 * last))[..., ::2]
        return fill((*outer, last + 1))[..., 1:] if operand.view == "offset" else fill(operand.shape)

    a = viewed(case.a)
    b = a.swapaxes(-1, -2) if case.b.view == "gram" else viewed(case.b)
    return a.conj() if case.a.is_conjugated else a, b.conj() if case.b.is_conjugated else b


def _seconds(case: SweepCall) -> tuple[float, float]:
    """The library's seconds for a call and ours, by the host's clock. Raises if the results differ."""
    import torch

    library = importlib.import_module(case.library)

    def fill(shape: Shape) -> Any:
        dtype = getattr(torch, case.dtype)
        if case.dtype in INTEGERS:
            return library.from_dlpack(torch.randint(-(2**31), 2**31 - 1, shape, dtype=dtype, device="cuda"))
        values = torch.randn(shape, dtype=dtype, device="cuda") / 16
        return values if case.library == "torch" else library.from_dlpack(values)

    a, b = operands(case, fill)
    expected = library.matmul(a, b)
    options = {"out": library.empty_like(expected)} if case.has_out else {}
    found, expected = (torch.from_dlpack(each) for each in (subcuber.matmul(a, b, **options), expected))
    tolerance = 0.05 * max(float(expected.abs().max()), math.sqrt(a.shape[-1]) / 256)
    if not (found.equal(expected) if case.dtype in INTEGERS else (found - expected).abs().max() <= tolerance):
        raise click.ClickException(f"{case}: the results differ")

    def seconds(function: Any, calls: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            function(a, b, **options)
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    functions = (library.matmul, subcuber.matmul)
    theirs, ours = (seconds(function, 1) for function in functions)
    if theirs > LONG_SECONDS:
        return theirs, ours
    counts = [math.ceil(TURN_SECONDS / each) for each in (theirs, ours)]
    rounds = [list(map(seconds, functions, counts)) for _ in range(ROUNDS if min(counts) > 1 else 3)]
    theirs, ours = map(statistics.median, zip(*rounds, strict=True))
    return theirs, ours


def sweep_steps(setting: Setting) -> Iterator[Step]:
    if setting.is_timed and not setting.is_quick:
        every = [*cases(0, 200, FLOATS), *cases(1, 50, INTEGERS)]
        for case in (case for case in every if importlib.util.find_spec(case.library)):
            yield Step(str(case), partial(_rows, case), dtype=dtype_named(case.dtype), repeats=True)


def _rows(case: SweepCall) -> list[Row]:
    """A call may take 1.05 times the library's time, or twice CuPy's on integers, and a little more on the host."""
    theirs, ours = _seconds(case)
    allowed = (2 if case.dtype in INTEGERS else 1.05) * theirs + HOST_SECONDS
    return [{"label": "default", "speedup": theirs / ours, "least_speedup": theirs / allowed, "median_ms": 1e3 * ours}]
