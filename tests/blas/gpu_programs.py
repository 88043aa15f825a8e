"""PyTorch programs for test_on_gpu.py. Each checks its own results against the CPU's, and is run by its name."""

import ctypes
import hashlib
import os
import sys
import threading
import time
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from blas import level3
from blas.calls import scalar

M, N, K = 2304, 2560, 2816
CUBLAS = ctypes.CDLL(f"libcublas.so.{torch.version.cuda.partition('.')[0]}")
torch.cuda.init()
HANDLE = torch.cuda.current_blas_handle()
OP_N, OP_T, OP_C = range(3)


def normal(*shape, dtype=torch.float32):
    return torch.randn(*shape, dtype=dtype, device="cuda")


def wide(tensor):
    return tensor.detach().cpu().to(torch.complex128 if tensor.is_complex() else torch.float64)


def check(result, expected):
    error = (wide(result) - expected).abs().max() / expected.abs().max()
    assert error < 32 * torch.finfo(result.dtype).eps, error


def call(routine, *arguments):
    """On PyTorch's handle. Tensors are passed by address."""
    words = (each.data_ptr() if torch.is_tensor(each) else each for each in arguments)
    assert not getattr(CUBLAS, routine)(*map(ctypes.c_int64, (HANDLE, *words)))


@contextmanager
def by_cublas():
    """The library passes on the calls of a handle that has a target number of multiprocessors."""
    call("cublasSetSmCountTarget", torch.cuda.get_device_properties().multi_processor_count)
    yield
    call("cublasSetSmCountTarget", 0)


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
        before, left = c.T.cpu(), a.to(torch.cdouble if a.is_complex() else torch.double).T
        left = left if operation == OP_N else left.mH if is_hermitian else left.T
        call(routine, fills_upper, operation, side, side, alpha, a, side, beta, c, side)
        with by_cublas():
            expected = wide(0.5 * left @ (left.mH if is_hermitian else left.T)) - 2 * wide(before)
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
    """They are written after the call is made. What a zero multiplies is a NaN."""
    side, routines = 4096, {torch.float32: "cublasSgemm_v2", torch.complex128: "cublasZgemm_v2"}
    call("cublasSetPointerMode_v2", 1)
    for dtype, routine in routines.items():
        for alpha, beta in ((3, 0), (0, 2), (1 - 2j, 3 + 1j) if dtype.is_complex else (1, -2)):
            (a, b), c = normal(2, side, side, dtype=dtype), normal(side, side + 1, dtype=dtype)
            expected, given = wide(c[:64]), torch.tensor([alpha, beta], dtype=dtype, device="cuda")
            expected[:, 1:] = alpha * wide(a[:64]) @ wide(b) + beta * expected[:, 1:]
            if not (alpha and beta):
                (c[:, 1:] if alpha else a).fill_(torch.nan)
            scalars = torch.zeros_like(given)
            torch.cuda._sleep(10**8)
            scalars.copy_(given)
            call(routine, OP_N, OP_N, side, side, side, scalars, b, side, a, side, scalars[1:], c[:, 1:], side + 1)
            check(c[:64], expected)
    a, c, scalars = *normal(2, side, side, dtype=torch.complex64), torch.tensor([0.5, -2], device="cuda")
    expected = wide(c[:64])
    expected = (0.5 * wide(a[:64]) @ wide(a).mH - 2 * expected).triu() + expected.tril(-1)
    expected.diagonal().imag.zero_()
    call("cublasCherk_v2", 0, OP_C, side, side, scalars, a, side, scalars[1:], c, side)
    check(c[:64], expected)


def arrays_of_pointers():
    """The matrices lie in any order, and one A is not aligned."""
    a, b, c = normal(3, M + 1, K), normal(3, N, K), normal(3, M, N + 3)
    lefts, order = [a[2, :M], a[0].flatten()[1 : 1 + M * K].view(M, K), a[2, :M]], [1, 2, 0]
    expected, (alpha, beta) = wide(c), torch.tensor([0.5, -2])
    for left, right, place in zip(lefts, b, order, strict=True):
        expected[place, :, :N] = 0.5 * wide(left) @ wide(right).T - 2 * expected[place, :, :N]
    x, y, z = (
        torch.tensor([each.data_ptr() for each in own], device="cuda") for own in (b, lefts, [c[i] for i in order])
    )
    call("cublasSgemmBatched", OP_T, OP_N, N, M, K, alpha, x, K, y, K, beta, z, N + 3, 3)
    check(c, expected)


def level3_results(case, size, other, change=lambda *_: None):
    """Ours and cuBLAS's, of each matrix with its sentinels."""
    dtype, results = getattr(torch, level3.DTYPES[case.letter].__name__), []
    shapes, values = case.matrices(size, other)
    given = {name: normal(cols + 2, rows + 8, dtype=dtype) for name, (rows, cols) in shapes.items()}
    if case.name == "trsm":
        given["a"].div_(4 * size**0.5)[1:].diagonal().add_(2)
    change(given)
    values |= {
        name: torch.frombuffer(bytearray(scalar(values[name], case.letter)), dtype=torch.uint8)
        for name in ("alpha", "beta")
    }
    for context in (nullcontext, by_cublas):
        results.append(own := {name: each.clone() for name, each in given.items()})
        values |= {name: each[1:] for name, each in own.items()} | {f"ld{name}": x.shape[1] for name, x in own.items()}
        values["c"] = values["b" if case.in_place else "c"]
        with context():
            call(level3.symbol(case.name, case.letter), *map(values.get, level3.PARAMETERS[case.name].split()))
    return given, *results


def level3_agrees(letter, size, other):
    for case in level3.cases(letter):
        given, ours, theirs = level3_results(case, size, other)
        for name, before in given.items():
            is_kept = theirs[name] == before
            assert (ours[name] != before)[is_kept].sum() <= 1e-6 * before.numel(), case  # a few agree by chance
            assert torch.equal(ours[name][[0, -1]], before[[0, -1]]) and torch.equal(ours[name][:, -8:], before[:, -8:])
            error = (ours[name] - theirs[name]).abs().max() / theirs[name].abs().max()
            assert error < 128 * torch.finfo(before.dtype).eps, (case, error)


def level3_single():
    level3_agrees("S", 2300, 2100)
    level3_agrees("C", 1500, 2100)


def level3_double():
    level3_agrees("D", 8100, 4100)
    level3_agrees("Z", 4100, 4100)


def ill_conditioned_triangles(letter, size, jitter):
    """A Gaussian kernel's Cholesky factor, and the same with graded rows."""
    points = torch.rand(size, 3, dtype=torch.double, device="cuda")
    kernel = torch.cdist(points, points, compute_mode="donot_use_mm_for_euclid_dist").square().neg().exp()
    kernel.diagonal().add_(jitter)
    factor = torch.linalg.cholesky(kernel)
    for lower in (factor, factor * torch.logspace(0, -6, size, device="cuda")[:, None]):
        case = level3.Case("trsm", letter, level3.LEFT, 0, OP_N, 0, False)
        given, *solved = level3_results(case, size, 4096, lambda own, x=lower: own["a"][1:-1, :-8].copy_(x.T))
        a, b, ours, theirs = (x[1:-1, :-8].T.double() for x in (given["a"], given["b"], *(x["b"] for x in solved)))
        with by_cublas():
            own, cublass = (((a @ x - 0.5 * b).abs() / (a.abs() @ x.abs())).max() for x in (ours, theirs))
        assert own < 2 * cublass, (letter, own, cublass)


def ill_conditioned_f32():
    ill_conditioned_triangles("S", 4096, 1e-4)


def ill_conditioned_f64():
    ill_conditioned_triangles("D", 8192, 1e-11)


def tf32_allowed():
    torch.backends.cuda.matmul.allow_tf32 = True
    a, b = normal(2, 8192, 8192, dtype=torch.float64)
    expected = wide(a[:64]) @ wide(b)
    check((a @ b)[:64], expected)
    ours = a.float() @ b.float()
    with by_cublas():
        theirs = a.float() @ b.float()
    assert (wide(ours[:64]) - expected).norm() < 1.1 * (wide(theirs[:64]) - expected).norm()


def jax():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    jax.config.update("jax_enable_x64", True)
    a, b = normal(2, 4096, 4096, dtype=torch.float64)
    c = jax.jit(lambda x, y: x @ y)(*map(jax.numpy.from_dlpack, (a, b.clone())))
    check(torch.from_dlpack(c.block_until_ready())[:64], wide(a[:64]) @ wide(b))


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
        time.sleep(1.2)  # the pool may be emptied meanwhile
    larger = normal(2 * M, K) @ b
    kept = larger.clone()
    a.normal_()
    captured.replay()
    check(c, wide(a) @ wide(b))
    assert torch.equal(twice, 2 * c) and torch.allclose(unseen, c[:2048], atol=0.01) and torch.equal(larger, kept)


def memory():
    """Each allocator can have all that it had before, while a product is still queued."""
    import cupy

    def free():
        torch.cuda.synchronize()
        return torch.cuda.mem_get_info()[0]

    def settled():
        cupy.cuda.runtime.free(cupy.cuda.runtime.malloc(1))
        time.sleep(1.3)
        return free()

    a, b, c = normal(3, 8192, 8192, dtype=torch.float64)
    torch.mm(a, b, out=c)
    torch.cuda._sleep(1)
    free()
    idle, slack = settled(), 2**28
    torch.mm(a, b, out=c)
    time.sleep(1.3)
    assert free() < idle - 4 * slack, "the workspace is not held, or was never given back"
    for allocate in (partial(torch.empty, dtype=torch.uint8, device="cuda"), cupy.cuda.Memory):
        torch.cuda._sleep(10**9)
        torch.mm(a, b, out=c)
        allocate(idle - slack)
        torch.cuda.empty_cache()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        torch.mm(a, b, out=c)
    assert free() < idle - 4 * slack
    del captured
    assert settled() > idle - slack


def passed_on():
    a, b = normal(2, 2048, 2048)
    results = [a[:50] @ b, a[:640, :640].double() @ b[:640, :640].double(), a.half() @ b.half()]
    torch.backends.cuda.matmul.allow_tf32 = True
    results += [a.cfloat() @ b.cfloat()]
    print(hashlib.sha256(b"".join(each.cpu().numpy().tobytes() for each in results)).hexdigest())


def rank():
    a, b = normal(M, K), normal(K + int(os.environ["RANK"]), N)[:K]
    check(a @ b, wide(a) @ wide(b))


if __name__ == "__main__":
    torch.manual_seed(0)
    globals()[sys.argv[1]]()
