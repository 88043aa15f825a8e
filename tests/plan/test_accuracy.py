import math
from fractions import Fraction

import numpy as np
import pytest
from plan.support import expected_error

from subcuber.encodings.native import NATIVE
from subcuber.errors import ProofError
from subcuber.kernels.catalog import classical_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.plan.check.accuracy import can_be_exact, error_limits, exact_density
from subcuber.plan.check.interpreter import interpret
from subcuber.scheme import Scheme, load_scheme
from subcuber.spec.dtypes import BF16, F16, F32, F64
from subcuber.spec.schedule import Family, Form, Kernel, Schedule, SlotType, Tile

CHAINED, LEAF = Family.KERNEL_PRESUM, Family.CUBLAS_LEAF


def make_kernel(dtype, family, scheme, level, slots=SlotType.ACCUMULATOR):
    if family is LEAF:
        schedule = Schedule(NATIVE, "hopper", dtype, family, Tile(16, 16, 16))
    elif dtype.size == 2:
        schedule = Schedule(NATIVE, "hopper", dtype, family, Tile(128, 128, 64), form=Form.COOPERATIVE, slots=slots)
    else:
        schedule = Schedule(NATIVE, "hopper", dtype, family, Tile(128, 128, 16))
    return Kernel(schedule, (load_scheme(scheme),) * level)


def integers(random, shape, density):
    return random.choice((-1.0, 0.0, 1.0), shape, p=(density / 2, 1 - density, density / 2))


# Measured on an H100 at k = 8192, by norm, on normal data.
@pytest.mark.parametrize(
    ("kernel", "measured"),
    [
        (classical_kernel(F16), 2.1e-4),
        (classical_kernel(BF16), 1.7e-3),
        (classical_kernel(F32), 1.6e-6),
        (make_kernel(F16, CHAINED, "winograd", 1), 7.8e-4),
        (make_kernel(F16, CHAINED, "winograd", 2), 2.1e-3),
        (make_kernel(F16, CHAINED, "winograd", 1, SlotType.ELEMENT), 8.3e-4),
        (make_kernel(F16, CHAINED, "winograd", 2, SlotType.ELEMENT), 2.3e-3),
        (make_kernel(BF16, CHAINED, "winograd", 1), 6.2e-3),
        (make_kernel(BF16, CHAINED, "winograd", 2), 1.7e-2),
        (make_kernel(F32, CHAINED, "winograd", 1), 3.6e-6),
        (make_kernel(F32, CHAINED, "winograd", 2), 6.7e-6),
        (make_kernel(F32, LEAF, "strassen", 1), 2.3e-6),
        (make_kernel(F32, LEAF, "strassen", 2), 3.2e-6),
        (make_kernel(F64, CHAINED, "winograd", 1), 7.0e-15),
        (make_kernel(F64, CHAINED, "winograd", 2), 1.3e-14),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_expected_error_matches_the_gpu(kernel, measured):
    assert expected_error(kernel, 8192) == pytest.approx(measured, rel=0.1, abs=0)


@pytest.mark.parametrize(
    "kernel",
    [
        make_kernel(F16, CHAINED, "winograd", 1, SlotType.ELEMENT),
        make_kernel(BF16, CHAINED, "strassen", 1, SlotType.ELEMENT),
        make_kernel(BF16, CHAINED, "winograd", 2),
        make_kernel(F16, LEAF, "strassen", 3),
        make_kernel(BF16, LEAF, "laderman", 1),
    ],
    ids=lambda kernel: kernel.name,
)
def test_expected_error_matches_the_interpreter(kernel):
    plan, element, random = derive_plan(kernel), kernel.dtype.numpy, np.random.default_rng(0)
    m, k, n = (blocks * side for blocks, side in zip(plan.dims, (*kernel.schedule.tile[::2], 128), strict=True))
    a, b = (random.standard_normal(shape).astype(element) for shape in ((m, k), (k, n)))
    reference = a.astype(float) @ b.astype(float)
    errors = interpret(plan, a, b).astype(element).astype(float) - reference
    assert np.linalg.norm(errors) / np.linalg.norm(reference) == pytest.approx(expected_error(kernel, k), rel=0.25)
    worst = np.max(np.abs(errors) / (math.sqrt(k) + np.abs(reference)))
    assert 0.03 < worst / error_limits(kernel, k, m * n).worst < 0.5


def test_truncation_in_tensor_cores_shows_only_at_a_very_long_k():
    short, usual, long = (expected_error(classical_kernel(F16), k) for k in (64, 16384, 2**22))
    assert usual < 1.02 * short
    assert long > 10 * short


@pytest.mark.parametrize("scheme", ["winograd", "strassen"])
@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_nothing_rounds_at_the_exact_density(dtype, scheme):
    kernel, k, random = make_kernel(dtype, CHAINED, scheme, 2, SlotType.ELEMENT), 2048, np.random.default_rng(0)
    a, b = (integers(random, shape, exact_density(kernel, k)) for shape in ((512, k), (k, 512)))
    assert can_be_exact(kernel)
    assert np.count_nonzero(a @ b) > 512 * 512 / 2
    assert np.array_equal(interpret(derive_plan(kernel), a, b, exact=True).astype(dtype.numpy), a @ b)


def test_dense_integers_do_round():
    kernel, random = make_kernel(BF16, CHAINED, "winograd", 2, SlotType.ELEMENT), np.random.default_rng(0)
    a, b = (integers(random, shape, 2 / 3) for shape in ((512, 2048), (2048, 512)))
    with pytest.raises(ProofError, match="rounded"):
        interpret(derive_plan(kernel), a, b, exact=True)


@pytest.mark.parametrize(("weights", "is_exact"), [(["1/4", "3/4"], True), (["1/3", "2/3"], False)])
def test_only_binary_fractions_can_be_exact(weights, is_exact):
    scheme = Scheme([[1], [1]], [[1], [1]], [[Fraction(weight)] for weight in weights], dims=(1, 1, 1))
    assert can_be_exact(make_kernel(F32, LEAF, scheme, 1)) is is_exact
