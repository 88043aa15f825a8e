"""Exact inputs, one interface to the array libraries, and a record of what ran."""

from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from choice.cards import first_choice

import subcuber
from subcuber.calls.multiply import multiply
from subcuber.encodings.native import NATIVE
from subcuber.kernels.catalog import list_kernels
from subcuber.plan.check.accuracy import exact_density
from subcuber.runtime.arrays.interpreted import InterpretedLauncher
from subcuber.runtime.arrays.numpy_arrays import NumpyArrays
from subcuber.runtime.driver.device import get_device
from subcuber.runtime.launcher import Launcher
from subcuber.spec.dtypes import BF16, F16, F32, DType
from subcuber.spec.gpus import HOPPER
from subcuber.spec.problem import Problem
from subcuber.spec.profile import INTERPRETER
from subcuber.spec.request import Request
from subcuber.spec.schedule import Family


class NumpyBackend:
    on_gpu, has_negative_strides = False, True

    def put(self, values):
        return values.copy()

    def get(self, array):
        return array.astype(np.complex128 if np.iscomplexobj(array) else np.float64)


class TorchBackend:
    has_negative_strides = False

    def __init__(self, device):
        self.torch, self.device, self.on_gpu = pytest.importorskip("torch"), device, device == "cuda"
        if self.on_gpu and not self.torch.cuda.is_available():
            pytest.skip("needs PyTorch with CUDA")

    def put(self, values):
        if values.dtype == BF16.numpy:
            return self.put(values.astype(np.float32)).bfloat16()
        return self.torch.from_numpy(values.copy()).to(self.device)

    def get(self, array):
        array = array.cpu()  # before it is widened, since a test may have taken the GPU's memory
        return array.cdouble().numpy(force=True) if array.is_complex() else array.double().numpy(force=True)


class CupyBackend:
    on_gpu, has_negative_strides = True, True

    def __init__(self):
        self.cupy = pytest.importorskip("cupy")

    def put(self, values):
        return self.cupy.asarray(values.copy())

    def get(self, array):
        return NumpyBackend().get(array.get())


class PretendGpuArrays(NumpyArrays):
    """Passes host arrays off as those of `fake_gpu`. Its allocator has `free_bytes` to give, and counts `spare`."""

    def __init__(self, free_bytes=2**40):
        self.free_bytes = self.spare = free_bytes
        self.stream, self.requests = 0, []

    @property
    def refused(self):
        return [size for size, was_granted in self.requests if not was_granted]

    def ordinal(self, device):
        return 0

    def current_stream(self, ordinal):
        return self.stream

    def spare_bytes(self, like):
        return self.spare

    def allocate(self, size, like):
        self.requests.append((size, size <= self.free_bytes))
        if size > self.free_bytes:
            raise MemoryError
        return None, 256 * len(self.requests)

    def matmul(self, a, b, out=None, **options):
        return multiply(self, a, b, out, Request(**options), 1.0, 0.0)


BACKENDS = {
    "numpy": NumpyBackend,
    "torch_cpu": lambda: TorchBackend("cpu"),
    "torch_cuda": lambda: TorchBackend("cuda"),
    "cupy": CupyBackend,
}


def on_backends(*names):
    """Runs a test once for each of these values of the `backend` fixture."""
    cases = [pytest.param(name, marks=[pytest.mark.gpu] * (name in ("torch_cuda", "cupy"))) for name in names]
    return pytest.mark.parametrize("backend", cases, indirect=True)


@contextmanager
def generated_kernels(with_leaves=False):
    """Collects the launcher of every call that runs a generated kernel, on a GPU or on the interpreter."""
    launchers = []

    def recording(kind):
        original = kind.__call__

        def call(self, *arguments):
            original(self, *arguments)
            if with_leaves or self.plan.kernel.schedule.family is not Family.CUBLAS_LEAF:
                launchers.append(self)

        return mock.patch.object(kind, "__call__", call)

    with recording(Launcher), recording(InterpretedLauncher):
        yield launchers


@contextmanager
def poisoned_workspaces():
    """Collects PyTorch's workspaces, which start as NaNs of every type."""
    import torch

    workspaces = []

    def allocate(self, size, like):
        workspaces.append(like.new_full((size,), 0xFF, dtype=torch.uint8))
        return workspaces[-1], workspaces[-1].data_ptr()

    with mock.patch("subcuber.runtime.arrays.torch_tensors.TorchTensors.allocate", allocate):
        yield workspaces


def levels_of(launchers):
    return [launcher.plan.kernel.level for launcher in launchers]


def fast_matmul(a, b, out=None, *, level=1, **options):
    """`matmul`, failing unless exactly one generated kernel of this level ran."""
    with generated_kernels() as launchers:
        result = subcuber.matmul(a, b, out, level=level, **options)
    assert levels_of(launchers) == [level]
    return result


def in_floating_point(backend, dtype):
    """The options for an unguarded level-1 kernel with no residues, which `level=1` alone may not give."""
    kernel = next(
        each
        for each in list_kernels(get_device().gpu if backend.on_gpu else HOPPER, dtype, [1])
        if each.encoding is NATIVE
    )
    return {"kernel": kernel.name, "accuracy": "norm"}


def integers(shape, k, dtype=F16, kernel=None, seed=0):
    """Values in {-1, 0, 1}, sparse enough that the kernel (level 1 by default) never rounds in a sum over k."""
    kernel = kernel or first_choice(Problem.row_major(dtype, 1, 1, 1), INTERPRETER, Request(level=1))
    random = np.random.default_rng([seed, *shape])
    draws, density = random.random(shape, np.float32), exact_density(kernel, k)
    return np.where(draws < density / 2, -1, draws < density).astype(np.float32).astype(dtype.numpy)


def operands(m, n, k, dtype=F16, seed=0):
    return integers((m, k), k, dtype, seed=2 * seed), integers((k, n), k, dtype, seed=2 * seed + 1)


def product(a, b):
    """The classical product, which is exact on `integers`."""
    return a.astype(np.float64) @ b.astype(np.float64)


def assert_equal(actual, expected):
    np.testing.assert_array_equal(actual, np.asarray(expected, np.float64), strict=True)


class FastPath(NamedTuple):
    """A family of generated kernels, with exact inputs for it."""

    dtype: DType
    options: dict

    def matmul(self, a, b, out=None, **options):
        return fast_matmul(a, b, out, **self.options | options)

    def integers(self, shape, k):
        return integers(shape, k, self.dtype)

    def operands(self, m, n, k, seed=0):
        return operands(m, n, k, self.dtype, seed)


FAST_PATHS = {"scheme": FastPath(F16, {"level": 1}), "halves": FastPath(F32, {"level": 0, "encoding": "halves"})}
