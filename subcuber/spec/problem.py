"""The sizes and memory layout of one product, without its data."""

from enum import IntFlag, StrEnum
from typing import NamedTuple

from subcuber.spec.dtypes import DType
from subcuber.spec.symbolic import Number, Trace

ALIGNMENT = 16  # bytes: what TMA and the widest loads need
MAX_EXTENT = 2**31 - 1
NUMBERS = ("m", "n", "k", "batch", *(f"{side}_{axis}" for side in "abc" for axis in ("row", "col", "batch")), "flags")
TRANSPOSES = ("nn", "nt", "tn", "tt")  # for A, then B: n is row-major, and t is column-major


class Side(StrEnum):
    """Which of a product's three matrices something belongs to, or has the shape of."""

    A = "A"
    B = "B"
    C = "C"


class Layout(StrEnum):
    """What a compile knows about a matrix. ROW and COL are aligned; ANY has run-time strides."""

    ROW = "row"
    COL = "col"
    ANY = "any"


class Flag(IntFlag):
    """What a kernel learns only when it runs. core/params.cuh has the same numbers."""

    CONJUGATE_A = 1
    CONJUGATE_B = 2
    # For a Gram matrix, as BLAS's syrk and herk need them.
    SKIP_UPPER = 4  # what lies above C's diagonal is left alone
    SKIP_LOWER = 8
    REAL_DIAGONAL = 16  # the imaginary parts on C's diagonal are not read


class Layouts(NamedTuple):
    a: Layout = Layout.ROW
    b: Layout = Layout.ROW
    c: Layout = Layout.ROW

    @classmethod
    def transposing(cls, transposes: str) -> "Layouts":
        return cls(*(Layout.COL if letter == "t" else Layout.ROW for letter in transposes))


class Strides(NamedTuple):
    """Strides count elements. A batch stride of 0 shares one matrix among the whole batch."""

    row: int
    col: int
    batch: int = 0
    aligned: bool = True  # whether the first element's address is a multiple of ALIGNMENT

    def layout(self, rows: int, cols: int, dtype: DType) -> Layout:
        row, col, batch, aligned = self
        vector = ALIGNMENT // dtype.size
        if not aligned or batch < 0 or batch % vector or rows <= 0 or cols <= 0:
            return Layout.ANY
        if col == 1 and cols <= row and not (cols % vector or row % vector):
            return Layout.ROW
        return Layout.COL if row == 1 and rows <= col and not (rows % vector or col % vector) else Layout.ANY


class Problem(NamedTuple):
    """C[batch, m, n] = A[batch, m, k] @ B[batch, k, n]."""

    dtype: DType
    m: int
    n: int
    k: int
    batch: int
    a: Strides
    b: Strides
    c: Strides
    flags: int = 0  # of Flag

    @classmethod
    def row_major(cls, dtype: DType, m: int, n: int, k: int, batch: int = 1) -> "Problem":
        def packed(rows: int, cols: int) -> Strides:
            return Strides(cols, 1, rows * cols if batch > 1 else 0)

        return cls(dtype, m, n, k, batch, packed(m, k), packed(k, n), packed(m, n))

    @classmethod
    def dense(cls, dtype: DType, m: int, n: int, k: int, batch: int = 1, transposes: str = "nn") -> "Problem":
        """C is row-major."""
        problem = cls.row_major(dtype, m, n, k, batch)
        a = Strides(1, m, problem.a.batch) if transposes[0] == "t" else problem.a
        b = Strides(1, k, problem.b.batch) if transposes[1] == "t" else problem.b
        return problem._replace(a=a, b=b)

    @classmethod
    def unknown(cls, dtype: DType, trace: Trace) -> "Problem":
        """A problem with the unknowns of NUMBERS for its sizes and strides."""
        return cls.of_numbers(dtype, [trace.unknown(name) for name in NUMBERS])

    @classmethod
    def of_numbers(cls, dtype: DType, numbers: list[Number]) -> "Problem":
        m, n, k, batch = numbers[:4]
        a, b, c = (Strides(*numbers[start : start + 3]) for start in (4, 7, 10))
        return cls(dtype, m, n, k, batch, a, b, c, numbers[13])

    @property
    def numbers(self) -> tuple[int, ...]:
        """Its sizes, strides and flags, in the order of NUMBERS."""
        return self[1:5] + self.a[:3] + self.b[:3] + self.c[:3] + self[8:]

    def strides(self, side: Side) -> Strides:
        return {Side.A: self.a, Side.B: self.b, Side.C: self.c}[side]

    def __str__(self) -> str:
        return f"{self.dtype} m={self.m} n={self.n} k={self.k}" + (f" batch={self.batch}" if self.batch > 1 else "")

    @property
    def is_hermitian(self) -> bool:
        """Whether a Gram matrix conjugates one of its sides."""
        return bool(self.flags & Flag.CONJUGATE_A) != bool(self.flags & Flag.CONJUGATE_B)

    @property
    def transposed(self) -> "Problem":
        """C^T = B^T A^T, in the same memory. It is for a product that skips no triangle."""
        a, b, c = (each._replace(row=each.col, col=each.row) for each in (self.b, self.a, self.c))
        flags = Flag.CONJUGATE_B * bool(self.flags & Flag.CONJUGATE_A) + Flag.CONJUGATE_A * bool(
            self.flags & Flag.CONJUGATE_B
        )
        return Problem(self.dtype, self.n, self.m, self.k, self.batch, a, b, c, int(flags))

    @property
    def with_batch_in_rows(self) -> "Problem":
        """One tall product in place of a batch that shares B, if A's rows and C's lie evenly through the batch."""
        m, batch, a, c = self.m, self.batch, self.a, self.c
        is_even = m == 1 or (a.batch == m * a.row and c.batch == m * c.row)
        if batch == 1 or self.b.batch or not (a.batch and is_even) or m * batch > MAX_EXTENT:
            return self
        a, c = (each._replace(row=each.batch // m, batch=0) for each in (a, c))
        return self._replace(m=m * batch, batch=1, a=a, c=c)

    @property
    def without_batch(self) -> "Problem":
        """The same, or one wide product in place of a batch that shares A."""
        if self.batch == 1 or self.a.batch:
            return self.with_batch_in_rows
        wide = self.transposed.with_batch_in_rows
        return wide.transposed if wide.batch == 1 else self

    @property
    def matrix_bytes(self) -> tuple[int, int, int]:
        """Of A, B and C. One that the batch shares counts once."""
        dtype, m, n, k, batch, a, b, c, _ = self
        return (
            m * k * dtype.size * (batch if a.batch else 1),
            k * n * dtype.size * (batch if b.batch else 1),
            m * n * dtype.size * (batch if c.batch else 1),
        )

    def bytes_of(self, side: Side) -> int:
        return self.matrix_bytes[list(Side).index(side)]

    @property
    def result_bytes(self) -> int:
        return self.m * self.n * self.batch * self.dtype.size

    @property
    def layouts(self) -> Layouts:
        # Only rows of C are stored as vectors.
        c = Layout.ROW if self.c.layout(self.m, self.n, self.dtype) is Layout.ROW else Layout.ANY
        return Layouts(self.a.layout(self.m, self.k, self.dtype), self.b.layout(self.k, self.n, self.dtype), c)

    @property
    def flops(self) -> int:
        """The operations of the classical product: what every TFLOP/s figure counts."""
        return 2 * self.dtype.parts**2 * self.m * self.n * self.k * self.batch
