"""A Problem as column-major BLAS takes it."""

from typing import NamedTuple

from subcuber.spec.problem import MAX_EXTENT, Flag, Layout, Problem, Side, Strides


class BlasOperand(NamedTuple):
    """A matrix as column-major BLAS takes it."""

    transposed: bool
    leading: int
    batch_stride: int
    conjugated: bool = False

    @property
    def operation(self) -> int:
        """The operation's number in cuBLAS."""
        return self.transposed + self.conjugated


class BlasCall(NamedTuple):
    """A Problem in column-major terms. For a row-major C that is C^T = B^T A^T, and `swapped`."""

    swapped: bool
    m: int
    n: int
    k: int
    first: BlasOperand
    second: BlasOperand
    result: BlasOperand


def as_blas_call(problem: Problem) -> BlasCall | None:
    """Returns None where BLAS cannot describe the strides, or there is nothing to sum."""
    *sizes, first, second, result = _nearest_call(problem)
    return BlasCall._make((*sizes, first, second, result)) if problem.k and first and second and result else None


def after_copies(problem: Problem, copies_c: bool = False) -> tuple[Problem, list[Side]]:
    """The problem once each matrix that BLAS cannot take has been copied into row-major order, and those matrices."""
    is_plain = Layout.ANY not in problem.layouts and max(problem.a[:2] + problem.b[:2] + problem.c[:2]) <= MAX_EXTENT
    if is_plain and not (problem.flags or copies_c):  # the usual case, at a fraction of the cost
        return problem, []
    sides = [] if _nearest_call(problem)[-1] and not copies_c else [Side.C]
    swapped, *_, first, second, _ = _nearest_call(_with_dense(problem, sides))
    sides += (
        side
        for side, fits in zip((Side.A, Side.B), (second, first) if swapped else (first, second), strict=True)
        if not fits
    )
    return _with_dense(problem, sides), sides


def _with_dense(problem: Problem, sides: list[Side]) -> Problem:
    """A copy holds a conjugated view's values, and is not conjugated itself."""
    dense, flags = Problem.row_major(*problem[:5]), problem.flags
    for side in sides:
        strides = dense.strides(side) if problem.strides(side).batch else dense.strides(side)._replace(batch=0)
        flags &= ~int({Side.A: Flag.CONJUGATE_A, Side.B: Flag.CONJUGATE_B}.get(side, 0))
        problem = problem._replace(**{side.lower(): strides}, flags=flags)  # type: ignore[arg-type]
    return problem


def _nearest_call(
    problem: Problem,
) -> tuple[bool, int, int, int, BlasOperand | None, BlasOperand | None, BlasOperand | None]:
    """The fields of a BlasCall, with None for each matrix that it cannot take.

    cuBLAS has fast kernels for a matrix by a vector only where that vector comes second, and is not conjugated.
    """
    calls = []
    for swapped in (True, False):
        m, n, first, second = problem.m, problem.n, problem.a, problem.b
        conjugated = [bool(problem.flags & flag) for flag in (Flag.CONJUGATE_A, Flag.CONJUGATE_B)]
        if swapped:
            m, n, first, second, conjugated = n, m, second, first, conjugated[::-1]
        result = _operand(m, n, problem.c, swapped)
        result = None if result and result.transposed else result  # BLAS can transpose its inputs, but not its result
        left = _operand(m, problem.k, first, swapped, conjugated[0])
        right = None if n == 1 and conjugated[1] else _operand(problem.k, n, second, swapped, conjugated[1])
        calls.append((swapped, m, n, problem.k, left, right, result))
    return min(calls, key=lambda call: (call[-1] is None, call[1] == 1 < call[2], call[4:].count(None)))


def _operand(rows: int, cols: int, strides: Strides, swapped: bool, conjugated: bool = False) -> BlasOperand | None:
    """With `swapped`, `rows` and `cols` are those of the transpose of the matrix that has these strides."""
    if strides.batch < 0:
        return None
    row, col = (strides.col, strides.row) if swapped else (strides.row, strides.col)
    # BLAS conjugates only what it also transposes.
    if not conjugated and (leading := _leading_dimension(rows, cols, row, col)):
        return BlasOperand(False, leading, strides.batch)
    if leading := _leading_dimension(cols, rows, col, row):
        return BlasOperand(True, leading, strides.batch, conjugated)
    return None


def _leading_dimension(length: int, lines: int, step: int, pitch: int) -> int:
    """Returns 0 unless each line is contiguous and they do not overlap."""
    leading = pitch if lines > 1 else length
    return leading if (step == 1 or length == 1) and 0 < length <= leading <= MAX_EXTENT else 0
