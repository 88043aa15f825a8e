"""B's presums, made once."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from subcuber.calls.operands import Operand, product_shape
from subcuber.choice.chooser import PACKED_ROWS, kernel_for_pack
from subcuber.errors import DeviceMemoryError, OperandError
from subcuber.kernels.planner import draft_plan
from subcuber.runtime.arrays import ArrayInfo, Library, library_of
from subcuber.runtime.driver.device import get_device
from subcuber.runtime.launcher import Launcher
from subcuber.spec import Kernel, Problem, Request
from subcuber.spec.profile import INTERPRETER


@dataclass(eq=False, repr=False)
class Packed:
    """What `pack` returns, to be passed to `matmul` as `b`. It shares no memory with the matrix it came from."""

    nbytes: int  # the memory that it holds
    _library: Library
    _description: ArrayInfo
    _kernel: Kernel
    _owners: Any
    _address: int  # of its copy of B, if it has one
    _made: int = 0  # the address of what was made from B

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the matrix that was packed."""
        return tuple(self._description.shape)

    @property
    def kernel(self) -> str:
        """The name of the kernel that every product with this pack runs."""
        return self._kernel.name

    def __repr__(self) -> str:
        return f"Packed(shape={self.shape}, kernel={self.kernel!r}, nbytes={self.nbytes})"

    def __reduce__(self) -> Any:
        raise OperandError("a pack cannot be copied or pickled: keep the matrix, and pack it again")


def make_pack(b: Any, request: Request, stream: int | None) -> Packed:
    library = library_of(b)
    with nullcontext() if stream is None else library.entering(stream, b):
        return _pack(library, b, request._replace(packed=True), stream)


def _pack(library: Library, array: Any, request: Request, stream: int | None) -> Packed:
    array, address, description = library.read(array)
    b = Operand("b", library, description)
    if len(b.shape) < 2:
        raise OperandError(f"only a matrix or a batch of them can be packed, and b has shape {b.shape}")
    shape = product_shape((PACKED_ROWS[-1], b.shape[-2]), b.shape)
    device = None if b.ordinal is None else get_device(b.ordinal)
    dense = Problem.row_major(b.dtype, *shape.sizes)
    strides = b.strides(shape.batch, True, True)
    not_empty = dense._replace(n=max(dense.n, 1), batch=max(dense.batch, 1), b=strides or dense.b)
    kernel = kernel_for_pack(not_empty, device.profile if device else INTERPRETER, request)
    # The guard repairs from B itself. For the interpreter, which makes the sums in each call, the copy is the pack.
    needs_b = draft_plan(kernel, not_empty.layouts).is_guarded or not kernel.engine.reads_packs
    keeps_copy = device is None or needs_b or 0 in shape.result or not shape.k
    if keeps_copy or strides is None:
        try:
            array = library.dense_copy(array, b.shape)
        except library.refusals:
            raise DeviceMemoryError(
                f"the pack for {kernel.name} needs a copy of b, and {b.place} has no room"
            ) from None
        array, address, description = library.read(array)
        strides = Operand("b", library, description).strides(shape.batch, True, True)
    assert strides is not None
    copy, copy_bytes = (array, dense.batch * dense.k * dense.n * b.dtype.size) if keeps_copy else (None, 0)
    if device is None or 0 in shape.result or not shape.k:
        return Packed(copy_bytes, library, description, kernel, copy, address)

    launcher = Launcher(kernel, dense._replace(b=strides), device)
    try:
        owner, target = library.allocate(launcher.pack_bytes, array)
    except library.refusals:
        raise DeviceMemoryError(f"the pack for {kernel.name} needs {launcher.pack_bytes} bytes on {b.place}") from None
    library.enqueue(device, stream, partial(launcher.pack, address, target))
    size = copy_bytes + launcher.pack_bytes
    return Packed(size, library, description, kernel, (copy, owner), address if keeps_copy else 0, target)
