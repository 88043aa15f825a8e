"""All that a launcher needs to know of a Plan. The one in runtime/ and an export's both follow this, and add no rule.

A Description holds what is the same at every size. Its `sizes` are the rest, as a function of the product.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from subcuber.codegen.functions import function_of, uses_pdl
from subcuber.codegen.tables import PlanTables, Work
from subcuber.plan.buffers import A, B, C, Lifetime
from subcuber.plan.geometry import Geometry
from subcuber.plan.ir import Launch, Plan, Product
from subcuber.spec import Gpu, KernelFunction, Layout
from subcuber.spec.engine import Box
from subcuber.spec.gpus import HOPPER
from subcuber.spec.symbolic import Number, where

NO_EVENT = -1
FILLS_DEVICE = 0  # in place of a number of CTAs: as many as the device holds of that function at once
_START = -1  # stands for all that the caller's stream held before the call


class Base(IntEnum):
    """Which of a call's addresses a buffer's offset counts from."""

    A = 0
    B = 1
    C = 2
    WORKSPACE = 3
    PACK = 4


class Enqueue(NamedTuple):
    """Wait for some events on a stream, launch a function there, and perhaps record an event."""

    function: KernelFunction
    work: Work
    stream: int = 0  # 0 is the caller's
    waits: tuple[int, ...] = ()
    event: int = NO_EVENT


class TensorMapKind(NamedTuple):
    """What is the same at every size."""

    buffer: int  # its place among the Plan's
    element_bytes: int
    box: Box


class Sizes(NamedTuple):
    """The arguments that depend on the product."""

    matrices: tuple[tuple[Number, ...], ...]  # for each buffer: its offset in bytes, then the fields of `Matrix`
    scalars: tuple[Number, ...]  # the integers that end `Params`
    tensor_maps: tuple[tuple[Number, ...], ...]
    ctas: tuple[Number, ...]  # for each of `enqueues`


class Description:
    """It describes one part of a Plan: the launches of one compiled source."""

    def __init__(self, plan: Plan) -> None:
        self.plan, tables = plan, PlanTables(plan)
        self.bases = tuple(_base(name, buffer.lifetime) for name, buffer in plan.buffers.items())
        self._tensor_maps = tensor_map_kinds(plan)
        self.tensor_map_count = tensor_map_count(plan)

        waits = [launch.after or ((_START,) if launch.stream else ()) for launch in plan.launches]
        events = {launch: event for event, launch in enumerate(sorted({launch for each in waits for launch in each}))}
        self.start_event = events.get(_START, NO_EVENT)  # recorded on the caller's stream before anything else
        self.enqueues = [
            Enqueue(function_of(plan, launch), work, launch.stream, _each(events, waits[n]), events.get(n, NO_EVENT))
            for n, (launch, work) in enumerate(zip(plan.launches, tables.launches, strict=True))
        ]
        self.packing = [
            Enqueue(function_of(plan, each), work) for each, work in zip(plan.packing, tables.packing, strict=True)
        ]

    @property
    def tensor_maps(self) -> list[TensorMapKind]:
        return list(self._tensor_maps.values())

    def uses_pdl_on(self, target: Gpu) -> bool:
        """Code for an older target has no instruction to wait with, even where it runs on a newer card."""
        return uses_pdl(self.plan) and target.capability >= HOPPER.capability

    def sizes(self, geometry: Geometry) -> Sizes:
        def matrix(name: str) -> tuple[Number, ...]:
            rows, cols, strides = geometry.views[name]
            return geometry.regions[name].offset if name in geometry.regions else 0, *strides[:3], rows, cols

        def ctas(launch: Launch, enqueue: Enqueue) -> Number:
            if elements := enqueue.function.job_elements:
                return geometry.job_ctas(launch, elements)
            return geometry.ctas(launch) if launch.programs else FILLS_DEVICE

        return Sizes(
            tuple(map(matrix, self.plan.buffers)),
            (*geometry.block, geometry.problem.batch, geometry.raster_rows, geometry.problem.flags),
            tuple(tensor_map_shape(geometry, name) for name in self._tensor_maps),
            tuple(map(ctas, self.plan.launches, self.enqueues)),
        )


def _base(name: str, lifetime: Lifetime) -> Base:
    if name in (A, B, C):
        return Base[name]
    return Base.PACK if lifetime is Lifetime.PACK else Base.WORKSPACE


def _each(numbers: Mapping[int, int], keys: Sequence[int]) -> tuple[int, ...]:
    return tuple(numbers[key] for key in keys)


def tensor_map_kinds(plan: Plan) -> dict[str, TensorMapKind]:
    products = [op for op in plan.ops() if isinstance(op, Product)]
    moved = {terms[0].source.buffer for product in products for terms in (product.a, product.b)}
    if plan.layouts.c is Layout.ROW and plan.results == C:
        moved.add(C)
    engine, kinds = plan.kernel.engine, {}
    for place, (name, buffer) in enumerate(plan.buffers.items()):
        if name in moved and buffer.layout is not Layout.ANY and buffer.side and (box := engine.box(buffer.side)):
            kinds[name] = TensorMapKind(place, buffer.dtype.size, box)
    return kinds


def tensor_map_count(plan: Plan) -> int:
    """A kernel finds a map by its buffer's place, and C++ has no empty arrays."""
    return max((kind.buffer + 1 for kind in tensor_map_kinds(plan).values()), default=1)


def tensor_map_shape(geometry: Geometry, name: str) -> tuple[Number, ...]:
    """Returns three extents, with the contiguous one first and the batch last; then the last two's strides in bytes."""
    buffer, (rows, cols, strides) = geometry.plan.buffers[name], geometry.views[name]
    length, lines, pitch = (cols, rows, strides.row) if buffer.layout is Layout.ROW else (rows, cols, strides.col)
    byte_strides = (pitch * buffer.dtype.size, where(strides.batch, strides.batch, pitch) * buffer.dtype.size)
    return length, lines, geometry.copies(buffer.side), *byte_strides
