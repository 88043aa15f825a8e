"""The interpreter in a Launcher's place, so that host arrays take the same path as device arrays."""

from types import SimpleNamespace

import numpy as np

from subcuber.kernels.planner import derive_plan
from subcuber.plan.check.interpreter import interpret
from subcuber.runtime.params import Pointers
from subcuber.spec import Flag, Kernel, Problem, Strides


class InterpretedLauncher:
    """With packed B, `Pointers.b` is a copy of B itself."""

    def __init__(self, kernel: Kernel, problem: Problem) -> None:
        self.name = kernel.name
        self.plan, self._problem = derive_plan(kernel, problem.layouts), problem

    def __call__(self, pointers: Pointers, stream: int = 0, alpha: complex = 1.0, beta: complex = 0.0) -> None:
        problem, wide = self._problem, self.plan.kernel.precision.scalar.numpy
        a = self._matrices(pointers.a, problem.m, problem.k, problem.a)
        b = self._matrices(pointers.b, problem.k, problem.n, problem.b)
        c = self._matrices(pointers.c, problem.m, problem.n, problem.c)
        a, b = (x.conj() if problem.flags & flag else x for x, flag in ((a, Flag.CONJUGATE_A), (b, Flag.CONJUGATE_B)))
        modulus = self.plan.kernel.variant.modulus

        def times(factor: complex, values: np.ndarray) -> np.ndarray:
            if modulus:
                return int(factor.real) * (values.astype(np.int64) % modulus) % modulus
            return values if factor == 1 else wide.type(factor) * values.astype(wide, copy=False)

        with np.errstate(over="ignore", invalid="ignore"):
            result = times(alpha, interpret(self.plan, a, b, is_hermitian=problem.is_hermitian))
            if beta:
                addend = self._matrices(pointers.bias, 1, problem.n, Strides(0, 1)) if pointers.bias else c
                result = result + times(beta, addend)
            c[...] = (result % modulus if modulus else result).astype(c.dtype)

    def _matrices(self, address: int, rows: int, cols: int, strides: Strides) -> np.ndarray:
        dtype, shape = self._problem.dtype, (self._problem.batch if strides.batch else 1, rows, cols)
        if 0 in shape:
            return np.empty(shape, dtype.numpy)
        interface = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "strides": tuple(stride * dtype.size for stride in (strides.batch, strides.row, strides.col)),
            "typestr": f"V{dtype.size}",  # the interface has no name for bf16
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype.numpy)
