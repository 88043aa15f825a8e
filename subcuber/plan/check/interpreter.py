"""Runs a Plan's steps on NumPy arrays, one after the other, as the GPU would."""

from typing import Any

import numpy as np

from subcuber.errors import ProofError
from subcuber.plan.buffers import A, B, C
from subcuber.plan.check.arrays import Inputs
from subcuber.plan.check.marking import (
    Marks,
    Measures,
    balance_lines,
    failed_pairs,
    mark_lines,
    measure_lines,
    pairs_in_doubt,
    sample_lines,
    times_power_of_two,
)
from subcuber.plan.check.structure import find_outliers, k_exponents, outlier_terms
from subcuber.plan.guard import A_MAGNITUDES, COLUMN_MEASURES, FAILURES, K_EXPONENTS, MEASURES, ROW_MEASURES
from subcuber.plan.ir import Fallback, Kind, Launch, Plan, Step


def interpret(
    plan: Plan, a: np.ndarray, b: np.ndarray, *, exact: bool = False, is_hermitian: bool = False
) -> np.ndarray:
    """Returns a @ b in the type of alpha and beta, before they apply and before the last rounding. Batches broadcast.

    With `exact`, raises ProofError if a presum or a slot rounds. `is_hermitian` is for a Gram matrix.
    """
    return interpret_with_marks(plan, a, b, exact, is_hermitian)[0]


def interpret_with_marks(
    plan: Plan, a: np.ndarray, b: np.ndarray, exact: bool = False, is_hermitian: bool = False
) -> tuple[np.ndarray, Marks | None]:
    """It also returns the lines that the guard, if there is one, left to a classical product."""
    scalar = plan.kernel.precision.scalar.numpy
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        run = _Interpreter(plan, a.astype(scalar, copy=False), b.astype(scalar, copy=False), exact)
    result = run.c
    if plan.kernel.variant.gram:
        lower = np.tri(result.shape[-1], dtype=bool)
        result = np.where(lower, result, result.mT.conj() if is_hermitian else result.mT)
        result = np.where(lower & lower.T, result.real, result) if is_hermitian else result
    return result, run.marks


class _Interpreter:
    def __init__(self, plan: Plan, a: np.ndarray, b: np.ndarray, exact: bool) -> None:
        self._plan, self._a, self._b, self._inputs = plan, a, b, Inputs({A: a, B: b}, exact)
        kernel = plan.kernel
        self._machines = [kernel.encoding.machine(plan, self._inputs, plane) for plane in range(kernel.planes.total)]
        self._found: dict[str, Any] = {}  # what the guard's steps have left in their buffers
        self._rests = {A: a, B: b.mT}  # each side's lines without their outliers
        self._has_outliers = False
        by_machines = [step for step in plan.launches if step.has_blocks or not kernel.guard]
        self._writers = [step for step in by_machines if C in step.targets]
        self.marks: Marks | None = None
        # An element that no step writes stays wrong.
        shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
        self.c = np.broadcast_to(a.dtype.type(-1 if kernel.dtype.is_integer else np.nan), shape)
        for step in (*plan.packing, *plan.steps):
            self._run(step)

    def _run(self, step: Step) -> None:
        kernel, found, falls_back = self._plan.kernel, self._found, self.marks and self.marks.fall_back
        match step:
            case Fallback(classical):
                if falls_back:
                    self.c = _Interpreter(classical, self._a, self._b, False).c
            case Launch(Kind.MEASURE) if kernel.guard:
                for name, side, lines in zip(MEASURES, (A, B), (self._a, self._b.mT), strict=True):
                    if name in step.writes:
                        if kernel.guard.takes_outliers and (outliers := find_outliers(lines, kernel.guard)).any():
                            self._rests[side], self._has_outliers = np.where(outliers, 0, lines), True
                        self._scale(name, side, measure_lines(self._rests[side], kernel.guard))
            case Launch(Kind.EQUILIBRATE) if kernel.guard and kernel.guard.pairs:
                has_doubt = pairs_in_doubt(*self._measures(), kernel.guard.pairs.limits).any()
                found[K_EXPONENTS] = k_exponents(*self._measures(), kernel.guard) if has_doubt else np.zeros(1, int)
            case Launch(Kind.REMEASURE) if kernel.guard:
                exponents = self._read(K_EXPONENTS)
                for name, side, sign in zip(MEASURES, (A, B), (1, -1), strict=True) if exponents.any() else ():
                    lines = np.where((self._read(name).angles == np.inf)[..., None], np.nan, self._rests[side])
                    self._scale(name, side, measure_lines(lines, kernel.guard, sign * exponents))
            case Launch(Kind.SAMPLE) if kernel.guard and kernel.guard.pairs:
                found[A_MAGNITUDES] = sample_lines(*self._measures(), kernel.guard.pairs.limits)
            case Launch(Kind.PAIR):
                found[FAILURES] = failed_pairs(self._read(A_MAGNITUDES))
            case Launch(Kind.MARK):
                failures = self._read(FAILURES) if FAILURES in step.reads else None
                self.marks = mark_lines(*self._measures(), failures, kernel)
            case Launch(Kind.BALANCE):
                shapes = self._machines[0].block_shapes
                self._scale(ROW_MEASURES, A, balance_lines(self._a, kernel, shapes[A][0]))
                self._scale(COLUMN_MEASURES, B, balance_lines(self._b.mT, kernel, shapes[B][1]))
                self.marks = mark_lines(*self._measures(), None, kernel)
            case Launch(Kind.OUTLIERS):
                if self._has_outliers:
                    self.c = self.c + outlier_terms(self._a, self._rests[A], self._b, self._rests[B].mT)
            case Launch(Kind.REPAIR) if kernel.guard:
                if falls_back and self._plan.repairs_all:
                    self.c = self._a @ self._b
                elif self.marks and not falls_back and (marked := self.marks.elements).any():
                    self.c = np.where(marked, self._a @ self._b, self.c)
            case Launch() if not falls_back:
                for plane in step.planes:
                    self._machines[plane].run(step)
                if self._writers and step is self._writers[-1]:
                    self._store()

    def _scale(self, name: str, side: str, measures: Measures) -> None:
        self._found[name] = measures
        self._inputs.matrices[side] = measures.scaled if side == A else measures.scaled.mT

    def _store(self) -> None:
        product = self._machines[0].decoded(machine.result() for machine in self._machines)
        if self._plan.kernel.guard:
            rows, cols = self._measures()
            is_kept = np.isfinite(rows.angles[..., :, None] + cols.angles[..., None, :])  # a zero line gives zeros
            exponents = rows.exponents[..., :, None] + cols.exponents[..., None, :]
            product = times_power_of_two(np.where(is_kept, product, 0), -exponents)
        self.c = product.astype(self._a.dtype, copy=False)

    def _measures(self) -> tuple[Measures, Measures]:
        return self._read(ROW_MEASURES), self._read(COLUMN_MEASURES)

    def _read(self, name: str) -> Any:
        if name not in self._found:
            raise ProofError(f"{name} is read before anything has written it")
        return self._found[name]
