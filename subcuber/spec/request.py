"""A call's options, checked once and then handed on as one value."""

from typing import TYPE_CHECKING, NamedTuple

from subcuber.spec.dtypes import F32, DType
from subcuber.spec.precision import Accuracy
from subcuber.spec.schedule import MAX_LEVEL

if TYPE_CHECKING:
    from subcuber.scheme import Scheme


class Request(NamedTuple):
    """What the caller asked for. None leaves an option to its default, which for the level is "auto"."""

    level: int | None = None
    max_level: int | None = None
    scheme: "Scheme | None" = None
    kernel: str | None = None
    scaling: bool = False
    accuracy: Accuracy | None = None
    max_workspace: int | None = None  # in bytes
    modulus: int | None = None
    tf32: bool = False
    encoding: str | None = None
    # The rest follow from the call's arrays, and from how it was made.
    packed: bool = False  # B is a pack
    gram: bool = False  # B is A's transpose, in the same memory
    reads_c: bool = False  # of a Gram matrix: beta is not 0
    mirrors: bool = True  # of a Gram matrix: a result of cuBLAS's would be made symmetric
    takes_leaves: bool = True  # the caller can launch a kernel whose products are cuBLAS's
    is_in_solve: bool = False  # it is an update of a triangular solve

    def allows_tf32(self, dtype: DType) -> bool:
        return self.tf32 and dtype is F32 and self.accuracy is not Accuracy.ELEMENT

    def deepest_level(self, dtype: DType) -> int:
        usual = 1 if dtype.size == 2 or self.allows_tf32(dtype) else MAX_LEVEL
        if self.allows_tf32(dtype) and self.accuracy is None and self.scheme is None:
            return 0  # only that level is as right as cuBLAS's TF32
        return min(usual if self.max_level is None else self.max_level, MAX_LEVEL)

    def promise(self, dtype: DType) -> Accuracy:
        """The accuracy that was passed, or else the default."""
        asked = self.accuracy or (Accuracy.ROW if self.allows_tf32(dtype) else Accuracy.ELEMENT)
        return Accuracy.ROW if self.scaling and asked is Accuracy.NORM else asked

    @property
    def is_classical(self) -> bool:
        """Whether level 0 was asked for, which without an encoding means the classical product."""
        return (self.max_level if self.level is None else self.level) == 0

    @property
    def is_auto(self) -> bool:
        """Whether cuBLAS may run, and a tuning may decide."""
        return self.level is None and self.kernel is None and self.encoding is None and not self.packed

    @property
    def tuned_accuracy(self) -> Accuracy:
        """The accuracy under which a tuning is stored. TF32's default is not its "row", which admits schemes."""
        return Accuracy.ROW if self.scaling and self.accuracy is Accuracy.NORM else self.accuracy or Accuracy.ELEMENT

    @property
    def keeps_rows_apart(self) -> bool:
        """Whether "auto" chooses, and only among kernels in which no row of A touches another's result."""
        return not (self.level is not None or self.kernel or self.scheme) and self.accuracy in (None, Accuracy.ELEMENT)
