"""A Schedule says how a scheme runs. A Kernel is a schedule with its schemes, and with what a call adds to them."""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from subcuber.errors import ScheduleError
from subcuber.spec.dtypes import DType
from subcuber.spec.encoding import Encoding, Planes
from subcuber.spec.precision import Accuracy, Precision

if TYPE_CHECKING:
    from subcuber.plan.guard import Guard
    from subcuber.scheme import Scheme
    from subcuber.spec.engine import Engine

USUAL_K, LONG_K = 2**16, 2**31  # the most terms that an integer product leaves room for
MAX_LEVEL = 3
ALL_LEVELS = tuple(range(MAX_LEVEL + 1))
MAX_STREAMS = 49


class Family(StrEnum):
    PLAIN = "plain"
    KERNEL_PRESUM = "kernel_presum"
    INTERLEAVED_PRESUM = "interleaved_presum"
    FUSED_PRESUM = "fused_presum"
    TILE = "tile"
    STREAM = "stream"
    CUBLAS_LEAF = "cublas_leaf"

    @property
    def is_chained(self) -> bool:
        return self not in (Family.STREAM, Family.CUBLAS_LEAF)

    @property
    def sums_while_loading(self) -> bool:
        return self in (Family.FUSED_PRESUM, Family.TILE)


class Form(StrEnum):
    COOPERATIVE = "cooperative"
    PINGPONG = "pingpong"
    PRESPLIT_A = "presplit_a"


class Fusion(StrEnum):
    MAX = "max_fusion"
    LOW = "low_fusion"


class SlotType(StrEnum):
    ACCUMULATOR = "accumulator"
    ELEMENT = "element"


class Tile(NamedTuple):
    m: int
    n: int
    k: int


@dataclass(frozen=True)
class Schedule:
    """An entry of a schedule file. docs/schedules.md describes the fields."""

    encoding: Encoding
    gpu: str
    dtype: DType
    family: Family
    tile: Tile
    stages: int = 2
    cluster: int = 1
    form: Form | None = None
    fusion: Fusion | None = None
    slots: SlotType = SlotType.ACCUMULATOR
    chain: int = 2  # the most products in one of low_fusion's chains
    span: int = 1  # how many runs of the innermost level share one interleaved launch
    suffix: str = ""


class Variant(NamedTuple):
    """What is chosen call by call. It is no part of a kernel's name."""

    split_k: int = 1
    streams: int = 1
    packed_b: bool = False
    accuracy: Accuracy | None = None  # where it is not the kernel's default; `Kernel.giving` sets it
    plane_groups: int = 1  # the planes run in this many groups, which share their workspace
    is_fallback: bool = False  # it runs only when the guard of the kernel before it leaves it all of C
    gram: bool = False  # B is A's transpose, so C's lower triangle is also stored as its upper one
    modulus: int | None = None  # of an integer product; with none, it wraps around
    longest_k: int = USUAL_K
    is_in_solve: bool = False  # its terms will cancel, and the solve's residual shows what was rounded away


@dataclass(frozen=True)
class Kernel:
    schedule: Schedule
    schemes: tuple["Scheme", ...] = ()  # one for each level, outermost first
    variant: Variant = field(default_factory=Variant)

    @property
    def level(self) -> int:
        return len(self.schemes)

    @property
    def dims(self) -> tuple[int, ...]:
        """The blocks that its schemes together make along m, k and n. A split of k comes on top."""
        return tuple(math.prod(scheme.dims[axis] for scheme in self.schemes) for axis in range(3))

    @property
    def dtype(self) -> DType:
        return self.schedule.dtype

    @property
    def encoding(self) -> Encoding:
        return self.schedule.encoding

    @cached_property
    def precision(self) -> Precision:
        return self.encoding.precision(self.dtype)

    @cached_property
    def engine(self) -> "Engine":
        return self.encoding.engine(self)

    @cached_property
    def guard(self) -> "Guard | None":
        return self.encoding.guard(self)

    @cached_property
    def planes(self) -> Planes:
        return self.encoding.planes(self)

    @cached_property
    def name(self) -> str:
        schedule = self.schedule
        labels = [scheme.label for scheme in self.schemes]
        parts = [
            schedule.gpu,
            schedule.dtype.name,
            schedule.encoding.label,
            *(labels[:1] if len(set(labels)) == 1 else labels),
            schedule.family,
            f"level_{self.level}" if self.level > 1 else None,
            schedule.form,
            schedule.fusion,
            None if schedule.family is Family.CUBLAS_LEAF else f"{schedule.tile.m}x{schedule.tile.n}",
            schedule.suffix,
        ]
        return "_".join(part for part in parts if part)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Every call looks its kernel up in caches."""
        return hash((self.schedule, self.schemes, self.variant))

    @property
    def skips_upper(self) -> bool:
        """Whether tiles above the diagonal are left out. Under a scheme, each tile serves blocks on both sides."""
        return self.variant.gram and self.schedule.family is Family.PLAIN and not self.engine.is_transposed

    @property
    def slot_dtype(self) -> DType:
        return self.precision.operand if self.schedule.slots is SlotType.ELEMENT else self.precision.accumulator

    @property
    def is_classical(self) -> bool:
        """Whether it multiplies the caller's own numbers, with no scheme."""
        return not (self.level or self.precision.converts)

    @property
    def rounds_sums(self) -> bool:
        """Whether it has a scheme whose sums cost accuracy."""
        return self.level > 0 and not self.can_give(Accuracy.ELEMENT)

    @property
    def accuracy(self) -> Accuracy:
        """The promise that it keeps."""
        return self.variant.accuracy or self.encoding.accuracies(self)[0]

    def can_give(self, promise: Accuracy) -> bool:
        return any(each.keeps(promise) for each in self.encoding.accuracies(self))

    def giving(self, promise: Accuracy) -> "Kernel":
        """This kernel with the cheapest guard that keeps the promise. Raises ScheduleError if none does."""
        offered = self.encoding.accuracies(self)
        if not (weakest := next((each for each in Accuracy if each in offered and each.keeps(promise)), None)):
            kind = "TF32" if self.precision.is_coarse else "a scheme in floating point"
            raise ScheduleError(f'{self.name} cannot give accuracy="{promise}": {kind} gives at most "row"')
        return self.using(accuracy=None if weakest is offered[0] else weakest)

    def using(self, **fields: Any) -> "Kernel":
        """This kernel with some of its variant's fields changed."""
        return replace(self, variant=self.variant._replace(**fields))

    def on_streams(self, streams: int) -> "Kernel":
        """Chained products have no use for more than one."""
        return (
            self.using(streams=streams) if self.engine.takes_streams and not self.schedule.family.is_chained else self
        )
