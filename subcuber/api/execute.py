"""The path of every call. It is kept flat: a warm call should cost little more than its launches."""

from typing import Any

from subcuber.api.arguments import factor_for
from subcuber.api.gram import is_gram
from subcuber.api.packed import Packed
from subcuber.api.prepared import prepare
from subcuber.choice.ranking import Vendor
from subcuber.runtime.arrays import Library
from subcuber.runtime.arrays.base import Shape
from subcuber.runtime.driver.device import LEGACY_STREAM
from subcuber.runtime.params import Pointers
from subcuber.spec.request import Request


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
    if out is not None and (plain := library.readable(out)) is not out:
        library.assign(out, multiply(library, a, b, plain, request, alpha, beta, stream, bias))
        return out
    # These names keep each operand's memory alive until the launches are enqueued.
    a, bias = library.readable(a), None if bias is None else library.readable(bias)
    a_address, a_description = library.describe(a)
    if type(b) is Packed:
        b_address, b_description, packed_for, pack_address = b._address, b._description, b._kernel, b._made
    else:
        packed_for, pack_address = None, 0
        b_address, b_description = library.describe(b := library.readable(b))
        if a_address == b_address and is_gram(library, a_description, b_description):
            request = request._replace(gram=True, reads_c=bool(beta))
    c_address, out_description = (0, None) if out is None else library.describe(out)
    dtype, result_shape, routes, spans, copies, is_transposed, takes_bias, vendor, is_vendors = prepare(
        library, a_description, b_description, out_description, request, packed_for
    )
    alpha, beta = factor_for(dtype, "alpha", alpha, request.modulus), factor_for(dtype, "beta", beta, request.modulus)
    multiplies = alpha or request.modulus

    if routes is None or not multiplies:
        return _addend_alone(library, result_shape, a, out, beta, bias)
    if vendor and is_vendors and out is None and bias is None and alpha == 1 and vendor.is_left_to(library):
        return vendor.by_library(library, a, b, stream)
    conjugates = a_description.is_conjugated != b_description.is_conjugated

    if copies:
        a = a if copies.a is None else library.dense_copy(a, copies.a)
        if copies.b is not None:
            b = library.transposed(a, conjugates) if request.gram else library.dense_copy(b, copies.b)
        if copies.out is None:
            return multiply(library, a, b, out, request, alpha, beta, stream, bias)
        dense = library.dense_copy(out, copies.out) if beta else None
        library.assign(out, multiply(library, a, b, dense, request, alpha, beta, stream, bias))
        return out
    if spans:
        a_span, b_span, (start, stop) = spans
        start, stop = c_address + start, c_address + stop
        if a_address + a_span.start < stop and start < a_address + a_span.stop:
            a = library.dense_copy(a, a_description.shape)
            b = library.transposed(a, conjugates) if request.gram else b
            return multiply(library, a, b, out, request, alpha, beta, stream, bias)
        if not packed_for and b_address + b_span.start < stop and start < b_address + b_span.stop:
            b = library.dense_copy(b, b_description.shape)
            return multiply(library, a, b, out, request, alpha, beta, stream, bias)

    if out is None:
        out, c_address = library.empty(result_shape, a)
    # The workspace goes back to the allocator on return, which hands it only to later work on this stream.
    route, _workspace, workspace_address = routes.take(library, a)
    if bias is not None and (isinstance(route, Vendor) or not takes_bias):
        library.assign(out, bias)
        bias = None
    if isinstance(route, Vendor):
        assert vendor
        vendor.by_cublas(library, a, b, out, alpha, beta, stream)
        return out
    launch, bias_address = route.launch, 0 if bias is None else library.describe(bias)[0]
    if is_transposed:
        a_address, b_address = b_address, a_address
    pointers = Pointers(a_address, b_address, c_address, workspace_address, bias_address, pack_address)
    if (device := routes.device) is None:
        launch(pointers, 0, alpha, beta)
        return out
    stream = (library.current_stream(device.ordinal) if stream is None else stream) or LEGACY_STREAM
    with device.current(stream):
        launch(pointers, stream, alpha, beta)
        library.finish(stream, device.ordinal)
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
