"""The device's own modular, reconstruction and guard arithmetic, compiled for the CPU and held to exact references."""

import ctypes
import math
import random
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from subcuber.codegen.source import plan_declarations
from subcuber.encodings.residues.moduli import moduli_of
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.plan.check.marking import measure_lines
from subcuber.runtime.compiling.toolchain import find_toolchain

HARNESS = Path(__file__).with_name("stand_ins") / "arithmetic.cpp"
FLOATS = {dtype: f"hopper_{dtype}_residue_plain_128x256" for dtype in ("f32", "f64", "c64", "c128")}
INTEGERS = {dtype: f"hopper_{dtype}_residue_plain_128x256" for dtype in ("i32", "i64")}
KERNELS = FLOATS | INTEGERS | {"tf32": "hopper_f32_tf32_plain_cooperative_128x256"}
MEASURE = np.dtype([("exponent", "i4"), ("norm", "f4"), ("angle", "f4"), ("traits", "i4")])


@pytest.fixture(scope="module")
def on_cpu(tool, tmp_path_factory):
    @cache
    def build(name):
        kernel, folder = find_kernel(KERNELS[name]), tmp_path_factory.mktemp(name)
        (folder / "plan.hpp").write_text(plan_declarations(derive_plan(kernel)))
        includes = [flag for flag in find_toolchain().flags if flag.startswith("-I")]
        options = [
            "-std=c++17",
            "-w",
            "-fpermissive",
            "-shared",
            "-fPIC",
            "-ffp-contract=off",
            f'-DPLAN_HEADER="{folder}/plan.hpp"',
        ]
        tool("g++", *options, *includes, HARNESS, "-o", folder / "arithmetic.so")
        library = ctypes.CDLL(folder / "arithmetic.so")

        def call(function, *arguments, result):
            library[function](*(each.ctypes if isinstance(each, np.ndarray) else each for each in (*arguments, result)))
            return result

        return kernel, call

    return build


@pytest.mark.parametrize("name", FLOATS | INTEGERS)
def test_residues_and_their_sums(on_cpu, name):
    (kernel, call), draw = on_cpu(name), random.Random(0)
    dtype = kernel.dtype
    top = 2 ** (8 * dtype.real.size - 1)
    for number, (p, root) in enumerate(moduli_of(kernel).planes * 20):
        edges = [-top, top - 1, 0, -1, p, p - 1]
        x, y = ([draw.choice([*edges, *[draw.randrange(-top, top)] * 6]) for _ in range(4 * dtype.parts)] for _ in "xy")
        results = call(
            "sums", np.array(x), np.array(y), number % kernel.planes.total, result=np.zeros((6, 4), np.uint8)
        )
        a, b = ([re + root * im for re, im in zip(v[::2], v[1::2], strict=True)] if root else v for v in (x, y))
        a, b = np.array([each % p for each in a]), np.array([each % p for each in b])
        assert np.array_equal(results[:5], np.array([a, b, a + b, a - b, -a]) % p)
        assert np.array_equal(results[5].view(np.int8).astype(int) % p, a)


def decoded(kernel, call, real, imag, exponent, byte):
    words = np.full((kernel.planes.total, 4), 0xAB, np.uint8)
    words[:, byte] = [(real + root * imag) % p for p, root in moduli_of(kernel).planes]
    return call("decode", words, byte, exponent, result=np.zeros(1, kernel.dtype.numpy))[0]


@pytest.mark.parametrize("name", FLOATS)
def test_reconstruction_undoes_the_scale_and_rounds_little(on_cpu, name):
    (kernel, call), draw = on_cpu(name), random.Random(1)
    largest, roundoff = int(moduli_of(kernel).largest_norm ** 2), Fraction(kernel.dtype.roundoff)
    for turn in range(300):
        parts = [
            draw.choice([0, 1, -1, largest, -largest, draw.randrange(-largest, largest) >> turn % 100]) for _ in "ri"
        ]
        exponent = draw.randrange(-60, 100)
        value = decoded(kernel, call, *parts, exponent, turn % 4)
        for got, whole in zip((value.real, value.imag)[: kernel.dtype.parts], parts, strict=False):
            exact = whole * Fraction(2) ** -exponent
            assert abs(Fraction(float(got)) - exact) <= (abs(whole) * roundoff > 1) * 3 * roundoff * abs(exact)


@pytest.mark.parametrize("name", INTEGERS)
def test_reconstructed_integers_wrap_around(on_cpu, name):
    (kernel, call), draw = on_cpu(name), random.Random(2)
    half = 2 ** (8 * kernel.dtype.size - 1)
    largest = half**2 * 2**16
    for whole in (0, -1, largest, -largest, *(draw.randrange(-largest, largest) for _ in range(200))):
        assert decoded(kernel, call, whole, 0, 0, 1) == (whole + half) % (2 * half) - half


@pytest.mark.parametrize("name", [*FLOATS, "tf32"])
@pytest.mark.parametrize("k", [4, 5, 16, 256, 4096, 10**6])
def test_the_cosine_limits_are_the_manuals(on_cpu, name, k):
    kernel, call = on_cpu(name)
    if name == "tf32":
        needed, aim, steps = 2.01 * math.sqrt(k) * 2.0**-26, 0, 256
    else:
        dtype, aim, steps = kernel.dtype, 1 / 64, 16
        room = 0.999 * math.sqrt(moduli_of(kernel).product / 2) * dtype.roundoff * (k - 4)
        needed = min(2.01 * math.sqrt(dtype.parts * k) / room, 2) if room else 2
    clear_angle, in_norm, least_product = call("limits", k, result=np.zeros(3))
    assert 0 < math.acos(min(max(needed, aim), 1)) - clear_angle < 1e-5
    assert 0 < 1 - in_norm / (steps * math.sqrt(k)) < 1e-5
    assert least_product == pytest.approx(max(needed, aim / 4) * steps**2 * k, rel=1e-6, abs=1)


@pytest.mark.parametrize("name", [*FLOATS, "tf32"])
def test_lines_are_measured_as_the_interpreter_measures_them(on_cpu, name):
    (kernel, call), draw = on_cpu(name), np.random.default_rng(3)
    dtype = kernel.dtype
    parts = draw.standard_normal((60, 64 * dtype.parts)) * np.exp(3 * draw.standard_normal((60, 64 * dtype.parts)))
    parts[0], parts[1, 1:], parts[2, 2:], parts[3, 5], parts[4, 1::2], parts[5, ::2], parts[6, 3] = (
        0,
        0,
        0,
        np.nan,
        0,
        0,
        1e-12,
    )
    parts[7:20] = np.rint(
        draw.standard_normal((13, parts.shape[1])) * 2.0 ** np.arange(-9, 4)[:, None] / dtype.roundoff * 8
    )
    lines = parts.astype(dtype.real.numpy).view(dtype.numpy)
    with np.errstate(invalid="ignore"):
        expected = measure_lines(lines, kernel.guard)
    found = np.concatenate([call("measure", line, 16 * dtype.parts, result=np.zeros(1, MEASURE)) for line in lines])
    assert np.array_equal(found["exponent"], expected.exponents)
    np.testing.assert_allclose(found["angle"], expected.angles, atol=1e-5)
    if name == "tf32":
        loses_digits, is_trusted = (
            expected.loses_digits,
            np.isfinite(found["angle"]),
        )
        assert np.array_equal((found["traits"] > 3)[is_trusted], loses_digits[is_trusted]) and loses_digits[6]
    else:
        assert np.array_equal(found["traits"] % 4, sum(has << part for part, has in enumerate(expected.has_parts)))
        assert found["angle"][1] == np.inf and 0 < np.isinf(found["angle"][7:20]).sum() < 13
