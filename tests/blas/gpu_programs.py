"""PyTorch programs for test_on_gpu.py. Each checks its own results against the CPU's, and is run by its name."""

import ctypes
import hashlib
import os
import sys
import threading
import time

import torch

M, N, K = 2304, 2560, 2816
PRELOADED = ctypes.CDLL(None)  # the global scope, where a linked program finds its routines
OP_N, OP_T, OP_C = range(3)


def normal(*shape, dtype=torch.float32):
    return torch.randn(*shape, dtype=dtype, device="cuda")


def wide(tensor):
    return tensor.detach().cpu().to(torch.complex128 if tensor.is_complex() else torch.float64)


def check(result, expected):
    error = (wide(result) - expected).abs().max() / expected.abs().max()
    assert error < 32 * torch.finfo(result.dtype).eps, error


def call(library, routine, *arguments):
    """On PyTorch's handle. Tensors are passed by address."""
    words = (each.data_ptr() if torch.is_tensor(each) else each for each in arguments)
    assert not getattr(library, routine)(*map(ctypes.c_int64, (torch.cuda.current_blas_handle(), *words)))


def layer():
    x, linear = normal(M, K).requires_grad_(), torch.nn.Linear(K, N, device="cuda")
    y, gradient = linear(x), normal(M, N)
    y.backward(gradient)
    check(y, wide(x) @ wide(linear.weight).T + wide(linear.bias))
    check(x.grad, wide(gradient) @ wide(linear.weight))
    check(linear.weight.grad, wide(gradient).T @ wide(x))


def views():
    a, b, whole = normal(M, K + 3)[:, 1 : K + 1], normal(K, N), normal(M + 2, N + 5)
    expected = wide(whole)
    expected[1:-1, 3:-2] = 0.5 * wide(a) @ wide(b) - 2 * expected[1:-1, 3:-2]
    whole[1:-1, 3:-2].addmm_(a, b, alpha=0.5, beta=-2)
    check(whole, expected)


def batch_with_a_nan():
    a, b = normal(2, 4096, 4096, dtype=torch.float64), normal(2, 4096, 4096, dtype=torch.float64)
    a[1, 7, 9] = torch.nan
    c = a @ b
    assert c[1, 7].isnan().all() and c.isnan().sum() == 4096
    check(c[:, -256:], wide(a[:, -256:]) @ wide(b))


def conjugates():
    a, b = normal(4096, 4096, dtype=torch.complex128), normal(4096, 4096, dtype=torch.complex128)
    check(torch.einsum("ik,kj->ij", a, b)[:128], wide(a[:128]) @ wide(b))
    c = normal(4096, 4096, dtype=torch.complex128)
    expected = (1 + 2j) * wide(a).mH[:128] @ wide(b) + (3 - 1j) * wide(c[:128])
    check(c.addmm_(a.mH, b, alpha=1 + 2j, beta=3 - 1j)[:128], expected)


def complex_step():
    """The derivative is in imaginary parts that are 1e-20 of the real ones."""
    a, step, b = normal(3, 4096, 4096, dtype=torch.float64)
    check((torch.complex(a, 1e-20 * step) @ b.to(torch.complex128)).imag[:128] / 1e-20, wide(step[:128]) @ wide(b))


def rank_update(routine, dtype, transpose):
    """To cuBLAS, each of these row-major matrices is its transpose."""
    side, is_hermitian = 4096, transpose == OP_C
    alpha, beta = torch.tensor([0.5, -2], dtype=dtype.to_real() if is_hermitian else dtype)
    for fills_upper, operation in ((0, OP_N), (1, transpose)):
        a, c = normal(side, side, dtype=dtype), normal(side, side, dtype=dtype)
        before, left = c.T.cpu(), wide(a).T
        left = left if operation == OP_N else left.mH if is_hermitian else left.T
        call(PRELOADED, routine, fills_upper, operation, side, side, alpha, a, side, beta, c, side)
        expected = 0.5 * left @ (left.mH if is_hermitian else left.T) - 2 * wide(before)
        if is_hermitian:
            expected.diagonal().imag.zero_()
            assert not c.diagonal().imag.any()
        is_filled = (torch.triu if fills_upper else torch.tril)(torch.ones(side, side, dtype=torch.bool))
        check(c.T.cpu()[is_filled], expected[is_filled])
        assert torch.equal(c.T.cpu()[~is_filled], before[~is_filled])


def syrk():
    rank_update("cublasSsyrk_v2_64", torch.float32, OP_T)


def herk():
    rank_update("cublasCherk_v2", torch.complex64, OP_C)


def gram():
    a = normal(K, 4096)
    expected, c = wide(a).T @ wide(a), normal(4096, 4096)
    check(a.T @ a, expected)
    expected += wide(c)
    check(c.addmm_(a.T, a), expected)  # C is not symmetric


def scalars_on_the_device():
    a, b, c, scalars = normal(M, K), normal(K, N), normal(M, N), torch.zeros(2, device="cuda")
    cublas = ctypes.CDLL(f"libcublas.so.{torch.version.cuda.partition('.')[0]}")
    call(cublas, "cublasSetPointerMode_v2", 1)
    torch.cuda._sleep(10**8)
    scalars[:1].fill_(3)
    call(PRELOADED, "cublasSgemm_v2", OP_N, OP_N, N, M, K, scalars, b, N, a, K, scalars[1:], c, N)
    assert (wide(c) - 3 * wide(a) @ wide(b)).abs().max() < 0.01


def threads_and_streams():
    def work(a, b, results):
        with torch.cuda.stream(torch.cuda.Stream()):
            late = torch.zeros_like(a)
            torch.cuda._sleep(10**8)
            late.copy_(a)
            results += [late @ b for _ in range(20)]

    jobs = [(normal(M, K), normal(K, N), []) for _ in range(3)]
    torch.cuda.synchronize()
    threads = [threading.Thread(target=work, args=job) for job in jobs]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    torch.cuda.synchronize()
    for a, b, results in jobs:
        check(results[0], wide(a) @ wide(b))
        assert all(torch.equal(results[0], each) for each in results)


def graph():
    a, b, captured = normal(M, K), normal(K, N), torch.cuda.CUDAGraph()
    a @ b
    with torch.cuda.graph(captured):
        c, twice, unseen = a @ b, (2 * a) @ b, a[:2048] @ b
        time.sleep(1.2)  # the pool is emptied meanwhile
    larger = normal(2 * M, K) @ b
    kept = larger.clone()
    a.normal_()
    captured.replay()
    check(c, wide(a) @ wide(b))
    assert torch.equal(twice, 2 * c) and torch.allclose(unseen, c[:2048], atol=0.01) and torch.equal(larger, kept)


def memory():
    def free():
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info()[0]

    def settled():
        torch.cuda.synchronize()
        time.sleep(1.3)
        return free()

    a, b, c = normal(3, 8192, 8192, dtype=torch.float64)
    torch.mm(a, b, out=c)
    torch.cuda._sleep(1)
    idle, slack = settled(), 2**28
    torch.mm(a, b, out=c)
    assert free() < idle - 4 * slack, "the workspace is not held, or was never given back"
    torch.empty(idle - slack, dtype=torch.uint8, device="cuda")
    free()
    torch.cuda._sleep(10**9)
    torch.mm(a, b, out=c)
    torch.empty(idle - slack, dtype=torch.uint8, device="cuda")  # while the product is still queued
    free()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        torch.mm(a, b, out=c)
    assert free() < idle - 4 * slack
    del captured
    assert settled() > idle - slack


def passed_on():
    a, b = normal(2, 2048, 2048)
    results = [a[:50] @ b, a[:640, :640].double() @ b[:640, :640].double(), a.half() @ b.half()]
    torch.backends.cuda.matmul.allow_tf32 = True
    results += [a @ b, torch.nn.functional.linear(a, b, b[0])]
    print(hashlib.sha256(b"".join(each.cpu().numpy().tobytes() for each in results)).hexdigest())


def rank():
    a, b = normal(M, K), normal(K + int(os.environ["RANK"]), N)[:K]
    check(a @ b, wide(a) @ wide(b))


if __name__ == "__main__":
    torch.manual_seed(0)
    globals()[sys.argv[1]]()
