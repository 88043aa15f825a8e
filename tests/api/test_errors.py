"""Bad input raises a SubcuberError that names the cause, before anything is written."""

import numpy as np
import pytest

import subcuber
from subcuber.calls.plan_cache import plan_call
from subcuber.runtime.arrays import ArrayInfo
from subcuber.runtime.arrays.numpy_arrays import NUMPY
from subcuber.spec.request import Request


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"b": ones(5, 2)}, r"\(4, 3\) and \(5, 2\)"),
        ({"a": ones(2, 4, 3), "b": ones(3, 3, 2)}, "batch sizes 2 and 3"),
        ({"a": ones()}, "at least one dimension"),
        ({"a": ones(5, 3)}, r"out has shape \(4, 2\).*\(5, 2\)"),
        ({"b": ones(3, 2, dtype=np.float64)}, "a is float32 and b is float64"),
        ({"a": ones(4, 3, dtype=np.float16), "b": ones(3, 2, dtype=np.float16)}, "out is float32"),
        ({"a": ones(4, 3, dtype=np.int16)}, "a has dtype int16"),
        ({"b": ones(3, 2, dtype=bool)}, "b has dtype bool"),
        ({"b": ones(3, 2, dtype=np.dtype(np.float32).newbyteorder())}, "b has dtype [<>]f4"),
        ({"a": [[1.0]]}, "a list is not"),
        ({"b": None}, "NoneType"),
        ({"a": np.broadcast_to(ones(1), (4, 2**31)), "b": np.broadcast_to(ones(1), (2**31, 2))}, "2147483648"),
        ({"alpha": 1j}, "alpha must be a real number"),
        ({"alpha": 10**400}, "alpha is too large"),
        ({"beta": ones(1)}, "beta must be a number"),
        ({"beta": 1, "out": None}, "no out was given"),
        *(({"level": level}, "level must be") for level in (-1, 4, 1.0, True, "1", None, [1])),
        ({"max_level": "auto"}, "max_level must be"),
        ({"scaling": "yes"}, "scaling must be"),
        *(({"accuracy": accuracy}, "accuracy must be") for accuracy in ("exact", True, ["row"])),
        *(({"max_workspace": size}, "max_workspace must be") for size in (-1, 1e9, True, "1G")),
        ({"scheme": "winnograd"}, "winnograd"),
        ({"scheme": 7}, "not a int"),
        ({"kernel": 3}, "kernel must be"),
        ({"kernel": "hopper_f32_plane_128x256"}, "the nearest is hopper_f32_plain_128x256"),
        ({"kernel": "hopper_f64_plain_128x128"}, "multiplies f64, but the operands are f32"),
        ({"kernel": "hopper_f32_plain_128x256", "level": 1}, "has level 0, but level=1"),
        ({"kernel": "nothing", "a": ones(0, 3), "out": None}, "no kernel named 'nothing'"),
        ({"stream": 0}, "arrays are on the host"),
        ({"stream": "default"}, "stream must be"),
    ],
)
def test_bad_arguments(changes, message):
    out = np.full((4, 2), 7, np.float32)
    with pytest.raises(subcuber.SubcuberError, match=message):
        subcuber.matmul(**{"a": ones(4, 3), "b": ones(3, 2), "out": out, **changes})
    assert (out == 7).all()


def test_a_read_only_out():
    out = ones(4, 2)
    out.flags.writeable = False
    with pytest.raises(subcuber.SubcuberError, match="read-only"):
        subcuber.matmul(ones(4, 3), ones(3, 2), out)


@pytest.mark.parametrize("strides", [(0, 4), (4, 4), (8, 0)])
def test_an_out_that_overlaps_itself(strides):
    memory = ones(16)
    with pytest.raises(subcuber.SubcuberError, match="share memory"):
        subcuber.matmul(ones(4, 3), ones(3, 2), np.lib.stride_tricks.as_strided(memory, (4, 2), strides))
    assert (memory == 1).all()


def test_operands_on_two_gpus():
    a, b = (ArrayInfo((2, 2), (8, 4), np.dtype(np.float32), ordinal, 0) for ordinal in (0, 1))
    with pytest.raises(subcuber.SubcuberError, match="a is on cuda:0 and b is on cuda:1"):
        plan_call(NUMPY, a, b, None, Request(), None, False, False)


def test_tensors_that_cannot_be_multiplied():
    torch = pytest.importorskip("torch")
    eye = torch.eye(3)
    for a, b, message in [
        (eye, ones(3, 3), "torch.Tensor and b is a numpy.ndarray"),
        (ones(3, 3), eye, "numpy.ndarray and b is a torch.Tensor"),
        (eye.short(), eye.short(), "torch.int16"),
        (eye.to_sparse(), eye, "sparse"),
        (eye, eye.to("meta"), "b is torch.float32 on meta"),
    ]:
        with pytest.raises(subcuber.SubcuberError, match=message):
            subcuber.matmul(a, b)
