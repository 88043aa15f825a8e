"""The path of every call. It is kept flat: a warm call should cost little more than its launches."""

from typing import Any

from subcuber.calls.options import factor_for
from subcuber.calls.pack import Packed
from subcuber.calls.plan_cache import plan_call
from subcuber.errors import OperandError
from subcuber.runtime.arrays import Library, library_of
from subcuber.runtime.arrays.base import Shape
from subcuber.runtime.params import Pointers
from subcuber.spec import Request


def multiply_arrays(
    a: Any, b: Any, out: Any, request: Request, alpha: complex, beta: complex, stream: int | None
) -> Any:
    """Finds the arrays' library, and enters the caller's stream."""
    library = library_of(a)
    if type(b) is not type(a) and (b._library if type(b) is Packed else library_of(b)) is not library:
        raise mixed_kinds(a, "b", b)
    if out is not None:
        if type(out) is not type(a) and library_of(out) is not library:
            raise mixed_kinds(a, "out", out)
        library.check_output(out)
    if stream is None:
        result = multiply(library, a, b, out, request, alpha, beta)
    else:
        with library.entering(stream, a):
            result = multiply(library, a, b, out, request, alpha, beta, stream)
    if out is None:
        return library.returned(result)
    library.mark_written(out)
    return out


def multiply(
    library: Library,
    a: Any,
    b: Any,
    out: Any,
    request: Request,
    alpha: complex,
    beta: complex,
    stream: int | None = None,
    bias: Any = None,
) -> Any:
    """alpha a b + beta (bias, or else out). A `stream` must be the library's current one already.

    `bias` is a contiguous and aligned row.
    """
    plain, c_address, out_description = (None, 0, None) if out is None else library.read(out)
    if plain is not out:
        library.assign(out, multiply(library, a, b, plain, request, alpha, beta, stream, bias))
        return out
    # These names keep each operand's memory alive until the launches are enqueued.
    a, a_address, a_description = library.read(a)
    bias = None if bias is None else library.read(bias)[0]
    if type(b) is Packed:
        b_address, b_description, packed_for, pack_address = b._address, b._description, b._kernel, b._made
    else:
        packed_for, pack_address = None, 0
        b, b_address, b_description = library.read(b)
    dtype, result_shape, launchers, spans, copies, is_transposed, takes_bias, vendor, suits_library = plan_call(
        library, a_description, b_description, out_description, request, packed_for, a_address == b_address, beta != 0
    )
    is_plain = type(alpha) is type(beta) is int and alpha == 1 and not beta  # every dtype takes these as they are
    if not is_plain:
        alpha = factor_for(dtype, "alpha", alpha, request.modulus)
        beta = factor_for(dtype, "beta", beta, request.modulus)
    if launchers is None or not (alpha or request.modulus):
        return _addend_alone(library, result_shape, a, out, beta, bias)

    if spans:
        a_span, b_span, (start, stop) = spans
        start, stop = c_address + start, c_address + stop
        if a_address + a_span.start < stop and start < a_address + a_span.stop:
            copies = (a_description.shape, b_description.shape if launchers.request.gram else None, None)
        elif not packed_for and b_address + b_span.start < stop and start < b_address + b_span.stop:
            copies = (None, b_description.shape, None)
        else:
            spans = ()
    is_librarys = suits_library and not spans and alpha == 1 and not beta
    if is_librarys and vendor and (result := vendor.by_library(library, a, b, out, stream)) is not None:
        return result
    if copies:
        a_shape, b_shape, out_shape = copies
        a = a if a_shape is None else library.dense_copy(a, a_shape)
        if b_shape is not None:
            conjugates = a_description.is_conjugated != b_description.is_conjugated
            b = library.transposed(a, conjugates) if launchers.request.gram else library.dense_copy(b, b_shape)
        if out_shape is None:
            return multiply(library, a, b, out, request, alpha, beta, stream, bias)
        dense = library.dense_copy(out, out_shape) if beta else None
        library.assign(out, multiply(library, a, b, dense, request, alpha, beta, stream, bias))
        return out

    if out is None:
        out, c_address = library.empty(result_shape, a)
    # The workspace goes back to the allocator on return, which hands it only to later work on this stream.
    launch, _workspace, workspace_address = launchers.take(library, a)
    if bias is not None and (launch is None or not takes_bias):
        library.assign(out, bias)
        bias = None
    if launch is None:
        assert vendor
        vendor.by_cublas(library, a, b, out, alpha, beta, stream)
        return out
    bias_address = 0 if bias is None else library.address(bias)
    if is_transposed:
        a_address, b_address = b_address, a_address
    pointers = Pointers(a_address, b_address, c_address, workspace_address, bias_address, pack_address)
    if launchers.device:
        library.enqueue(launchers.device, stream, lambda on: launch(pointers, on, alpha, beta))
    else:
        launch(pointers, 0, alpha, beta)
    return out


def _addend_alone(library: Library, shape: Shape, like: Any, out: Any, beta: complex, bias: Any) -> Any:
    """The result where alpha or a size is 0. As in BLAS, A and B are not read, so their NaNs reach nothing."""
    if out is None:
        out, _ = library.empty(shape, like)
    if 0 in shape:
        return out
    if not beta:
        library.clear(out)
        return out
    if bias is not None:
        library.assign(out, bias)
    if beta != 1:
        library.scale(out, beta)
    return out


def mixed_kinds(a: Any, name: str, other: Any) -> OperandError:
    def kind(array: Any) -> str:
        return f"{type(array).__module__}.{type(array).__name__}"

    what = "was packed from another library's array" if type(other) is Packed else f"is a {kind(other)}"
    return OperandError(f"a is a {kind(a)} and {name} {what}: use one array library")
