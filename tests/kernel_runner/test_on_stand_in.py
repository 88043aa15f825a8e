"""What the runner does on a GPU, against the stand-in for the driver and cuBLAS."""

import ctypes
import gc

import numpy as np
import pytest
from cuda.bindings import driver
from nvmath.bindings import cublas

from kernel_runner import bench, data, measure
from kernel_runner.implementations import generated
from kernel_runner.oracles import Errors, guard_fault
from kernel_runner.vendor import emulation
from kernel_runner.vendor.emulation import EmulatedGemm
from subcuber.errors import ScheduleError
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.plan.check.interpreter import interpret_with_marks
from subcuber.runtime.compiling import compiler
from subcuber.runtime.cublas import CublasGemm
from subcuber.runtime.driver.device import get_device
from subcuber.runtime.params import Pointers
from subcuber.spec.dtypes import F32, F64
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem

RESIDUES = find_kernel("ampere_f64_residue_plain_128x128")
SUCCESS = driver.CUresult.CUDA_SUCCESS


@pytest.fixture
def measured(fake_gpu, monkeypatch):
    """Checks one kernel whose output is right, and whose guard gives these statuses on normal data and on integers."""

    def run(statuses, k=256, max_workspace=None):
        def judge_for(self, *_):
            def judge():
                (ctypes.c_uint64 * 3).from_address(self.workspace.address)[:] = (*next(remaining), 256 * 256)
                return Errors(1, 1.0, 0.0, 1.0, 0, 0.0)

            return judge

        remaining = iter(statuses)
        monkeypatch.setattr(bench.Bench, "use_normal_data", judge_for)
        monkeypatch.setattr(bench.Bench, "use_integers", judge_for)
        implementation = generated(RESIDUES, max_workspace)
        return measure.measure(Problem.row_major(F64, 256, 256, k), [implementation], get_device(), effort=None)[0]

    monkeypatch.setattr(data, "compile_source", compiler.compile_source)
    return run


@pytest.mark.parametrize(
    ("statuses", "k", "share", "reason"),
    [
        ([(0, 16384), (0, 16384)], 256, 0, None),
        ([(256, 16384), (0, 16384)], 256, 1 / 256, None),
        ([(16385, 16384)], 256, 1, "on normal data"),
        ([(0, 16384), (65536, 16384)], 256, 1, "on integers"),
        ([(65536, 16384), (65536, 16384)], 2, 1, None),
    ],
)
def test_the_status_is_read_after_each_check(measured, statuses, k, share, reason):
    result = measured(statuses, k)
    assert (result.status, result.marked_share) == ("wrong" if reason else "ok", share)
    assert not reason or result.reason.startswith(f"{reason}, the guard fell back")


def test_a_cap_sets_the_groups_or_skips_the_kernel(measured):
    whole = measured([(0, 1)] * 2)
    capped = measured([(0, 1)] * 2, max_workspace=whole.workspace_bytes - 1)
    assert (whole.groups, capped.status) == (1, "ok") and capped.groups > 1
    assert capped.workspace_bytes <= capped.max_workspace < whole.workspace_bytes
    assert measured([], max_workspace=1000).status == "skipped"


@pytest.mark.parametrize(("k", "falls_back"), [(8192, False), (32768, True)])
def test_f16_may_fall_back_on_a_sum_whose_error_could_overflow(k, falls_back):
    kernel = find_kernel("hopper_f16_sw_cublas_leaf_level_2").giving(Accuracy.ROW)
    if falls_back:
        a = np.random.default_rng(0).standard_normal((4, k))
        assert interpret_with_marks(derive_plan(kernel), a, a.T)[1].fall_back
    assert (guard_fault(1.0, kernel, k // 2, "normal data") is None) == falls_back


@pytest.fixture
def emulating(fake_gpu, monkeypatch):
    """Gives the stand-in cuBLAS's emulation. `bits` is what a product reports as its mantissa."""

    def gemm(handle, *arguments):
        fake_gpu.cublas_gemm_ex(handle, *arguments)
        if "pointer" in state:
            ctypes.c_int32.from_address(state["pointer"]).value = state["bits"]

    def end_capture(stream):
        return state["capture"], driver.CUgraph(1)

    state = {"bits": 55, "capture": SUCCESS}
    monkeypatch.setattr(cublas, "gemm_ex", gemm)
    monkeypatch.setattr(cublas, "set_emulation_strategy", lambda _, strategy: state.update(strategy=strategy))
    setter = "set_fixed_point_emulation_mantissa_bit_count_pointer"
    monkeypatch.setattr(cublas, setter, lambda _, pointer: state.update(pointer=pointer))
    monkeypatch.setattr(driver, "cuStreamEndCapture", end_capture)
    for name in "cuStreamBeginCapture", "cuStreamDestroy", "cuGraphDestroy":
        monkeypatch.setattr(driver, name, lambda *_: (SUCCESS,))
    yield state
    emulation._eager_handle.cache_clear()
    gc.collect()  # its buffer is freed while the stand-in is still there


def prepared(dtype):
    gemm = EmulatedGemm(Problem.row_major(dtype, 64, 64, 64), get_device())
    gemm.prepare(Pointers(256, 512, 768, 1024), 0)
    return gemm


@pytest.mark.parametrize(("dtype", "capability", "compute"), [(F64, 90, "64F_EMULATED"), (F32, 100, "32F_EMULATED")])
def test_emulation_is_eager_on_a_handle_of_its_own(fake_gpu, emulating, dtype, capability, compute):
    fake_gpu.capability = capability
    gemm = prepared(dtype)
    CublasGemm(Problem.row_major(dtype, 64, 64, 64), get_device())(Pointers(256, 512, 768))
    emulated, *_, native = (work.details for work in fake_gpu.work)
    assert compute in emulated["compute"].name and "EMULATED" not in native["compute"].name
    assert emulated["workspace"] == ((1024, gemm.workspace_bytes) if dtype is F64 else None)
    assert (emulating["strategy"].name, fake_gpu.calls["cublas_create"]) == ("EAGER", 2)


@pytest.mark.parametrize(
    ("dtype", "state", "reason"),
    [
        (F32, {}, "compute capability 10.0"),
        (F64, {"bits": -1}, "native arithmetic"),
        (F64, {"capture": driver.CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED}, "CAPTURE_INVALIDATED"),
    ],
)
def test_emulation_that_cannot_race_is_skipped(emulating, dtype, state, reason):
    emulating.update(state)
    with pytest.raises(ScheduleError, match=reason):
        prepared(dtype)


def test_an_older_cublas_is_skipped(emulating, monkeypatch):
    def missing(*_):
        raise RuntimeError("function cublasSetEmulationStrategy is not found")

    monkeypatch.setattr(cublas, "set_emulation_strategy", missing)
    with pytest.raises(ScheduleError, match="update 2"):
        prepared(F64)
