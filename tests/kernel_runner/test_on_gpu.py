import json
import re
from contextlib import closing

import numpy as np
import pytest

from kernel_runner.bench import Bench
from kernel_runner.data import DataKernels
from kernel_runner.implementations import Implementation, baselines, generated, library_implementations
from kernel_runner.measure import measure
from kernel_runner.oracles import whole_data
from kernel_runner.results import best_result
from subcuber.encodings.residues import RESIDUES
from subcuber.kernels.catalog import classical_kernel, list_kernels
from subcuber.runtime.cublas import CublasGemm
from subcuber.runtime.driver.memory import DeviceBuffer
from subcuber.runtime.timing import Effort
from subcuber.spec.dtypes import C64, C128, F16, F32, F64, I32, I64
from subcuber.spec.problem import Problem

pytestmark = pytest.mark.gpu

BRIEF = Effort(heat_ms=0, settle_ms=0, timed_ms=1, iterations=70)


def stand_in(name, dtype, shrink=None, workspace_bytes=0):
    """cuBLAS as an implementation, with one of the problem's sizes short by one."""

    class Gemm:
        def __init__(self, problem, device):
            smaller = problem._replace(**{shrink: getattr(problem, shrink) - 1}) if shrink else problem
            self.workspace_bytes, self.gemm = workspace_bytes, CublasGemm(smaller, device)

        def prepare(self, pointers, stream):
            pass

        def __call__(self, pointers, stream):
            self.gemm(pointers, stream)

    return Implementation(name, Gemm, classical_kernel(dtype))


@pytest.mark.parametrize(
    ("dtype", "experts", "layout"),
    [(F16, 1, "nn"), (F32, 3, "tn"), (F64, 2, "nt"), (C64, 2, "tn"), (C128, 1, "nt")],
    ids=str,
)
def test_only_right_implementations_are_timed(device, dtype, experts, layout):
    others = [stand_in("short_k", dtype, "k"), stand_in("short_m", dtype, "m"), stand_in("greedy", dtype, None, 2**50)]
    results = measure(Problem.dense(dtype, 300, 200, 520, experts, layout), [*baselines(dtype), *others], device, BRIEF)
    assert [result.status for result in results] == ["ok", "ok", "wrong", "wrong", "skipped"]
    assert "by norm" in results[2].reason and "NaN" in results[3].reason and str(2**50) in results[4].reason
    assert [result.median_ms is not None for result in results] == [True, True, False, False, False]
    assert best_result(results).speedup == 1 and results[0].iterations >= BRIEF.iterations


def test_the_data_is_what_it_is_called(device):
    kernels, count = DataKernels(F32, device), 1_000_003
    with DeviceBuffer(device, count * F32.size) as buffer:
        kernels.fill_normal(buffer, 1)
        normal = buffer.read(np.float32, count).astype(float)
        kernels.fill_integers(buffer, 1, 0.1)
        integers = buffer.read(np.float32, count)
    assert [np.mean(normal**power) for power in (1, 2, 4)] == pytest.approx([0, 1, 3], abs=0.05)
    assert [np.mean(integers == value) for value in (-1, 0, 1)] == pytest.approx([0.05, 0.9, 0.05], abs=0.002)


@pytest.mark.parametrize(("dtype", "modulus"), [(I32, None), (I64, None), (I64, 2**31 - 1)], ids=str)
def test_the_integer_reference_is_pythons(device, dtype, modulus):
    with closing(Bench(Problem.dense(dtype, 19, 35, 50, 2, "tn"), device, modulus=modulus)) as bench:
        judge = bench.use_whole_data(whole_data(dtype, modulus)[0])
        a, b = (each.read(dtype.numpy, (2, 50, side)) for each, side in ((bench.a, 19), (bench.b, 35)))
        half = 2 ** (8 * dtype.size - 1)
        assert a.min() < -half // 2 and a.max() > half // 2
        exact = a.mT.astype(object) @ b.astype(object)
        output = (exact % modulus if modulus else (exact + half) % (2 * half) - half).astype(dtype.numpy)
        for wrong in (0, 1):
            output[1, 18, 34] ^= wrong
            bench.c.fill_with(np.ascontiguousarray(output))
            assert judge().unequal == wrong


def test_mirror_images_are_made_and_counted(device):
    kernels, matrices = (
        DataKernels(C64, device),
        np.arange(1, 197, dtype=np.float32).view(np.complex64).reshape(2, 7, 7),
    )
    with DeviceBuffer.holding(device, matrices) as buffer:
        assert kernels.count_asymmetric(buffer, 7) == 2 * (2 * 49 - 7)  # all but the diagonal's real parts
        kernels.mirror_lower(buffer, 7)
        assert np.array_equal(buffer.read(np.complex64, (2, 7, 7)), np.tril(matrices) + np.tril(matrices, -1).mT.conj())
        assert kernels.count_asymmetric(buffer, 7) == 2 * 7


@pytest.mark.parametrize("options", ["--dtype=c128 --gram", "--dtype=f32 --gram", "--dtype=i32 --modulus=251"])
def test_the_command_races_other_products(run, options):
    status, out, err = run("--m=392", "--level=0", "--kernel_regex=residue_plain", *options.split(), "--json=-")
    *others, ours = json.loads(out)["results"]
    assert status == 0 and all(each["status"] == "ok" for each in (*others, ours)), err
    assert "residue" in ours["kernel"] and ours["gflops"] > 0 and not ours.get("marked_share")
    assert ("speedup" in ours, len(others)) == ((True, 4) if ours["gram"] else (False, 0))


def test_the_command_races_and_reports(run, tmp_path):
    path = tmp_path / "out.json"
    status, out, err = run("--m=520", "--level=1", "--kernel_regex=sw_cublas_leaf", "--packed_b", "--json", path)
    assert status == 0, out + err
    assert re.match(r"Best kernel: \w+ split_k=\d avg_ms=[\d.]+ gflops=[\d.]+", out.splitlines()[-1])
    results = json.loads(path.read_text())["results"]
    assert all(result["status"] == "ok" and 0 < result["rel_error"] < 1e-5 for result in results)
    assert [result.get("marked_share") for result in results if result["level"]] == [None, 0]


@pytest.mark.parametrize(("k", "share"), [(520, 0), (2, 1)])
def test_the_guards_status_is_read_and_emulation_runs_or_is_skipped(device, k, share):
    kernels = list_kernels(device.gpu, F64, [0])
    residues = [generated(kernel) for kernel in kernels if kernel.encoding is RESIDUES]
    emulated = [
        implementation
        for implementation in library_implementations(device.gpu, F64)
        if "emulated" in implementation.name
    ]
    emulation, *ours = measure(Problem.row_major(F64, 520, 520, k), [*emulated, *residues], device, BRIEF)
    assert emulation.status in ("ok", "skipped"), emulation.reason
    assert [(result.status, result.marked_share) for result in ours] == [("ok", share)] * len(residues)


def test_a_problem_too_large_for_the_card_gets_one_line(run):
    status, out, err = run("--m=1000000")
    assert (status, out, len(err.splitlines())) == (1, "", 1) and "too large" in err
