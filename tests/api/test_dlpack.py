"""Arrays of libraries that have no adapter of their own."""

import ctypes
import weakref
from unittest import mock

import numpy as np
import pytest
from api.support import assert_equal, fast_matmul, integers, operands, product

import subcuber
from subcuber.errors import DeviceMemoryError, OperandError
from subcuber.runtime.arrays.dlpack_arrays import ARRAY_API, BARE_DLPACK
from subcuber.spec.dtypes import BF16, F32


class Bare:
    """An array with nothing but the protocol."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Standard(Bare):
    """An array with the few functions of the array API standard that a call uses."""

    uint8 = np.uint8
    dtype = property(lambda self: self.array.dtype)
    device = "cpu"

    def __array_namespace__(self):
        return self

    def empty(self, shape, *, dtype, device):
        return type(self)(np.full(shape, 77, dtype))

    def from_dlpack(self, x):
        return type(self)(np.from_dlpack(x))

    def broadcast_to(self, x, shape):
        return type(self)(np.broadcast_to(x.array, shape))

    def reshape(self, x, shape):
        return type(self)(x.array.reshape(shape))

    def asarray(self, x, *, copy):
        return type(self)(np.asarray(x.array, copy=copy))


class ExportsCopies:
    """Each export is a copy, which is spoilt as soon as its capsule is released."""

    def __dlpack__(self, **options):
        copy = self.array.copy()
        exported = copy[...]
        weakref.finalize(exported, copy.fill, np.nan)
        return exported.__dlpack__(**options)


class BareCopies(ExportsCopies, Bare):
    pass


class StandardCopies(ExportsCopies, Standard):
    pass


class OnFakeGpu(Bare):
    def __dlpack__(self, *, stream, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return 2, 0


@pytest.mark.parametrize("kind", [BareCopies, StandardCopies])
@pytest.mark.parametrize("prepared", [lambda b: b, lambda b: subcuber.pack(b, level=1)], ids=["matrix", "pack"])
def test_an_exported_copy_lives_until_the_product_is_made(kind, prepared):
    a, b = operands(9, 5, 7, F32)
    result = fast_matmul(kind(a), prepared(kind(b)))
    assert_equal(getattr(result, "array", result).astype(np.float64), product(a, b))


@pytest.mark.parametrize("kind", [Bare, Standard, StandardCopies])
def test_alpha_0_gives_zeros(kind):
    a = kind(np.full((6, 6), np.nan))
    result = subcuber.matmul(a, a, alpha=0)
    assert_equal(getattr(result, "array", result), np.zeros((6, 6)))


@pytest.mark.parametrize("kind", [Bare, OnFakeGpu])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[::-1, :, ::2], lambda x: x.T, lambda x: x[:0]])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_dense_copy_of_a_bare_array(fake_gpu, kind, view, batch):
    source = view(np.arange(60.0).reshape(3, 4, 5))
    expected = np.broadcast_to(source, (*batch, *source.shape)).copy()
    copy = BARE_DLPACK.dense_copy(kind(source), expected.shape)
    source[...] = -1
    _, address, description = BARE_DLPACK.read(copy)
    assert (description.shape, description.device) == (expected.shape, 0 if kind is OnFakeGpu else None)
    assert ctypes.string_at(address, expected.nbytes) == expected.tobytes()


@pytest.mark.parametrize("method", ["__dlpack__", "__dlpack_device__", "empty"])
@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (RuntimeError("Array has been deleted\nwith details"), OperandError),
        (KeyError(), OperandError),
        (ValueError("RESOURCE_EXHAUSTED: failed to allocate"), DeviceMemoryError),
        (RuntimeError("RESOURCE_EXHAUSTED: failed to allocate"), DeviceMemoryError),
    ],
)
def test_a_producers_exceptions_become_ours(method, error, expected):
    a = Standard(np.ones((2, 2)))
    setattr(a, method, mock.Mock(side_effect=error))
    with pytest.raises(expected, match=r"^.*a Standard .*: \w.*$"):
        subcuber.matmul(a, a)


def test_a_namespace_that_runs_out_of_memory_refuses_the_workspace():
    a = Standard(np.ones((2, 2)))
    a.empty = mock.Mock(side_effect=ValueError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate"))
    with pytest.raises(ARRAY_API.refusals):
        ARRAY_API.allocate(2**20, ARRAY_API.read(a)[0])


def test_a_namespace_makes_the_result_and_the_copies():
    a, b = integers((2, 1, 9, 7), 7, F32), integers((3, 5, 7), 7, F32).swapaxes(1, 2)
    result = fast_matmul(Standard(a), Standard(b))
    assert type(result) is Standard
    assert_equal(result.array.astype(np.float64), product(a, b))


def test_a_bare_host_array_gives_a_numpy_array():
    a, b = operands(9, 5, 7, F32)
    assert_equal(fast_matmul(Bare(a[::-1]), Bare(b)).astype(np.float64), product(a[::-1], b))


def test_out_is_refused():
    a = Standard(np.ones((2, 2)))
    with pytest.raises(subcuber.SubcuberError, match="may be immutable"):
        subcuber.matmul(a, a, Standard(np.ones((2, 2))))


def test_an_array_that_refuses_to_export():
    a = Bare(np.zeros((2, 2), "datetime64[s]"))
    with pytest.raises(subcuber.SubcuberError, match="a Bare does not share its memory"):
        subcuber.matmul(a, a)


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_jax(platform):
    jax = pytest.importorskip("jax")
    if platform not in ("cpu", jax.default_backend()):
        pytest.skip("needs JAX with CUDA")
    device = jax.devices(platform)[0]
    a, b = integers((2, 1, 300, 136), 136, BF16), integers((3, 136, 264), 136, BF16)
    # The negation is still in flight when the call starts.
    first = fast_matmul(-jax.device_put(a, device), jax.device_put(b, device))
    second = fast_matmul(jax.device_put(a, device), jax.device_put(b, device))
    assert isinstance(first, jax.Array) and first.device == device and first.dtype == BF16.numpy
    assert_equal(np.asarray(first).astype(np.float64), -product(a, b))
    assert_equal(np.asarray(-second).astype(np.float64), -product(a, b))


def test_under_jax_jit_the_error_points_to_subcuber_run():
    jax = pytest.importorskip("jax")
    with pytest.raises(subcuber.SubcuberError, match="subcuber run"):
        jax.jit(lambda a: subcuber.matmul(a, a))(np.ones((4, 4), np.float32))


@pytest.mark.gpu
def test_a_bare_device_array_gives_a_dlpack_array(cupy_backend):
    a, b = operands(300, 264, 136)
    result = fast_matmul(Bare(cupy_backend.put(a)), Bare(cupy_backend.put(b)))
    assert_equal(cupy_backend.get(cupy_backend.cupy.from_dlpack(result)), product(a, b))


@pytest.mark.gpu
@pytest.mark.parametrize("alpha", [0, 1])
def test_bare_device_arrays_that_need_a_copy(cupy_backend, alpha):
    a, b = integers((2, 1, 24, 40), 24), integers((3, 24, 16), 24)
    result = subcuber.matmul(Bare(cupy_backend.put(a).swapaxes(2, 3)), Bare(cupy_backend.put(b)), alpha=alpha)
    assert_equal(cupy_backend.get(cupy_backend.cupy.from_dlpack(result)), alpha * product(a.swapaxes(2, 3), b))
