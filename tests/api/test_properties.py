"""Seeded random shapes, strides, levels and schedules, against the classical product on integers."""

import numpy as np
import pytest
from api.support import BACKENDS, assert_equal, fast_matmul, integers, product
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import subcuber
from subcuber.kernels.catalog import list_kernels
from subcuber.spec.dtypes import BF16, F16, F32, F64, FLOATS
from subcuber.spec.gpus import HOPPER
from subcuber.spec.schedule import Family

SENTINEL = -77
SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


def generated(gpu, dtype, levels):
    return [kernel for kernel in list_kernels(gpu, dtype, levels) if kernel.schedule.family is not Family.CUBLAS_LEAF]


@st.composite
def views(draw, shape, backend, is_aligned):
    """A buffer's shape, and a function that cuts an array of `shape` out of it in any library."""
    last = len(shape) - 1
    swap = (0, max(last - 2, 0)) if is_aligned else (draw(st.integers(0, last)), draw(st.integers(0, last)))
    stored = list(shape)
    stored[swap[0]], stored[swap[1]] = stored[swap[1]], stored[swap[0]]
    steps = [1, 1, 2] + [-1] * (backend.has_negative_strides and not is_aligned)
    extents, index = [], []
    for axis, size in enumerate(stored):
        is_vector_axis = is_aligned and axis == last
        step = 1 if is_vector_axis else draw(st.sampled_from(steps))
        margin = draw(st.integers(0, 1)) * (8 if is_vector_axis else 1)
        extents.append(2 * margin + size * abs(step))
        index.append((slice(margin, extents[-1] - margin), slice(None, None, step)))
    windows, strides = zip(*index, strict=True)
    return tuple(extents), lambda buffer: buffer[windows][strides].swapaxes(*swap)


def check_a_random_call(data, backend, kernel, sides, is_aligned=False, may_pack_or_scale=False):
    dtype, (m, n, k) = kernel.dtype, (data.draw(sides, label=name) for name in "mnk")
    batch = data.draw(st.lists(st.integers(1, 3), max_size=2), label="batch")

    def placed(values):
        extents, view = data.draw(views(values.shape, backend, is_aligned))
        buffer = np.full(extents, SENTINEL, dtype.numpy)
        view(buffer)[...] = values
        return buffer, view

    def operand(rows, cols, seed):
        own_batch = [data.draw(st.sampled_from([size, 1])) for size in batch][data.draw(st.integers(0, len(batch))) :]
        values = integers((*own_batch, rows, cols), k, dtype, kernel, seed)
        buffer, view = placed(values)
        return values, view(backend.put(buffer))

    (a, left), (b, right) = operand(m, k, 0), operand(k, n, 1)
    options = {"kernel": kernel.name, "level": kernel.level, "accuracy": "norm"}
    if may_pack_or_scale and data.draw(st.booleans(), label="with the default accuracy"):
        del options["accuracy"]
    extra = data.draw(st.sampled_from(["none", "pack", "scale"])) if may_pack_or_scale else "none"
    if extra == "pack" and b.ndim == 2:
        right = subcuber.pack(right, **options)

    expected = product(a, b)
    c = integers(expected.shape, 1, dtype, seed=2)
    buffer, view = placed(c)
    target = backend.put(buffer)
    alpha, beta = data.draw(st.sampled_from([(1, 0), (-2, 0), (1, 1), (-1, 2)]), label="alpha and beta")
    fast_matmul(left, right, view(target), alpha=alpha, beta=beta, scaling=extra == "scale", **options)
    wanted = buffer.astype(np.float64)
    view(wanted)[...] = alpha * expected + beta * c.astype(np.float64)
    assert_equal(backend.get(target), wanted)


@pytest.mark.parametrize(("name", "examples"), [("numpy", 40), ("torch_cpu", 10)])
def test_on_the_interpreter(name, examples):
    backend = BACKENDS[name]()
    kernels = [kernel for dtype in FLOATS for kernel in generated(HOPPER, dtype, [0, 1, 2])]

    @settings(SEEDED, max_examples=examples)
    @given(st.sampled_from(kernels), st.data())
    def check(kernel, data):
        sides = st.integers(1, 40) | st.integers(250, 300)
        check_a_random_call(data, backend, kernel, sides, may_pack_or_scale=True)

    check()


@pytest.mark.gpu
@pytest.mark.parametrize("is_aligned", [True, False], ids=["aligned", "odd"])
@pytest.mark.parametrize(
    ("name", "dtype", "level", "family"),
    [
        ("torch_cuda", F16, 1, Family.INTERLEAVED_PRESUM),
        ("torch_cuda", F16, 2, Family.INTERLEAVED_PRESUM),
        ("torch_cuda", BF16, 1, Family.STREAM),
        ("torch_cuda", F32, 2, Family.KERNEL_PRESUM),
        ("cupy", F64, 1, Family.INTERLEAVED_PRESUM),
    ],
    ids=str,
)
def test_on_the_gpu(device, name, dtype, level, family, is_aligned):
    """Sides that are all multiples of 8, or all odd, keep a case in one layout class, which takes one compile."""
    backend = BACKENDS[name]()
    kernels = [kernel for kernel in generated(device.gpu, dtype, [level]) if kernel.schedule.family is family]
    if not kernels:
        pytest.skip(f"{device.name} has no {dtype} {family} kernel at level {level}")
    sides = st.integers(1, 80).map(lambda n: 8 * n) if is_aligned else st.integers(0, 320).map(lambda n: 2 * n + 1)

    # Shrinking a failure would take minutes.
    @settings(SEEDED, max_examples=15, phases=[Phase.generate])
    @given(st.data())
    def check(data):
        check_a_random_call(data, backend, kernels[0], sides, is_aligned)

    check()
