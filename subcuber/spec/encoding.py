"""The interface of an encoding: the numbers in which a product is computed. subcuber/encodings has the encodings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from subcuber.codegen.code import Code
    from subcuber.plan.check.arrays import ArrayMachine, Inputs
    from subcuber.plan.guard import Guard
    from subcuber.plan.ir import Plan
    from subcuber.spec.dtypes import DType
    from subcuber.spec.engine import Engine
    from subcuber.spec.precision import Accuracy, Precision
    from subcuber.spec.problem import Layouts
    from subcuber.spec.profile import Profile, Rates
    from subcuber.spec.request import Request
    from subcuber.spec.schedule import Kernel


class Priority(IntEnum):
    """Where a call names no encoding, those of the highest priority that have kernels for it compete."""

    UNUSED = 0
    USUAL = 1
    PREFERRED = 2
    ASKED_FOR = 3


class Planes(NamedTuple):
    """A Plan's jobs and programs run once for each plane."""

    total: int = 1
    most_groups: int = 1  # into which they can be divided, to share their workspace
    longest_k: int = 2**31  # for which so many suffice
    decoding_f64: int = 0  # f64 instructions that make one element of C from them


class Encoding(ABC):
    """It has no defaults, so an encoding that omits a part fails when its module makes the instance."""

    def __init__(self, name: str, label: str) -> None:
        """`name` is for `encoding=` and schedule files, and `label` for kernels' names."""
        self.name, self.label = name, label

    def __repr__(self) -> str:
        return self.name

    @abstractmethod
    def precision(self, dtype: DType) -> Precision: ...

    @abstractmethod
    def accuracies(self, kernel: Kernel) -> tuple[Accuracy, ...]:
        """The promises for which the kernel has a variant, with its default first."""

    @abstractmethod
    def error_variances(self, kernel: Kernel, k: int) -> tuple[float, float]:
        """Returns the variances of the relative error on normal data: from operands and results, and from sums."""

    @abstractmethod
    def guard(self, kernel: Kernel) -> Guard | None:
        """The guard that makes the kernel keep its accuracy, if it needs one."""

    @abstractmethod
    def engine(self, kernel: Kernel) -> Engine: ...

    @abstractmethod
    def planes(self, kernel: Kernel) -> Planes: ...

    @abstractmethod
    def priority(self, dtype: DType, request: Request, profile: Profile | None) -> Priority:
        """There is no profile where a measurement will judge the kernels, and not the cost model."""

    @abstractmethod
    def rates(self, kernel: Kernel, profile: Profile) -> Rates: ...

    @abstractmethod
    def lower(self, kernel: Kernel, layouts: Layouts) -> Plan:
        """Returns the Plan without its guard. Raises ScheduleError if these schemes cannot have this schedule."""

    @abstractmethod
    def machine(self, plan: Plan, inputs: Inputs, plane: int) -> ArrayMachine:
        """The NumPy model of one plane's arithmetic."""

    @abstractmethod
    def code(self, plan: Plan) -> Code: ...

    @abstractmethod
    def describe(self, kernel: Kernel) -> str:
        """The words that complete "it multiplies", for `subcuber explain`."""
