"""In which numbers a product is computed, and what it promises about its error."""

from enum import StrEnum
from typing import NamedTuple

from subcuber.spec.dtypes import DType


class Accuracy(StrEnum):
    """What bounds the error of an element of C, from the weakest promise up. docs/accuracy.md has the bounds."""

    NORM = "norm"
    ROW = "row"
    ELEMENT = "element"

    def keeps(self, promise: "Accuracy") -> bool:
        order = list(Accuracy)
        return order.index(self) >= order.index(promise)


class Precision(NamedTuple):
    stored: DType  # A, B and C, as the caller has them
    operand: DType  # what the engine multiplies, and what presums are stored in
    accumulator: DType
    digits: DType  # the type whose roundoff is u in the bounds on the error

    @property
    def scalar(self) -> DType:
        """The type in which alpha, beta and the guard's scales apply."""
        return self.stored.accumulator

    @property
    def roundoff(self) -> float:
        return self.digits.roundoff

    @property
    def converts(self) -> bool:
        return self.operand is not self.stored

    @property
    def is_coarse(self) -> bool:
        """Whether it keeps fewer digits than the caller's type, which only tf32=True allows."""
        return self.digits is not self.stored
