"""The context and the stream that a call's work goes to, against the stand-in for the driver."""

import threading

import numpy as np
import pytest
from api.support import PretendGpuArrays

from subcuber.calls.pack import _pack
from subcuber.runtime.driver.device import LEGACY_STREAM, PER_THREAD_STREAM
from subcuber.spec.request import Request

A = np.zeros((512, 512), np.float16)
CALLS = {
    "cublas": lambda gpu: gpu.matmul(A, A),
    "kernel": lambda gpu: gpu.matmul(A, A, level=1),
    "kernel and cublas": lambda gpu: gpu.matmul(A, A, kernel="hopper_f16_sw_cublas_leaf"),
    "pack": lambda gpu: _pack(gpu, A, Request(level=1, packed=True), None),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@each_call
@pytest.mark.parametrize("stream", ["default", "per thread", "green", "green, from outside"])
def test_work_lies_between_the_callers_own_in_a_green_context(fake_gpu, call, stream):
    gpu, green = PretendGpuArrays(), fake_gpu.new_context()
    call(gpu)  # warms up in the primary context
    fake_gpu.work.clear()
    fake_gpu.context_stack[:] = contexts = [fake_gpu.primary[0] if "outside" in stream else green]
    gpu.stream = {"default": 0, "per thread": PER_THREAD_STREAM}.get(stream, fake_gpu.new_stream(green))
    before = fake_gpu.enqueue("before", gpu.stream or LEGACY_STREAM)
    call(gpu)
    after = fake_gpu.enqueue("after", gpu.stream or LEGACY_STREAM)
    ours = fake_gpu.work[1:-1]
    assert ours and all(before in work.after and work in after.after and work.context == green for work in ours)
    assert fake_gpu.context_stack == contexts


@each_call
def test_short_lived_threads_leave_nothing_behind(fake_gpu, call):
    def created_after(threads):
        for _ in range(threads):
            thread = threading.Thread(target=call, args=[gpu])
            thread.start()
            thread.join()
        return [fake_gpu.calls[name] for name in ("cublas_create", "cuStreamCreate", "cuEventCreate", "cuMemAlloc")]

    gpu = PretendGpuArrays()
    first, launches = created_after(1), len(fake_gpu.work)
    assert created_after(9) == first and len(fake_gpu.work) == 10 * launches > 0


def test_a_new_size_loads_nothing(fake_gpu):
    gpu = PretendGpuArrays()
    gpu.matmul(A, A, level=1)
    fake_gpu.calls.clear()
    gpu.matmul(A[:504], A, level=1)
    assert fake_gpu.calls["cuLaunchKernelEx"]
    assert not [name for name in fake_gpu.calls if name.startswith(("cuLibrary", "cuKernel", "cuOccupancy"))]
