"""The two public functions. docs/api.md is their reference."""

from typing import Any, Literal

from subcuber.api.arguments import SchemeLike, make_request, number, stream_handle
from subcuber.api.direct import direct_matmul, direct_pack
from subcuber.api.dispatch import needs_dispatcher
from subcuber.api.packed import Packed
from subcuber.errors import OperandError


def matmul(
    a: Any,
    b: Any,
    out: Any = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    level: int | Literal["auto"] = "auto",
    max_level: int | None = None,
    scheme: SchemeLike | None = None,
    kernel: str | None = None,
    scaling: bool = False,
    accuracy: Literal["element", "row", "norm"] | None = None,
    tf32: bool = False,
    max_workspace: int | None = None,
    modulus: int | None = None,
    stream: Any = None,
) -> Any:
    """`alpha * a @ b + beta * out`, with the shapes of `numpy.matmul`, as an array of a's kind on a's device.

    `level` is how many times the `scheme` (Winograd's or Strassen's by default) is applied. A number, or a
    `kernel`'s name, runs exactly that or raises; "auto" goes no deeper than `max_level`, and may choose cuBLAS.
    `max_workspace` caps the temporary memory, in bytes. `b` may be the result of `pack`.

    Integers are exact: they wrap around, or are taken modulo `modulus`. Where `b` is a's transpose, or its conjugate
    transpose, in the same memory, the product is exactly symmetric or Hermitian.

    Work is enqueued on `stream`, or else on the current stream of a's library. Host arrays run on the interpreter.

    `accuracy` is what bounds the error: see docs/accuracy.md. The default is "element", a classical product's bound.
    "row" and "norm" admit schemes in floating point, which lose more. `scaling` means at least "row". `tf32` lets an
    f32 product round its operands to TF32's digits.
    """
    alpha, beta = number("alpha", alpha), number("beta", beta)
    if beta and out is None:
        raise OperandError(f"beta={beta} scales out, and no out was given")
    handle = None if stream is None else stream_handle(stream)
    options = (level, max_level, scheme, kernel, scaling, accuracy, max_workspace, modulus, tf32)
    if needs_dispatcher(a, b, out):
        from subcuber.api.pytorch.routing import dispatched_matmul

        return dispatched_matmul(a, b, out, alpha, beta, options, handle)
    return direct_matmul(a, b, out, make_request(*options), alpha, beta, handle)


def pack(
    b: Any,
    *,
    level: int | Literal["auto"] = "auto",
    max_level: int | None = None,
    scheme: SchemeLike | None = None,
    kernel: str | None = None,
    accuracy: Literal["element", "row", "norm"] | None = None,
    tf32: bool = False,
    stream: Any = None,
) -> Packed:
    """Makes b's presums once, for `matmul(a, packed)` with any `a`. The options fix the kernel of those calls.

    The pack is a snapshot: later changes to `b` do not reach it. `.nbytes` is its size.
    """
    handle = None if stream is None else stream_handle(stream)
    options = (level, max_level, scheme, kernel, False, accuracy, None, None, tf32)
    if needs_dispatcher(b):
        from subcuber.api.pytorch.routing import dispatched_pack

        return dispatched_pack(b, options, handle)
    return direct_pack(b, make_request(*options), handle)
