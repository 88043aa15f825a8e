"""All of a call that does not depend on its addresses: checked, chosen and cached."""

import math
from functools import lru_cache
from typing import NamedTuple

from subcuber.calls.launchers import Launchers
from subcuber.calls.operands import Operand, ProductShape, Span, check_alike, product_shape
from subcuber.calls.vendor import VendorProduct
from subcuber.choice.admission import check_suits_pack
from subcuber.choice.chooser import candidates
from subcuber.errors import OperandError
from subcuber.runtime.arrays import ArrayInfo, Library
from subcuber.runtime.arrays.base import Shape
from subcuber.runtime.driver.device import get_device
from subcuber.spec import Accuracy, DType, Flag, Kernel, Problem, Request, Side, Strides
from subcuber.spec.profile import INTERPRETER

CACHED_CALLS = 1024
CONJUGATE_A, CONJUGATE_B = int(Flag.CONJUGATE_A), int(Flag.CONJUGATE_B)  # an enum's arithmetic is slow


class CallPlan(NamedTuple):
    dtype: DType
    result_shape: Shape
    launchers: Launchers | None = None  # None where there is nothing to sum
    spans: tuple[Span, ...] = ()  # of a, b and out, where there is an out
    copies: tuple[Shape | None, ...] = ()  # of a, b and out: the shape of a dense copy, if no kernel takes it as it is
    is_transposed: bool = False  # the kernels compute C^T, so b and a change places
    takes_bias: bool = True  # whether the kernels' columns are the result's
    vendor: VendorProduct | None = None  # on a GPU
    suits_library: bool = False  # no kernel wins, and the arrays' own product can store the result


@lru_cache(maxsize=CACHED_CALLS)
def plan_call(
    library: Library,
    a_description: ArrayInfo,
    b_description: ArrayInfo,
    out_description: ArrayInfo | None,
    request: Request,
    packed_for: Kernel | None,
    at_one_address: bool,
    reads_c: bool,
) -> CallPlan:
    if at_one_address and _is_gram(library, a_description, b_description):
        request = request._replace(gram=True, reads_c=reads_c)
    a, b = Operand("a", library, a_description), Operand("b", library, b_description)
    check_alike(a, b)
    shape = product_shape(a.shape, b.shape)
    out = None if out_description is None else Operand("out", library, out_description)
    if out:
        _check_out(out, a, shape)
    if packed_for:
        check_suits_pack(request, packed_for)
    device = None if a.ordinal is None else get_device(a.ordinal)
    # Even with nothing to sum, a kernel is what takes beta times C modulo the modulus.
    if 0 in shape.result or not (shape.k or request.modulus):
        if not packed_for:  # a wrong kernel name is an error at every size
            next(candidates(Problem.row_major(a.dtype, 1, 1, 1), INTERPRETER, request))
        return CallPlan(a.dtype, shape.result)

    sizes = shape.sizes
    has_rows, has_cols = len(a.shape) > 1, len(b.shape) > 1
    a_strides, b_strides = a.strides(shape.batch, has_rows, True), b.strides(shape.batch, True, has_cols)
    dense_c = Strides(shape.n, 1, shape.m * shape.n if sizes[-1] > 1 else 0)
    c_strides = (None if out.is_conjugated else out.strides(shape.batch, has_rows, has_cols)) if out else dense_c
    if packed_for and not b_strides:
        raise OperandError(f"b was packed with batch shape {b.shape[:-2]}, which cannot broadcast to {shape.batch}")
    shapes = {Side.A: _copy_shape(a, shape), Side.B: _copy_shape(b, shape), Side.C: shape.result}
    found = dict(zip(Side, (a_strides, b_strides, c_strides), strict=True))
    copies = () if all(found.values()) else tuple(None if found[side] else shapes[side] for side in Side)
    dense = Problem.row_major(a.dtype, *sizes)
    flags = a.is_conjugated * CONJUGATE_A + b.is_conjugated * CONJUGATE_B
    whole = dense._replace(a=a_strides or dense.a, b=b_strides or dense.b, c=c_strides or dense.c, flags=flags)

    problem = whole
    if packed_for and packed_for.accuracy is Accuracy.ELEMENT:
        problem = whole.with_batch_in_rows
    elif request.keeps_rows_apart and not packed_for:
        problem = whole.without_batch
    # Kernels store rows far faster than columns.
    is_transposed = not packed_for and problem.c.row == 1 != problem.c.col
    takes_bias = problem.n == whole.n and not is_transposed
    launchers = Launchers(problem.transposed if is_transposed else problem, device, request, packed_for)
    vendor = VendorProduct(whole, shapes, device, request) if device else None
    spans = (a.span, b.span, out.span) if out else ()
    # No cap would reach the library's copies and workspace.
    suits_library = not launchers.first.kernel and request.max_workspace is None and (not out or out.is_dense)
    return CallPlan(a.dtype, shape.result, launchers, spans, copies, is_transposed, takes_bias, vendor, suits_library)


def _check_out(out: Operand, a: Operand, shape: ProductShape) -> None:
    check_alike(a, out)
    if out.shape != shape.result:
        raise OperandError(f"out has shape {out.shape}, but the product has shape {shape.result}")
    if 0 not in out.shape and out.overlaps_itself():
        raise OperandError("out's strides let two of its elements share memory")


def _copy_shape(operand: Operand, shape: ProductShape) -> Shape:
    """One matrix that the whole batch shares stays one."""
    return operand.shape if math.prod(operand.shape[:-2]) == 1 else (*shape.batch, *operand.shape[-2:])


def _is_gram(library: Library, a: ArrayInfo, b: ArrayInfo) -> bool:
    """Whether b is a's transpose. Integer products are symmetric in any case."""
    dtype = library.dtypes.get(a.dtype)
    if dtype is None or dtype.is_integer or len(a.shape) < 2 or (a.dtype, a.device) != (b.dtype, b.device):
        return False
    shape, strides, *_ = a.transposed
    if shape != tuple(b.shape):
        return False
    return all(own == other for size, own, other in zip(shape, strides, b.strides, strict=True) if size > 1)
