"""A few lines past whole blocks are left to the repair, in place of padding every block."""

import numpy as np
import pytest
from api.guarded import assert_keeps_the_element_bound, both_dtypes, everywhere, normal, residue_kernel, run
from api.support import on_backends

import subcuber
from subcuber.plan.geometry import Geometry
from subcuber.spec import F64, Problem

K = 256


@everywhere
@both_dtypes
@pytest.mark.parametrize(
    ("m", "n", "rows", "cols"), [(4097, 24, [4096], []), (24, 4160, [], range(4096, 4160)), (4161, 24, [], [])]
)
def test_only_a_thin_fringe_is_classical(backend, dtype, m, n, rows, cols):
    a, b = normal(dtype, m, K), normal(dtype, K, n)
    outcome = run(backend, a, b)
    assert (outcome.rows, outcome.cols, outcome.falls_back) == (rows, list(cols), False)
    assert_keeps_the_element_bound(outcome.result, a, b)
    block = Geometry(outcome.launcher.plan, Problem.row_major(dtype, m, n, K), 132).block
    assert 2 * max(block.m, block.n) == (4096 if rows or cols else 4608)


@on_backends("torch_cuda")
@pytest.mark.parametrize("is_packed", [False, True])
def test_beta_applies_once_where_two_fringes_cross(backend, is_packed):
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-99, 99, shape).astype(float) for shape in ((4104, K), (K, 4100), (4104, 4100)))
    right = subcuber.pack(backend.put(b), kernel=residue_kernel(F64)) if is_packed else b
    outcome = run(backend, a, right, c, alpha=2, beta=3)
    assert (outcome.rows, outcome.cols) == (list(range(4096, 4104)), list(range(4096, 4100)))
    np.testing.assert_array_equal(outcome.result, 2 * a @ b + 3 * c)
