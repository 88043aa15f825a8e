"""Streams, graphs, threads, devices and memory, as programs really use them."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from api.support import FAST_PATHS, assert_equal, fast_matmul, generated_kernels, on_backends, operands, product
from cuda.bindings import driver

import subcuber
from subcuber.calls.plan_cache import plan_call
from subcuber.spec.dtypes import F16, F32

pytestmark = pytest.mark.gpu
DELAY_CYCLES = 200_000_000
SIZE = (1024, 768, 512)


@pytest.fixture
def busy_kernels(cupy_backend):
    module = cupy_backend.cupy.RawModule(code=Path(__file__).with_name("hold.cu").read_text())
    return {name: module.get_function(name) for name in ("hold", "await_holders", "release", "delay")}


@pytest.mark.parametrize("given_as", ["current", "object", "handle"])
@pytest.mark.parametrize("level", [1, "auto"])
def test_the_callers_stream_in_torch(torch_cuda, given_as, level):
    torch, (a, b) = torch_cuda.torch, operands(*SIZE)
    source, left, right = torch_cuda.put(a), torch_cuda.put(np.zeros_like(a)), torch_cuda.put(b)
    side = torch.cuda.Stream()
    stream = {"current": None, "object": side, "handle": side.cuda_stream}[given_as]
    # The first round compiles and loads, which would outlast the delay.
    for _ in range(2):
        left.zero_()
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(DELAY_CYCLES)
            left.copy_(source)
        with torch.cuda.stream(side if stream is None else None), generated_kernels() as launchers:
            result = subcuber.matmul(left, right, level=level, stream=stream)
        side.synchronize()
        assert len(launchers) == (level == 1)
        assert_equal(torch_cuda.get(result), product(a, b))


@pytest.mark.parametrize("given_as", ["current", "object", "handle"])
def test_the_callers_stream_in_cupy(cupy_backend, busy_kernels, given_as, fast):
    cupy, (a, b) = cupy_backend.cupy, fast.operands(*SIZE)
    source, right, flags = cupy_backend.put(a), cupy_backend.put(b), cupy.zeros(3, np.int32)
    side = cupy.cuda.Stream(non_blocking=True)
    stream = {"current": None, "object": side, "handle": side.ptr}[given_as]
    for _ in range(2):
        left = cupy.zeros(a.shape, a.dtype)
        cupy.cuda.Device().synchronize()
        with side:
            busy_kernels["delay"]((1,), (1,), (flags, np.int64(DELAY_CYCLES)))
            left.data.copy_from_device_async(source.data, source.nbytes, side)
        with side if stream is None else cupy.cuda.Stream.null:
            result = fast.matmul(left, right, stream=stream)
        side.synchronize()
        assert_equal(cupy_backend.get(result), product(a, b))


def test_the_workspace_is_allocated_on_the_given_stream(torch_cuda, cupy_backend, monkeypatch, fast):
    from subcuber.runtime.arrays.cupy_arrays import CupyArrays
    from subcuber.runtime.arrays.torch_tensors import TorchTensors

    side, seen = torch_cuda.torch.cuda.Stream(), []

    def watch(library):
        original = library.allocate

        def allocate(self, size, like):
            seen.append(self.current_stream(0))
            return original(self, size, like)

        monkeypatch.setattr(library, "allocate", allocate)

    for backend, library in ((torch_cuda, TorchTensors), (cupy_backend, CupyArrays)):
        watch(library)
        a, b = map(backend.put, fast.operands(*SIZE))
        fast.matmul(a, b, stream=side)
        side.synchronize()
        assert library().current_stream(0) != side.cuda_stream
    assert seen == [side.cuda_stream] * 2


def test_two_streams_share_no_workspace(torch_cuda, fast):
    torch = torch_cuda.torch
    pairs = [fast.operands(*SIZE, seed=seed) for seed in range(2)]
    lanes = [(torch.cuda.Stream(), torch_cuda.put(a), torch_cuda.put(b), []) for a, b in pairs]
    torch.cuda.synchronize()
    for _ in range(200):
        for stream, a, b, results in lanes:
            results.append(fast.matmul(a, b, stream=stream))
    torch.cuda.synchronize()
    for (a, b), (*_, results) in zip(pairs, lanes, strict=True):
        assert (torch.stack(results) == torch_cuda.put(product(a, b).astype(a.dtype))).all()


@pytest.mark.parametrize(("dtype", "options"), [*FAST_PATHS.values(), (F16, {})], ids=[*FAST_PATHS, "auto"])
def test_graph_capture_in_torch(torch_cuda, dtype, options):
    """A capture also fails on any call that synchronizes."""
    torch = torch_cuda.torch
    a, b = map(torch_cuda.put, operands(*SIZE, dtype))
    subcuber.matmul(a, b, **options)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), generated_kernels() as launchers:
        result = subcuber.matmul(a, b, **options)
    assert len(launchers) == bool(options)

    larger_pair, new_pair = operands(1536, 1024, 768, dtype), operands(*SIZE, dtype, seed=1)
    larger = fast_matmul(*map(torch_cuda.put, larger_pair), **options)
    a.copy_(torch_cuda.put(new_pair[0]))
    b.copy_(torch_cuda.put(new_pair[1]))
    bystanders = [torch.full((2**power,), 7, dtype=torch.uint8, device="cuda") for power in range(18, 26)]
    graph.replay()
    assert_equal(torch_cuda.get(result), product(*new_pair))
    assert_equal(torch_cuda.get(larger), product(*larger_pair))
    assert all((bystander == 7).all() for bystander in bystanders)


def test_graph_capture_in_cupy(cupy_backend, fast):
    cupy, new_pair = cupy_backend.cupy, fast.operands(*SIZE, seed=1)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a, b = map(cupy_backend.put, fast.operands(*SIZE))
        with generated_kernels() as launchers:
            out = fast.matmul(a, b)
        stream.synchronize()
        stream.begin_capture()
        try:
            fast.matmul(a, b, out)
        finally:
            graph = stream.end_capture()
        # The pool gives this the block that the first call had for its workspace.
        bystander = cupy.zeros(launchers[0].workspace_bytes, np.uint8)
        a.set(new_pair[0])
        b.set(new_pair[1])
        for _ in range(2):
            graph.launch(stream)
        stream.synchronize()
        assert_equal(cupy_backend.get(out), product(*new_pair))
        assert not bystander.get().any()


def test_another_kernel_holds_half_of_the_multiprocessors(cupy_backend, busy_kernels, device, fast):
    cupy, (a, b) = cupy_backend.cupy, fast.operands(4096, 4096, 256)
    left, right, flags = cupy_backend.put(a), cupy_backend.put(b), cupy.zeros(3, np.int32)
    holder, worker = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    out, half = cupy.zeros((4096, 4096), a.dtype), device.multiprocessors // 2
    busy_kernels["hold"].max_dynamic_shared_size_bytes = device.shared_bytes
    cupy.cuda.Device().synchronize()
    with worker:
        fast.matmul(left, right, out, alpha=-1)  # loading a kernel or growing the pool may wait for the holders
    worker.synchronize()

    with holder:
        busy_kernels["hold"]((half,), (1,), (flags,), shared_mem=device.shared_bytes)
    with worker:
        busy_kernels["await_holders"]((1,), (1,), (flags, np.int32(half)))
        fast.matmul(left, right, out)
        busy_kernels["release"]((1,), (1,), (flags,))
    cupy.cuda.Device().synchronize()
    assert flags.get().tolist() == [half, 1, 0]
    assert_equal(cupy_backend.get(out), product(a, b))


@on_backends("torch_cuda", "cupy")
@pytest.mark.parametrize(("dtype", "options"), [*FAST_PATHS.values(), (F16, {})], ids=[*FAST_PATHS, "auto"])
def test_the_first_call_comes_from_a_new_thread(backend, dtype, options):
    a, b = operands(*SIZE, dtype)
    left, right = backend.put(a), backend.put(b)
    plan_call.cache_clear()
    with ThreadPoolExecutor(4) as threads, generated_kernels() as launchers:
        calls = [threads.submit(subcuber.matmul, left, right, alpha=alpha, **options) for alpha in range(1, 5)]
        results = [call.result(timeout=120) for call in calls]
    assert len(launchers) == (4 if options else 0)
    for alpha, result in enumerate(results, 1):
        assert_equal(backend.get(result), alpha * product(a, b))


def test_operands_on_the_host_and_on_a_gpu(torch_cuda):
    a, b = map(torch_cuda.put, operands(8, 8, 8))
    with pytest.raises(subcuber.SubcuberError, match="a is on cuda:0 and b is on the host"):
        subcuber.matmul(a, b.cpu(), level=1)


def test_operands_on_a_device_that_is_not_current(torch_cuda, fast):
    torch, (a, b) = torch_cuda.torch, fast.operands(*SIZE)
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    left, right = (torch_cuda.put(operand).to("cuda:1") for operand in (a, b))
    context = int(driver.cuCtxGetCurrent()[1])
    result = fast.matmul(left, right)
    assert (result.device, torch.cuda.current_device(), int(driver.cuCtxGetCurrent()[1])) == (left.device, 0, context)
    assert_equal(torch_cuda.get(result), product(a, b))
    with pytest.raises(subcuber.SubcuberError, match="a is on cuda:1 and b is on cuda:0"):
        subcuber.matmul(left, right.to("cuda:0"), level=1)


def check_without_memory(backend, a, b, out):
    """For 4096^3 products of ones, while the allocator refuses everything large."""
    with pytest.raises(subcuber.SubcuberError, match="bytes of workspace") as refusal:
        subcuber.matmul(a, b, out, level=1)
    assert int(re.search(r"needs (\d+) bytes", str(refusal.value))[1]) > 2**24
    with pytest.raises(subcuber.SubcuberError, match=r"halves.* needs \d+ bytes"):
        subcuber.matmul(a, b, out, level=0, encoding="halves")
    assert (backend.get(out) == 1).all()
    subcuber.matmul(a, b, out)
    assert (backend.get(out) == 4096).all()


def test_out_of_memory_in_cupy(cupy_backend):
    cupy = cupy_backend.cupy
    arrays = [cupy_backend.put(np.ones((4096, 4096), F32.numpy)) for _ in range(3)]
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(size=2**20)
    with cupy.cuda.using_allocator(pool.malloc):
        check_without_memory(cupy_backend, *arrays)


def test_out_of_memory_in_torch(torch_cuda):
    torch = torch_cuda.torch
    arrays = [torch_cuda.put(np.ones((4096, 4096), F32.numpy)) for _ in range(3)]
    # Free blocks belong to a stream, and no other test uses one of this priority.
    with torch.cuda.stream(torch.cuda.Stream(priority=-1)):
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(0.0)
        try:
            check_without_memory(torch_cuda, *arrays)
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
