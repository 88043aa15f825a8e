"""Which buffers move through TMA, and the shape in which the driver is told of each."""

from typing import NamedTuple

from subcuber.plan.buffers import C
from subcuber.plan.geometry import Geometry
from subcuber.plan.ir import Plan, Product
from subcuber.spec.engine import Box
from subcuber.spec.problem import Layout
from subcuber.spec.symbolic import Number, where


class TensorMapKind(NamedTuple):
    """What is the same at every size."""

    buffer: int  # its place among the Plan's
    element_bytes: int
    box: Box


def tensor_map_kinds(plan: Plan) -> dict[str, TensorMapKind]:
    products = [op for op in plan.ops() if isinstance(op, Product)]
    moved = {terms[0].source.buffer for product in products for terms in (product.a, product.b)}
    if plan.layouts.c is Layout.ROW and plan.results == C:
        moved.add(C)
    engine, kinds = plan.kernel.engine, {}
    for place, (name, buffer) in enumerate(plan.buffers.items()):
        if name in moved and buffer.side and (box := engine.box(buffer.side)):
            kinds[name] = TensorMapKind(place, buffer.dtype.size, box)
    return kinds


def tensor_map_count(plan: Plan) -> int:
    """A kernel finds a map by its buffer's place, and C++ has no empty arrays."""
    return max((kind.buffer + 1 for kind in tensor_map_kinds(plan).values()), default=1)


def tensor_map_shape(geometry: Geometry, name: str) -> tuple[Number, ...]:
    """Three extents, with the contiguous one first and the batch last; then the last two's strides in bytes."""
    buffer, (rows, cols, strides) = geometry.plan.buffers[name], geometry.views[name]
    length, lines, pitch = (cols, rows, strides.row) if buffer.layout is Layout.ROW else (rows, cols, strides.col)
    byte_strides = (pitch * buffer.dtype.size, where(strides.batch, strides.batch, pitch) * buffer.dtype.size)
    return length, lines, geometry.copies(buffer.side), *byte_strides
