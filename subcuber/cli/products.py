"""What --gram, --modulus, --tf32 and --encoding ask of a product, and which other options they contradict."""

from collections.abc import Iterable
from typing import NamedTuple

import click

from subcuber.spec import F32, DType, Flag, Kernel, Problem, Request

GRAM_LAYOUT = "tn"  # of a.T and a, for a row-major a


class ProductKind(NamedTuple):
    gram: bool = False
    modulus: int | None = None
    tf32: bool = False
    encoding: str | None = None

    @classmethod
    def of(cls, request: Request, dtype: DType) -> "ProductKind":
        return cls(request.gram, request.modulus, request.allows_tf32(dtype), request.encoding)

    def check(self, dtype: DType) -> None:
        if self.gram and dtype.is_integer:
            raise click.UsageError(f"--gram needs floating-point or complex numbers, and the dtype is {dtype}")
        if self.modulus and not dtype.is_integer:
            raise click.UsageError(f"--modulus needs i32 or i64, and the dtype is {dtype}")
        if self.tf32 and dtype is not F32:
            raise click.UsageError(f"--tf32 needs f32, and the dtype is {dtype}")

    def kernel(self, kernel: Kernel) -> Kernel:
        return kernel.using(gram=self.gram, modulus=self.modulus)

    def kernels(self, listed: Iterable[Kernel]) -> list[Kernel]:
        return [self.kernel(kernel) for kernel in listed if self.encoding in (None, kernel.encoding.name)]

    def problem(self, problem: Problem, dtype: DType) -> Problem:
        """Returns the problem with this dtype. A complex Gram matrix is `a.conj().T @ a`."""
        if self.gram and problem.m != problem.n:
            raise click.UsageError(f"a Gram matrix is square, so --gram contradicts m={problem.m} and n={problem.n}")
        return problem._replace(dtype=dtype, flags=int(Flag.CONJUGATE_A) if self.gram and dtype.is_complex else 0)

    def describe(self, problem: Problem) -> str:
        modulus = f" modulus={self.modulus}" if self.modulus else ""
        return f"{problem}{' gram' * self.gram}{modulus}{' tf32' * self.tf32}"
