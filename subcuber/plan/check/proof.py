"""Proves a Plan by running it on non-commuting symbols."""

from collections.abc import Iterable
from fractions import Fraction

import sympy

from subcuber.errors import ProofError, SchemeError
from subcuber.plan.buffers import A, B, C, Lifetime
from subcuber.plan.check.machine import Machine
from subcuber.plan.check.ordering import check_ordering
from subcuber.plan.check.planes import check_planes
from subcuber.plan.ir import Block, Plan, Slot
from subcuber.scheme.formulas import block_symbols, prove_outputs


class _SymbolicMachine(Machine[sympy.Expr]):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        m, k, n = plan.dims
        self.symbols = {A: block_symbols("A", m, k), B: block_symbols("B", k, n)}

    def input(self, block: Block) -> sympy.Expr:
        return self.symbols[block.buffer][block.row][block.col]

    def add(self, terms: Iterable[tuple[Fraction, sympy.Expr]]) -> sympy.Expr:
        return sympy.Add(*(value if c == 1 else sympy.Rational(c) * value for c, value in terms))

    def multiply(self, a: sympy.Expr, b: sympy.Expr) -> sympy.Expr:
        return a * b

    def stored(self, value: sympy.Expr, place: Block | Slot) -> sympy.Expr:
        if isinstance(place, Block):
            if place.buffer == C and place in self.memory:
                raise ProofError(f"{place} is written twice")
            if place.buffer != C and not self._is_workspace(place):
                raise ProofError(f"{place} is written, and lies outside the workspace")
        return value

    def _is_workspace(self, block: Block) -> bool:
        buffer = self.plan.buffers.get(block.buffer)
        if buffer is None or buffer.lifetime is Lifetime.CALLER:
            return False
        return 0 <= block.row < buffer.grid[0] and 0 <= block.col < buffer.grid[1]


def prove(plan: Plan) -> None:
    """Raises ProofError unless the Plan computes A @ B, in whatever order the GPU may run it."""
    machine = _SymbolicMachine(plan)
    m, _, n = plan.dims
    modulus = next((scheme.modulus for scheme in plan.kernel.schemes if scheme.modulus), None)
    try:
        check_ordering(plan)
        check_planes(plan)
        for launch in (*plan.packing, *plan.launches):
            if 0 in launch.planes:
                machine.run(launch)
        outputs = [[machine.memory.get(Block(C, i, j), sympy.S.Zero) for j in range(n)] for i in range(m)]
        prove_outputs(outputs, machine.symbols[A], machine.symbols[B], modulus)
    except (ProofError, SchemeError) as error:
        raise ProofError(f"the Plan of {plan.kernel.name} is wrong: {error}") from None
