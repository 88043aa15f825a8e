"""How "auto" steps down when memory is short or no kernel can run, against the stand-in for the driver."""

import numpy as np
import pytest
from api.support import PretendGpuArrays

from subcuber.calls import launchers
from subcuber.calls.workspaces import PATIENCE
from subcuber.errors import DeviceMemoryError, ToolchainError

LARGE = np.empty((8192, 8192), np.float32)  # never touched, so it takes no memory
SMALL = np.zeros((64, 64), np.float32)


@pytest.fixture
def runs_kernel(fake_gpu):
    """Multiplies, and tells whether a generated kernel ran rather than cuBLAS alone."""

    def run(gpu, a=LARGE, **options):
        fake_gpu.work.clear()
        gpu.matmul(a, a, **options)
        return {work.name for work in fake_gpu.work} != {"cublas"}

    return run


def test_auto_steps_down_and_compiles_no_leaner_kernel_that_does_not_run(runs_kernel, fake_gpu):
    roomy = PretendGpuArrays()
    assert runs_kernel(roomy)
    best = set(fake_gpu.compiled)
    assert not runs_kernel(PretendGpuArrays(0)) and set(fake_gpu.compiled) == best
    tight = PretendGpuArrays(roomy.requests[0][0] - 1)
    assert runs_kernel(tight) and len(tight.refused) == 1 and len(set(fake_gpu.compiled) - best) <= 1


def test_only_the_first_candidate_is_pulled_until_memory_is_refused(runs_kernel, monkeypatch):
    pulled, choose = [], launchers.candidates
    monkeypatch.setattr(launchers, "candidates", lambda *arguments: (pulled.append(c) or c for c in choose(*arguments)))
    assert runs_kernel(PretendGpuArrays()) and len(pulled) == 1


def test_a_shortage_costs_one_refusal_and_ends_with_the_next_call(runs_kernel):
    gpu = PretendGpuArrays(0)
    assert not any(runs_kernel(gpu, LARGE[:side, :side]) for side in (8192, 8192, 8000, 7000, 64))
    assert len(gpu.refused) == 1
    gpu.free_bytes = gpu.spare = 2**40
    assert runs_kernel(gpu) and gpu.requests[-1] == (gpu.refused[0], True)


@pytest.mark.parametrize("spare", [None, 2**40], ids=["uncounted", "fragmented"])
def test_where_the_count_is_no_help_the_allocator_is_asked_now_and_then(runs_kernel, spare):
    gpu = PretendGpuArrays(0)
    gpu.spare = spare
    runs_kernel(gpu)
    gpu.requests.clear()
    assert not any(runs_kernel(gpu) for _ in range(10)) and not gpu.requests
    gpu.free_bytes = 2**40
    assert any(runs_kernel(gpu) for _ in range(PATIENCE))


def test_an_explicit_level_always_asks_and_names_the_bytes_that_it_needs(runs_kernel):
    gpu = PretendGpuArrays(0)
    for count in (1, 2):
        with pytest.raises(DeviceMemoryError) as refusal:
            runs_kernel(gpu, level=2)
        assert f"needs {gpu.refused[0]} bytes" in str(refusal.value) and len(gpu.refused) == count
    gpu.free_bytes = 2**40  # and the count does not show it
    assert runs_kernel(gpu, level=2)


@pytest.mark.parametrize(
    ("free_bytes", "max_workspace", "size"), [(2**40, None, 2**25), (2**40, 4096, 4096), (2**40, 0, 0), (9, None, 0)]
)
def test_cublas_is_lent_the_workspace_that_there_is(runs_kernel, fake_gpu, free_bytes, max_workspace, size):
    runs_kernel(PretendGpuArrays(free_bytes), SMALL, max_workspace=max_workspace)
    assert fake_gpu.work[0].details["workspace"] == (256 if size else 0, size)


def test_a_card_newer_than_the_compiler_gets_cublas(runs_kernel, fake_gpu):
    fake_gpu.capability, gpu = 990, PretendGpuArrays()
    assert not runs_kernel(gpu)
    assert not runs_kernel(gpu, SMALL[::2, ::2])  # strides that cuBLAS takes only as a copy
    with pytest.raises(ToolchainError, match="cannot compile for sm_990"):
        runs_kernel(gpu, level=1)


def test_a_program_that_wants_determinism_gets_an_error_and_not_other_bits(runs_kernel):
    gpu = PretendGpuArrays(0)
    gpu.wants_determinism = lambda: True
    with pytest.raises(DeviceMemoryError):
        runs_kernel(gpu)
    gpu.free_bytes = 2**40  # although the count still says that it is hopeless
    assert runs_kernel(gpu) and gpu.requests[-1] == (gpu.refused[0], True)
