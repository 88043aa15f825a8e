"""Tiles that are all padding in some blocks of C skip the products that only those blocks need."""

from dataclasses import replace

import numpy as np
import pytest

from subcuber.choice.cost import kernel_geometry, predict
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.plan.check.interpreter import interpret
from subcuber.plan.ir import Product
from subcuber.spec.dtypes import F64
from subcuber.spec.problem import Problem
from subcuber.spec.profile import H100

WINOGRAD, STRASSEN = "hopper_f64_sw_interleaved_presum_128x128", "hopper_f64_strassen_stream_128x128"


def products(plan):
    return [step for step in plan.ops() if isinstance(step, Product)]


def whole_numbers(m, n):
    random = np.random.default_rng(0)
    return random.integers(-9, 9, (m, 70)).astype(float), random.integers(-9, 9, (70, n)).astype(float)


def test_winograd_does_only_the_classical_products_beside_padding():
    starts = [step.needed_from for step in products(derive_plan(find_kernel(WINOGRAD)))]
    assert sum(row == 0 for row, _ in starts) == sum(col == 0 for _, col in starts) == 4


@pytest.mark.parametrize("name", ["ampere_f64_sw_stream_128x128", "hopper_f64_residue_sw_kernel_presum_128x256"])
def test_other_engines_skip_nothing(name):
    assert {step.needed_from for step in products(derive_plan(find_kernel(name)))} == {(0, 0)}


@pytest.mark.parametrize("name", [WINOGRAD, STRASSEN, "hopper_f64_sw_kernel_presum_level_2_128x128"])
@pytest.mark.parametrize("sides", [(257, 512), (512, 384), (384, 385), (513, 641), (1, 1)])
def test_the_product_is_still_exact(name, sides):
    a, b = whole_numbers(*sides)
    assert np.array_equal(interpret(derive_plan(find_kernel(name)), a, b), a @ b)


def test_the_interpreter_notices_a_product_that_is_skipped_wrongly():
    plan, (a, b) = derive_plan(find_kernel(WINOGRAD)), whole_numbers(257, 512)
    first, *others = plan.launches
    ((product, *steps),) = first.programs
    wrong = first._replace(programs=((product._replace(needed_from=(1, 0)), *steps),))
    assert not np.array_equal(interpret(replace(plan, steps=(wrong, *others)), a, b), a @ b)


def test_the_cost_model_counts_them_out():
    def seconds(m):
        return predict(
            kernel_geometry(find_kernel(WINOGRAD), Problem.row_major(F64, m, 4096, 4096), H100), H100
        ).products

    assert seconds(4096 - 127) == seconds(4096)
    assert seconds(4096 - 128) / seconds(4096) == pytest.approx(1 - 3 / 7 / 16)
