"""What the source of a residue kernel has beyond the others: its moduli, and its chain as straight-line code."""

from fractions import Fraction

from subcuber.codegen.code import SUMS, Code, literal
from subcuber.codegen.routines import indented
from subcuber.encodings.residues.moduli import FRACTION_BITS, moduli_of, residue
from subcuber.plan.buffers import A, B
from subcuber.plan.ir import ACC, Block, Kind, Launch, Op, Plan, Product, Slot, Term
from subcuber.plan.notation import describe_op
from subcuber.spec import KernelFunction


class ResidueCode(Code):
    """A coefficient differs from plane to plane, so the tables and sums hold its number."""

    coefficient_type = "int"

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._moduli, self._numbers = moduli_of(plan.kernel), {Fraction(1): 0}

    def job_function(self, launch: Launch) -> KernelFunction:
        """Encoding, summing and decoding differ widely in the registers that they need, so each has a function.

        CTAs that each take a little, in order, keep to fewer pages of memory than persistent ones, and are 8% faster.
        """
        is_light = all(len(job.body.inputs) == 1 for job in launch.jobs)
        if launch.kind is Kind.ENCODE:
            header, elements = "subcuber/residues/encode.cuh", 4096 if is_light else 1024
        else:
            header, elements = "subcuber/residues/decode.cuh", 2048 if is_light else 512
        name, callee = (SUMS, "sum_products") if launch.kind is Kind.SUM else (f"subcuber_{launch.kind}", launch.kind)
        # Left to itself, ptxas takes more registers than pay.
        light_ctas = 8 if len(self._moduli.planes) <= 16 else 4
        bounds = f"__launch_bounds__(128, {light_ctas if is_light and launch.kind is Kind.DECODE else 3})"
        return KernelFunction(name, (header,), f"residues::{callee}<Plan>", 128, 0, bounds, elements)

    def in_table(self, coefficient: Fraction, source: Block | Slot) -> str:
        is_whole = isinstance(source, Block) and source.buffer in (A, B)  # these are summed before they are encoded
        return literal(coefficient) if is_whole else str(self._numbers.setdefault(coefficient, len(self._numbers)))

    def in_sum(self, coefficient: Fraction) -> str:
        return f"residues::Coefficient{{{self.in_table(coefficient, ACC)}}}"

    def declarations(self) -> list[str]:
        return [self._chain_struct(), self._moduli_tables()]

    def members(self) -> list[str]:
        moduli = self._moduli
        members = [
            "using Chain = ::Chain;",
            "SUBCUBER_DEVICE static residues::Plane plane(int number) "
            "{ return {kModuli[number], kCoefficients[number]}; }",
        ]
        if self.plan.kernel.dtype.is_integer:
            return [
                *members,
                f"static constexpr int kFractionBits = {FRACTION_BITS};",
                f"static constexpr unsigned long long kMinusProduct = {self._in_ring(-moduli.product)};",
                "SUBCUBER_DEVICE static residues::WholeWeight whole_weight(int plane) { return kWholeWeights[plane]; }",
            ]
        limbs = moduli.limbs(moduli.product)
        return [
            *members,
            f"static constexpr int kLimbs = {len(limbs)};",
            f"static constexpr double kCarryRounder = {moduli.carry_rounder.hex()};",
            f"SUBCUBER_DEVICE static constexpr residues::Limbs product_of_moduli() {{ return {{{_doubles(limbs)}}}; }}",
        ]

    def _chain_struct(self) -> str:
        """The ops that all programs share. A register cannot be chosen at run time, so they are not left to a table."""

        def term(each: Term[Slot]) -> str:
            value = "residues::Accumulator{}" if each.source == ACC else f"residues::Slot<{each.source.number}>{{}}"
            return value if each.coefficient == 1 else f"{self.in_sum(each.coefficient)} * {value}"

        def call(number: int, op: Op) -> str:
            if isinstance(op, Product):
                return f"tile.multiply({number}, {str(op.accumulate).lower()});"
            terms = ", ".join(map(term, op.terms))
            if isinstance(op.target, Block):
                return f"tile.store({number}, {terms});"
            if op.target == ACC:
                return f"tile.assign({terms});"
            return f"tile.keep(residues::Slot<{op.target.number}>{{}}, {terms});"

        program = next(launch.programs[0] for launch in self.plan.launches if launch.programs)
        lines = [f"{call(number, op)}  // {describe_op(op)}" for number, op in enumerate(program)]
        return f"""struct Chain {{
  template <class Tile>
  SUBCUBER_DEVICE static void run(Tile& tile) {{
{indented(lines)}  }}
}};
"""

    def _moduli_tables(self) -> str:
        moduli, is_integer = self._moduli, self.plan.kernel.dtype.is_integer
        rows = [
            f"{{{p}, {root}{'' if is_integer else f', {_doubles(weights)}'}}},"
            for (p, root), weights in zip(moduli.planes, moduli.weights, strict=True)
        ]
        residues = [f"{{{', '.join(str(residue(c, p)) for c in self._numbers)}}}," for p, _ in moduli.planes]
        return f"""// Not const, or the compiler would hold the weights in registers.
__constant__ residues::Modulus kModuli[] = {{
{indented(rows)}}};

// For each plane, the residues of {", ".join(map(str, self._numbers))}.
__constant__ const unsigned kCoefficients[][{len(self._numbers)}] = {{
{indented(residues)}}};
{self._whole_weights() if is_integer else ""}"""

    def _whole_weights(self) -> str:
        pairs = zip(self._moduli.whole_weights, self._moduli.fractions, strict=True)
        rows = [f"{{{self._in_ring(weight)}, {fraction}}}," for weight, fraction in pairs]
        return f"\n__constant__ const residues::WholeWeight kWholeWeights[] = {{\n{indented(rows)}}};\n"

    def _in_ring(self, number: int) -> str:
        return f"{number % (self.plan.kernel.variant.modulus or 2 ** (8 * self.plan.kernel.dtype.size))}ull"


def _doubles(values: tuple[float, ...]) -> str:
    return ", ".join(value.hex() for value in values)
