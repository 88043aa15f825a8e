"""The product where no kernel wins: the arrays' own library's, or else cuBLAS's."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from subcuber.calls.workspaces import allocate, would_be_refused
from subcuber.choice.chooser import cublas_extra_bytes
from subcuber.errors import DeviceMemoryError, ToolchainError
from subcuber.runtime.arrays import Library
from subcuber.runtime.arrays.base import Shape
from subcuber.runtime.compiling.toolchain import can_target
from subcuber.runtime.driver.device import LEGACY_STREAM, Device
from subcuber.runtime.mirror import Mirror
from subcuber.runtime.params import Pointers
from subcuber.spec.blas import after_copies, as_blas_call
from subcuber.spec.problem import Problem, Side
from subcuber.spec.request import Request

if TYPE_CHECKING:
    from subcuber.runtime.cublas import CublasGemm


class VendorProduct:
    """`shapes` are those of dense copies of a, b and the result."""

    def __init__(self, problem: Problem, shapes: dict[Side, Shape], device: Device, request: Request) -> None:
        self._problem, self._shapes, self._device, self._request = problem, shapes, device, request
        self._tf32 = request.allows_tf32(problem.dtype)
        self._gemms: dict[int, CublasGemm] = {}

    def by_library(self, library: Library, a: Any, b: Any, out: Any, stream: int | None) -> Any:
        """Returns a plain a @ b, or None if the library has no product that rounds as the call asked."""
        if not library.has_product(self._problem.dtype, self._tf32):
            return None
        result = library.matmul(a, b, out)
        if self._mirror:
            self._run_mirror(library, result, result, stream)
        return result

    def by_cublas(
        self, library: Library, a: Any, b: Any, out: Any, alpha: complex, beta: complex, stream: int | None
    ) -> None:
        """A real alpha applies before a Gram matrix is mirrored, as it may keep f16 from overflowing."""
        problem, copied = self._copies
        a, b = (
            library.dense_copy(array, self._shapes[side]) if side in copied else array
            for side, array in ((Side.A, a), (Side.B, b))
        )
        target = out
        if Side.C in copied:
            is_read = beta and not self._mirror
            target = (
                library.dense_copy(out, self._shapes[Side.C]) if is_read else library.empty(self._shapes[Side.C], a)[0]
            )
        if self._mirror:
            before, after = (1.0, alpha) if alpha.imag else (alpha, 1.0)
            self._multiply(library, problem, a, b, target, before, 0, stream)
            self._run_mirror(library, target, out, stream, after, beta)
        else:
            self._multiply(library, problem, a, b, target, alpha, beta, stream)
            if target is not out:
                library.assign(out, target)

    @cached_property
    def _copies(self) -> tuple[Problem, list[Side]]:
        """The problem that cuBLAS gets, and which of its matrices are copies."""
        is_added = self._mirror is not None and self._request.reads_c
        problem, copied = after_copies(self._problem, is_added)
        return problem.without_batch if as_blas_call(problem.without_batch) else problem, copied

    @cached_property
    def _mirror(self) -> Mirror | None:
        try:
            is_needed = self._request.gram and can_target(self._device.target)
        except ToolchainError:  # cuBLAS needs no compiler
            return None
        return Mirror(self._problem, self._device) if is_needed else None

    def _run_mirror(
        self, library: Library, product: Any, out: Any, stream: int | None, alpha: complex = 1, beta: complex = 0
    ) -> None:
        assert self._mirror
        strides = self._problem.c if product is out else self._copies[0].c
        stream = self._stream(library, stream)
        with self._device.current(stream):
            self._mirror(library.address(product), strides, library.address(out), stream, alpha, beta)
            library.finish(stream, self._device.ordinal)

    def _multiply(
        self,
        library: Library,
        problem: Problem,
        a: Any,
        b: Any,
        out: Any,
        alpha: complex,
        beta: complex,
        stream: int | None,
    ) -> None:
        """cuBLAS gets its workspace as a kernel does, so that no two streams or graphs ever share one."""
        size, device, stream = self._scratch_bytes, self._device, self._stream(library, stream)
        workspace = (
            None if not size or would_be_refused(library, device, size, a) else allocate(library, device, size, a)
        )
        gemm = self._gemms.get(size := size if workspace else 0) or self._new_gemm(problem, size)
        pointers = Pointers(
            library.address(a), library.address(b), library.address(out), workspace[1] if workspace else 0
        )
        with device.current(stream):
            try:
                gemm(pointers, stream, alpha, beta)
            except DeviceMemoryError:  # there is no room for a handle of ours, but the library may have its own
                if not library.add_product(problem, a, b, out, alpha, beta):
                    raise
            library.finish(stream, device.ordinal)

    @cached_property
    def _scratch_bytes(self) -> int:
        """What cuBLAS's manual recommends. With less, some shapes are slower."""
        cap, recommended = self._request.max_workspace, self._device.gpu.cublas_workspace_bytes
        return (
            recommended
            if cap is None
            else min(max(cap - cublas_extra_bytes(self._problem, self._request), 0), recommended)
        )

    def _new_gemm(self, problem: Problem, scratch_bytes: int) -> "CublasGemm":
        from subcuber.runtime.cublas import CublasGemm, compute_type  # cuBLAS's bindings are slow to load

        gemm = CublasGemm(problem, self._device, None, scratch_bytes, compute=compute_type(problem.dtype, self._tf32))
        return self._gemms.setdefault(scratch_bytes, gemm)

    def _stream(self, library: Library, stream: int | None) -> int:
        return (library.current_stream(self._device.ordinal) if stream is None else stream) or LEGACY_STREAM
