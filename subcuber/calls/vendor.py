"""The product where no kernel wins: the arrays' own library's, or else cuBLAS's."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from subcuber.calls.workspaces import allocate, would_be_refused
from subcuber.choice.chooser import cublas_extra_bytes
from subcuber.errors import DeviceMemoryError, ToolchainError
from subcuber.runtime.arrays import Library
from subcuber.runtime.arrays.base import Shape
from subcuber.runtime.compiling.toolchain import can_target
from subcuber.runtime.driver.device import Device
from subcuber.runtime.mirror import Mirror
from subcuber.runtime.params import Pointers
from subcuber.spec import Problem, Request, Side
from subcuber.spec.blas import after_copies, as_blas_call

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
        result = library.product(a, b, out, self._tf32)
        if result is not None and (mirror := self._mirror):
            c = library.address(result)
            library.enqueue(self._device, stream, partial(mirror, c, self._problem.c, c))
        return result

    def by_cublas(
        self, library: Library, a: Any, b: Any, out: Any, alpha: complex, beta: complex, stream: int | None
    ) -> None:
        """A real alpha applies before a Gram matrix is mirrored, as it may keep f16 from overflowing."""
        (problem, copied), shapes, mirror, c = self._copies, self._shapes, self._mirror, out
        a = library.dense_copy(a, shapes[Side.A]) if Side.A in copied else a
        if Side.B in copied:
            b = library.transposed(a, False) if self._shares_copy else library.dense_copy(b, shapes[Side.B])
        if Side.C in copied:
            c = library.dense_copy(out, shapes[Side.C]) if beta and not mirror else library.empty(shapes[Side.C], a)[0]
        before, after = (1.0, alpha) if mirror and alpha.imag else (alpha, 1.0)
        # cuBLAS gets its workspace as a kernel does, so that no two streams or graphs ever share one.
        size, device = self._scratch_bytes, self._device
        workspace = size and not would_be_refused(library, device, size, a) and allocate(library, device, size, a)
        gemm = self._gemms.get(size := size if workspace else 0) or self._new_gemm(problem, size)
        pointers = Pointers(
            library.address(a), library.address(b), library.address(c), workspace[1] if workspace else 0
        )

        def launch(on: int) -> None:
            try:
                gemm(pointers, on, before, 0 if mirror else beta)
            except DeviceMemoryError:  # there is no room for a handle of ours, but the library may have its own
                if not library.add_product(problem, a, b, c, before, 0 if mirror else beta):
                    raise
            if mirror:
                mirror(pointers.c, self._problem.c if c is out else problem.c, library.address(out), on, after, beta)

        library.enqueue(device, stream, launch)
        if c is not out and not mirror:
            library.assign(out, c)

    @cached_property
    def _copies(self) -> tuple[Problem, list[Side]]:
        """The problem that cuBLAS gets, and which of its matrices are copies."""
        is_added = self._mirror is not None and self._request.reads_c
        problem, copied = after_copies(self._problem, is_added)
        if self._shares_copy:
            problem = problem._replace(b=problem.transposed.b)
        return problem.without_batch if as_blas_call(problem.without_batch) else problem, copied

    @cached_property
    def _shares_copy(self) -> bool:
        """Whether A's copy serves as B too, as in a Gram matrix that conjugates nothing."""
        problem = self._problem
        return self._request.gram and not problem.flags and {Side.A, Side.B} <= {*after_copies(problem)[1]}

    @cached_property
    def _mirror(self) -> Mirror | None:
        try:
            is_needed = self._request.gram and can_target(self._device.target)
        except ToolchainError:  # cuBLAS needs no compiler
            return None
        return Mirror(self._problem, self._device) if is_needed else None

    @cached_property
    def _scratch_bytes(self) -> int:
        """What cuBLAS's manual recommends. With less, some shapes are slower."""
        cap, recommended = self._request.max_workspace, self._device.gpu.cublas_workspace_bytes
        if cap is None:
            return recommended
        return min(max(cap - cublas_extra_bytes(self._problem, self._request), 0), recommended)

    def _new_gemm(self, problem: Problem, scratch_bytes: int) -> "CublasGemm":
        from subcuber.runtime.cublas import CublasGemm, compute_type  # cuBLAS's bindings are slow to load

        gemm = CublasGemm(problem, self._device, None, scratch_bytes, compute=compute_type(problem.dtype, self._tf32))
        return self._gemms.setdefault(scratch_bytes, gemm)
