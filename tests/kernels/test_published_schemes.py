"""Every valid published scheme up to rank 60 becomes a right kernel. SUBCUBER_SCHEMES names their folder."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from kernels.oracles import check_on_gpu

from subcuber.encodings.residues import RESIDUES
from subcuber.kernels.catalog import list_kernels
from subcuber.kernels.planner import derive_plan
from subcuber.plan.check.interpreter import interpret, interpret_with_marks
from subcuber.scheme import load_scheme
from subcuber.spec.dtypes import F32, F64
from subcuber.spec.gpus import HOPPER
from subcuber.spec.problem import Problem

FOLDER = os.environ.get("SUBCUBER_SCHEMES")
ENTRIES = json.loads(Path(FOLDER, "expected.json").read_text()) if FOLDER else []
NO_FOLDER = pytest.param(None, marks=pytest.mark.skip(reason="SUBCUBER_SCHEMES names no folder of published schemes"))
VALID = [pytest.param(e, id=f"{e['file']}:{e['key']}") for e in ENTRIES if e["kind"] == "Q" and e["rank"] <= 60]

pytestmark = [
    pytest.mark.parametrize("entry", VALID or [NO_FOLDER]),
    pytest.mark.parametrize(
        ("dtype", "kind"),
        [(F32, "interleaved_presum"), (F64, "stream"), (F32, "residue stream")],
        ids=str,
    ),
]


def kernel_of(entry, dtype, kind):
    scheme = load_scheme(Path(FOLDER, entry["file"]), entry["key"])
    kernels = list_kernels(HOPPER, dtype, [1], [scheme])
    return next(each for each in kernels if "residue " * (each.encoding is RESIDUES) + each.schedule.family == kind)


def test_on_the_interpreter(entry, dtype, kind):
    random = np.random.default_rng(entry["rank"])
    shapes = ((128 * entry["m"] - 3, 32 * entry["k"] - 5), (32 * entry["k"] - 5, 256 * entry["n"] - 7))
    a, b = (random.integers(-1, 2, shape).astype(dtype.numpy) for shape in shapes)
    kernel = kernel_of(entry, dtype, kind)
    if kernel.encoding is RESIDUES:
        assert not interpret_with_marks(derive_plan(kernel), a, b)[1].elements.any()
    assert np.array_equal(interpret(derive_plan(kernel), a, b), a @ b)


@pytest.mark.gpu
def test_on_the_gpu(entry, dtype, kind, device):
    check_on_gpu(kernel_of(entry, dtype, kind), Problem.row_major(dtype, 1931, 2309, 1027), device)
