"""What an encoding contributes to a generated source."""

from fractions import Fraction

from subcuber.plan.ir import Block, Launch, Plan, Slot
from subcuber.spec import KernelFunction

SUMS = "subcuber_sums"


class Code:
    """This is for floating-point operands, whose coefficients are literals. An instance serves one source."""

    coefficient_type = "Real"

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def job_function(self, launch: Launch) -> KernelFunction:
        """The function for a launch that has no programs, and is not the line guard's."""
        return KernelFunction(SUMS, ("subcuber/jobs/sums.cuh",), "run_sums<Plan>", 256)

    def in_table(self, coefficient: Fraction, source: Block | Slot) -> str:
        return literal(coefficient)

    def in_sum(self, coefficient: Fraction) -> str:
        return literal(coefficient)

    def declarations(self) -> list[str]:
        """What precedes the struct Plan. It is asked for after every coefficient has been spelled."""
        return []

    def members(self) -> list[str]:
        """What it adds to the struct Plan."""
        return []


def literal(value: Fraction) -> str:
    return str(value.numerator) if value.denominator == 1 and abs(value) < 2**24 else f"Acc({float(value)!r})"
