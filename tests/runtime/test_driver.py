"""Contexts, streams, threads and loaded functions, against the stand-in for the driver."""

import threading
from functools import partial

import numpy as np
import pytest
from cuda.bindings import driver

from subcuber.errors import DeviceError, NoDeviceError
from subcuber.runtime.driver import module
from subcuber.runtime.driver.device import LEGACY_STREAM, get_device, present_device
from subcuber.runtime.driver.memory import DeviceBuffer
from subcuber.runtime.driver.module import load_function, resident_ctas
from subcuber.runtime.driver.streams import event, side_stream


def in_new_thread(function):
    """A plain thread: once it is joined, its thread-local data is gone."""
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def pooled():
    with get_device().current():
        return side_stream(1), side_stream(2), int(event(0))


@pytest.mark.parametrize("status", ["NO_DEVICE", "STUB_LIBRARY"])
def test_a_machine_without_a_gpu(fake_gpu, status):
    fake_gpu.init_status = getattr(driver.CUresult, f"CUDA_ERROR_{status}")
    assert present_device() is None


@pytest.mark.parametrize("status", ["DEVICE_UNAVAILABLE", "SYSTEM_DRIVER_MISMATCH", "OUT_OF_MEMORY", "UNKNOWN"])
@pytest.mark.parametrize("function", ["cuInit", "cuDevicePrimaryCtxRetain"])
def test_a_busy_or_broken_gpu_does_not_count_as_none(fake_gpu, monkeypatch, function, status):
    monkeypatch.setattr(driver, function, lambda _: (getattr(driver.CUresult, f"CUDA_ERROR_{status}"),))
    with pytest.raises(DeviceError, match=status):
        present_device()


def test_a_gpu_number_that_is_too_high(fake_gpu):
    with pytest.raises(NoDeviceError, match="number 2"):
        get_device(2)


def test_which_context_a_block_runs_in(fake_gpu):
    green, (primary, elsewhere) = fake_gpu.new_context(), fake_gpu.primary
    for callers, stream, expected in [
        ([], LEGACY_STREAM, primary),
        ([elsewhere], LEGACY_STREAM, primary),
        ([primary, green], LEGACY_STREAM, green),
        ([primary], fake_gpu.new_stream(green), green),
        ([green], fake_gpu.new_stream(primary), primary),
        ([], fake_gpu.new_stream(green), green),
    ]:
        fake_gpu.context_stack[:] = callers
        with get_device().current(stream):
            assert fake_gpu.context_stack[-1] == expected
        assert fake_gpu.context_stack == callers


@pytest.mark.parametrize("current", [0, 1])
def test_a_stream_of_another_gpu_is_refused(fake_gpu, current):
    fake_gpu.context_stack[:] = callers = [fake_gpu.primary[current]]
    stream = fake_gpu.new_stream(fake_gpu.primary[1])
    with pytest.raises(DeviceError, match="another GPU"), get_device().current(stream):
        pass
    assert fake_gpu.context_stack == callers


def test_each_live_thread_and_each_context_has_its_own_pool(fake_gpu):
    mine, theirs = pooled(), in_new_thread(pooled)
    assert pooled() == mine
    fake_gpu.context_stack.append(fake_gpu.new_context())
    assert len({*mine, *theirs, *pooled()}) == 9


def test_a_new_thread_takes_over_the_pool_of_one_that_ended(fake_gpu):
    assert len({in_new_thread(pooled) for _ in range(40)}) == 1
    assert (fake_gpu.calls["cuStreamCreate"], fake_gpu.calls["cuEventCreate"]) == (2, 1)


def test_a_pool_is_not_taken_over_while_a_capture_holds_its_stream(fake_gpu):
    first = in_new_thread(pooled)
    fake_gpu.capturing.add(first[1])
    assert not set(first) & set(in_new_thread(pooled))
    fake_gpu.capturing.clear()
    assert in_new_thread(pooled) == first


def test_a_function_is_loaded_once_and_runs_in_any_context(fake_gpu):
    def load(shared_bytes):
        function = load_function(get_device(), b"cubin", "main", shared_bytes)
        return partial(module.launch, function, resident_ctas(get_device(), function, 256), 256, shared_bytes)

    call = load(200_000)
    load(100_000)  # must not lower the function's limit
    fake_gpu.calls.clear()
    load(200_000)
    assert not fake_gpu.calls
    fake_gpu.context_stack.append(green := fake_gpu.new_context())
    call(LEGACY_STREAM, 0)
    (launch,) = fake_gpu.work
    assert (launch.context, launch.stream, launch.details["ctas"]) == (green, LEGACY_STREAM, 132 * 8)


def test_a_buffer_is_filled_read_and_freed(fake_gpu):
    with DeviceBuffer(get_device(), 11) as buffer:
        buffer.fill_with(np.arange(3, dtype=np.uint8))
        assert buffer.read(np.uint8, 11).tolist() == [0, 1, 2] * 3 + [0, 1]
        buffer.fill_with_nan()
        assert np.isnan(buffer.read(np.float32, 2)).all()
    assert not fake_gpu.memory
