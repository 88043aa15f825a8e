"""The element types, and the names that people call them by."""

from dataclasses import dataclass
from functools import cached_property

import ml_dtypes
import numpy as np

from subcuber.errors import OperandError


@dataclass(frozen=True)
class DType:
    name: str
    size: int
    numpy_name: str
    cuda_name: str
    aliases: tuple[str, ...]

    @cached_property
    def numpy(self) -> np.dtype:
        return np.dtype(getattr(ml_dtypes, self.numpy_name, self.numpy_name))

    @cached_property
    def accumulator(self) -> "DType":
        """The type in which a classical product sums this one. A kernel's own is its Precision's."""
        return I32 if self in (U8, I8) else F32 if self.size == 2 else self

    @cached_property
    def is_complex(self) -> bool:
        return self.numpy.kind == "c"

    @cached_property
    def is_integer(self) -> bool:
        return self.numpy.kind in "iu"

    @property
    def parts(self) -> int:
        return 2 if self.is_complex else 1

    @property
    def real(self) -> "DType":
        """The type of each part of a complex one, and otherwise this type."""
        return (F32 if self is C64 else F64) if self.is_complex else self

    @property
    def roundoff(self) -> float:
        """The largest relative error of one rounding."""
        return float(ml_dtypes.finfo(self.real.numpy).eps) / 2

    @property
    def largest(self) -> float:
        return float(ml_dtypes.finfo(self.real.numpy).max)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name


F16 = DType("f16", 2, "float16", "cutlass::half_t", ("fp16", "half", "h"))
BF16 = DType("bf16", 2, "bfloat16", "cutlass::bfloat16_t", ())
F32 = DType("f32", 4, "float32", "float", ("fp32", "float", "s"))
F64 = DType("f64", 8, "float64", "double", ("fp64", "double", "d"))
C64 = DType("c64", 8, "complex64", "Complex<float>", ("cfloat", "c"))
C128 = DType("c128", 16, "complex128", "Complex<double>", ("cdouble", "z"))
I32 = DType("i32", 4, "int32", "int", ())
I64 = DType("i64", 8, "int64", "long long", ())
FLOATS = (F16, BF16, F32, F64)
DTYPES = (*FLOATS, C64, C128, I32, I64)  # those that a caller's matrices may have
NUMPY_NAMES = ", ".join(dtype.numpy_name for dtype in DTYPES)

# Residues, unsigned and as cuBLAS takes them.
U8 = DType("u8", 1, "uint8", "unsigned char", ())
I8 = DType("i8", 1, "int8", "signed char", ())
F16X2 = DType("f16x2", 4, "float32", "float", ())  # the two halves of an f32


def dtype_named(name: str) -> DType:
    for dtype in DTYPES:
        if name.lower() in (dtype.name, dtype.numpy_name, *dtype.aliases):
            return dtype
    raise OperandError(f"unsupported dtype {name!r}: use one of {', '.join(map(str, DTYPES))}")
