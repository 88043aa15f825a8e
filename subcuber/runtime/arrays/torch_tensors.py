"""PyTorch's tensors, on a GPU or on the CPU."""

import math
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

import torch
from torch import _C
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version
from torch.compiler import is_dynamo_compiling

from subcuber.errors import OperandError
from subcuber.runtime.arrays.base import ArrayInfo, Library, Shape, row_major_strides
from subcuber.runtime.driver.device import get_device, is_tf32_forced, outside_capture
from subcuber.spec import Problem, Strides
from subcuber.spec.dtypes import DTYPES
from subcuber.spec.problem import ALIGNMENT

TORCH_DTYPES = {getattr(torch, dtype.numpy_name): dtype for dtype in DTYPES}
PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
SINGLE_PRECISION = (torch.float32, torch.complex64)
PRE_DISPATCH = torch.DispatchKey.PreDispatch
SETTINGS = torch.backends.cuda.matmul
_fp32_precision = getattr(_C, "_get_fp32_precision_getter", None)  # from PyTorch 2.9; the property is slower


def needs_dispatcher(a: torch.Tensor, b: Any, out: Any) -> bool:
    """Whether autograd, autocast, a tracer or a tensor subclass would miss a direct launch."""
    if is_traced():
        return True
    for array in (a, b, out):
        if type(array) in PLAIN_TYPES:
            if array.is_meta or (array.requires_grad and torch.is_grad_enabled()):
                return True
        elif array is not None and isinstance(array, torch.Tensor):
            return True
    is_autocast = _C._is_any_autocast_enabled() and torch.is_autocast_enabled("cuda" if a.is_cuda else "cpu")
    return is_autocast or forward_ad._current_level >= 0


def is_traced() -> bool:
    """Whether anything is recording or transforming this thread's ops."""
    return bool(
        is_dynamo_compiling()
        or _C._len_torch_dispatch_stack()  # make_fx, fake tensors, the FLOP counter and the like
        or _C._dispatch_tls_is_dispatch_key_included(PRE_DISPATCH)  # export's own modes
        or _C._are_functorch_transforms_active()
        or _C._is_tracing()  # torch.jit.trace
    )


def pytorch_rounds_more(dtype: torch.dtype) -> bool:
    """Whether PyTorch's settings let its products on a GPU trade accuracy for speed."""
    if dtype in SINGLE_PRECISION:
        # `fp32_precision` also reflects the older setters, whose getters raise once it has been set itself.
        return _fp32_precision("cuda", "matmul") == "tf32" if _fp32_precision else SETTINGS.allow_tf32
    return dtype is torch.float16 and _C._get_cublas_allow_fp16_accumulation()


def _is_coarse(dtype: torch.dtype) -> bool:
    return pytorch_rounds_more(dtype) or (dtype in SINGLE_PRECISION and is_tf32_forced())


class TorchTensors(Library):
    dtypes = TORCH_DTYPES
    refusals = (RuntimeError, MemoryError)  # a plugged-in allocator raises no OutOfMemoryError

    def read(self, array: torch.Tensor) -> tuple[torch.Tensor, int, ArrayInfo]:
        if array._is_zerotensor():  # autograd's stand-in for a gradient that is known to be zero, with no memory
            return self.read(torch.zeros(array.shape, dtype=array.dtype, device=array.device))
        try:
            address, shape, strides = array.data_ptr(), array.shape, array.stride()
            stored = array.untyped_storage().nbytes()
            needed = _elements_reached(shape, strides, array.storage_offset()) * array.itemsize
        except RuntimeError:
            kind = "nested" if array.is_nested else array.layout
            raise OperandError(f"a {kind} tensor has no strided memory of its own to multiply") from None
        if stored < needed:
            raise OperandError(
                f"a tensor of shape {tuple(shape)} needs {needed} bytes of storage and has {stored}: "
                "it was freed or shrunk, as sharded training does"
            )
        if array.is_neg():
            return self.read(array.resolve_neg())
        facts = shape, strides, array.dtype, array.device, address % ALIGNMENT, array.is_conj()
        return array, address, tuple.__new__(ArrayInfo, facts)

    def address(self, array: torch.Tensor) -> int:
        return array.data_ptr()

    def device_of(self, array: torch.Tensor) -> torch.device:
        return array.device

    def ordinal(self, device: torch.device) -> int | None:
        if device.type not in ("cpu", "cuda"):
            raise OperandError(f"tensors on {device} cannot be multiplied: use cuda or cpu")
        return device.index if device.type == "cuda" else None

    def empty(self, shape: Shape, like: torch.Tensor) -> tuple[torch.Tensor, int]:
        if _C._get_deterministic_algorithms():
            storage, _ = self.allocate(math.prod(shape) * like.itemsize, like)
            tensor = like.new_empty(0).set_(storage, 0, shape, row_major_strides(shape))
        else:
            tensor = like.new_empty(shape)
        return tensor, tensor.data_ptr()

    def allocate(self, size: int, like: torch.Tensor) -> tuple[torch.UntypedStorage, int]:
        # In deterministic mode, PyTorch fills each new tensor, but not a bare storage.
        storage = torch.UntypedStorage(size, device=like.device)
        if size and not storage.data_ptr():
            raise MemoryError  # a plugged-in allocator may also refuse by giving a null pointer
        return storage, storage.data_ptr()

    def wants_determinism(self) -> bool:
        return torch.are_deterministic_algorithms_enabled()

    def spare_bytes(self, like: torch.Tensor) -> int | None:
        ordinal = like.device.index
        try:
            counts = torch.cuda.memory_stats_as_nested_dict(ordinal)
            fraction = torch.cuda.get_per_process_memory_fraction(ordinal)
        except RuntimeError:  # a plugged-in allocator keeps no account
            return None
        reserved, allocated = (counts[name]["all"]["current"] for name in ("reserved_bytes", "allocated_bytes"))
        limit = int(fraction * torch.cuda.get_device_properties(ordinal).total_memory)
        return min(reserved + get_device(ordinal).free_bytes(), max(limit, reserved)) - allocated

    def dense_copy(self, array: torch.Tensor, shape: Shape) -> torch.Tensor:
        return self.read(array)[0].expand(shape).clone(memory_format=torch.contiguous_format)

    def transposed(self, array: torch.Tensor, conjugates: bool) -> torch.Tensor:
        return array.mH if conjugates else array.mT

    def product(self, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor | None, tf32: bool) -> Any:
        if _is_coarse(a.dtype) != tf32:
            return None
        if out is not None and a.dim() == 1 and b.dim() == 2:  # PyTorch would warn that it resizes `out`
            return self.product(a[None], b, out[None], tf32)[0]
        if not _C._cuda_isCurrentStreamCapturing():
            return (a @ b).contiguous() if out is None else torch.matmul(a, b, out=out)
        with outside_capture():  # PyTorch makes a cuBLAS handle at each thread's first product
            return torch.matmul(a, b, out=out).contiguous()

    def add_product(
        self, problem: Problem, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, alpha: complex, beta: complex
    ) -> bool:
        def matrices(tensor: torch.Tensor, rows: int, cols: int, strides: Strides) -> torch.Tensor:
            return tensor.as_strided((problem.batch, rows, cols), (strides.batch, strides.row, strides.col))

        if _is_coarse(a.dtype):
            return False
        a, b = matrices(a, problem.m, problem.k, problem.a), matrices(b, problem.k, problem.n, problem.b)
        matrices(out, problem.m, problem.n, problem.c).baddbmm_(a, b, alpha=alpha, beta=beta)
        return True

    def assign(self, target: torch.Tensor, values: torch.Tensor) -> None:
        target.copy_(values)

    def clear(self, array: torch.Tensor) -> None:
        array.zero_()

    def check_output(self, out: torch.Tensor) -> None:
        if out._is_zerotensor():
            raise OperandError("out is one of PyTorch's zero tensors, which cannot be written: clone it")
        if out.is_inference() and not torch.is_inference_mode_enabled():
            raise OperandError("out is an inference tensor, which can be written only in inference mode: clone it")

    def mark_written(self, out: torch.Tensor) -> None:
        # Autograd can then tell that a tensor which it saved has been overwritten.
        increment_version(out)

    def current_stream(self, ordinal: int) -> int:
        # torch.cuda.current_stream builds a Stream object, which takes longer than a launch.
        return _C._cuda_getCurrentRawStream(ordinal)

    def on_stream(self, stream: int, ordinal: int) -> AbstractContextManager[Any]:
        return _OnStream(stream, ordinal)


@lru_cache(maxsize=4096)
def _elements_reached(shape: Shape, strides: Shape, first: int) -> int:
    """Counts from the start of the storage to the end of the tensor's last element."""
    return 0 if 0 in shape else first + 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))


class _OnStream:
    """Does what torch.cuda.stream does, which alone takes most of the host time that a call may use."""

    def __init__(self, stream: int, ordinal: int) -> None:
        self._wanted = _C._cuda_getStreamFromExternal(stream, ordinal)
        self._previous = _C._cuda_getCurrentStream(ordinal)
        self._previous_device = _C._cuda_getDevice()

    def __enter__(self) -> None:
        _C._cuda_setStream(*self._wanted)

    def __exit__(self, *exception: object) -> None:
        _C._cuda_setStream(*self._previous)  # this also changes the current device
        _C._cuda_maybeExchangeDevice(self._previous_device)


TORCH = TorchTensors()
