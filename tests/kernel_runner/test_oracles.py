import math

import numpy as np
import pytest

from kernel_runner.oracles import Errors, integer_fault, normal_fault
from subcuber.kernels.catalog import classical_kernel
from subcuber.spec.dtypes import BF16, F32

K = 256


@pytest.fixture
def operands():
    random = np.random.default_rng(0)
    return [random.standard_normal((K, K), np.float32) for _ in range(2)]


def fault(output, a, b):
    errors = Errors.between(output, a.astype(float) @ b.astype(float), math.sqrt(K))
    return normal_fault(errors, classical_kernel(F32), K)


def test_a_right_product_passes(operands):
    a, b = operands
    assert fault(a @ b, a, b) is None


def test_operands_with_too_few_digits_fail_by_norm(operands):
    a, b = operands
    assert "by norm" in fault((a.view(np.uint32) & 0xFFFFFF80).view(np.float32) @ b, a, b)


@pytest.mark.parametrize(("error", "cause"), [(5e-4, "worst element"), (np.nan, "NaN"), (np.inf, "infinity")])
def test_one_bad_element_fails(operands, error, cause):
    a, b = operands
    output = a @ b
    output[3, 4] += error
    assert cause in fault(output, a, b)


def test_integers_must_match_in_every_element():
    reference = np.full((8, 8), 100.0)
    output = reference.astype(BF16.numpy)
    assert integer_fault(Errors.between(output, reference, 1), classical_kernel(BF16), K) is None
    output[7, 7] += 0.5
    assert "1 of 64" in integer_fault(Errors.between(output, reference, 1), classical_kernel(BF16), K)
