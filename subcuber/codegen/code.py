"""What an encoding contributes to a generated source."""

from abc import ABC, abstractmethod
from fractions import Fraction

from subcuber.plan.ir import Block, Launch, Plan, Slot
from subcuber.spec.engine import KernelFunction

SUMS = "subcuber_sums"


class Code(ABC):
    """It serves one source, and may number the coefficients as it meets them."""

    coefficient_type: str

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @abstractmethod
    def job_function(self, launch: Launch) -> KernelFunction:
        """The function for a launch that has only jobs."""

    @abstractmethod
    def in_table(self, coefficient: Fraction, source: Block | Slot) -> str: ...

    @abstractmethod
    def in_sum(self, coefficient: Fraction) -> str: ...

    @abstractmethod
    def declarations(self) -> list[str]:
        """What precedes the struct Plan. It is asked for after every coefficient has been spelled."""

    @abstractmethod
    def members(self) -> list[str]:
        """What it adds to the struct Plan."""


class FloatingCode(Code):
    """For floating-point operands, whose coefficients are literals."""

    coefficient_type = "Real"

    def job_function(self, launch: Launch) -> KernelFunction:
        return KernelFunction(SUMS, ("subcuber/jobs/sums.cuh",), "run_sums<Plan>", 256)

    def in_table(self, coefficient: Fraction, source: Block | Slot) -> str:
        return literal(coefficient)

    def in_sum(self, coefficient: Fraction) -> str:
        return literal(coefficient)

    def declarations(self) -> list[str]:
        return []

    def members(self) -> list[str]:
        return []


def literal(value: Fraction) -> str:
    return str(value.numerator) if value.denominator == 1 and abs(value) < 2**24 else f"Acc({float(value)!r})"
