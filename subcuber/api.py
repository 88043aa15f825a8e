"""The two public functions. docs/api.md is their reference."""

from typing import Any, Literal

from subcuber.calls.multiply import multiply_arrays
from subcuber.calls.options import SchemeLike, make_request, number, stream_handle, with_scheme
from subcuber.calls.pack import Packed, make_pack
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
    encoding: Literal["native", "halves", "residues"] | None = None,
    tf32: bool = False,
    max_workspace: int | None = None,
    modulus: int | None = None,
    stream: Any = None,
) -> Any:
    """`alpha * a @ b + beta * out`, with the shapes of `numpy.matmul`, as an array of a's kind on a's device.

    `level` is how many times the `scheme` (Winograd's or Strassen's by default) is applied. A number, or a
    `kernel`'s name, runs exactly that or raises; "auto" goes no deeper than `max_level`, and may choose cuBLAS.
    `encoding` names the numbers to compute in, which otherwise are chosen too. `max_workspace` caps the temporary
    memory, in bytes. `b` may be the result of `pack`.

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
    request = make_request(
        level=level,
        max_level=max_level,
        kernel=kernel,
        scaling=scaling,
        accuracy=accuracy,
        encoding=encoding,
        tf32=tf32,
        max_workspace=max_workspace,
        modulus=modulus,
    )
    if _needs_dispatcher(a, b, out):
        from subcuber.torch.routing import dispatched_matmul

        return dispatched_matmul(a, b, out, request, scheme, alpha, beta, handle)
    return multiply_arrays(a, b, out, request if scheme is None else with_scheme(request, scheme), alpha, beta, handle)


def pack(
    b: Any,
    *,
    level: int | Literal["auto"] = "auto",
    max_level: int | None = None,
    scheme: SchemeLike | None = None,
    kernel: str | None = None,
    accuracy: Literal["element", "row", "norm"] | None = None,
    encoding: Literal["native", "halves", "residues"] | None = None,
    tf32: bool = False,
    stream: Any = None,
) -> Packed:
    """Makes b's presums once, for `matmul(a, packed)` with any `a`. The options fix the kernel of those calls.

    The pack is a snapshot: later changes to `b` do not reach it. `.nbytes` is its size.
    """
    handle = None if stream is None else stream_handle(stream)
    request = make_request(
        level=level, max_level=max_level, kernel=kernel, accuracy=accuracy, encoding=encoding, tf32=tf32
    )
    if _needs_dispatcher(b, None, None):
        from subcuber.torch.routing import dispatched_pack

        return dispatched_pack(b, request, scheme, handle)
    return make_pack(b, with_scheme(request, scheme), handle)


def _needs_dispatcher(a: Any, b: Any, out: Any) -> bool:
    """Only a tensor imports PyTorch. Asking `sys.modules` would make `torch.compile` copy it while it grows."""
    if not hasattr(type(a), "__torch_dispatch__"):
        return False
    import subcuber.runtime.arrays.torch_tensors as tensors

    return tensors.needs_dispatcher(a, b, out)
