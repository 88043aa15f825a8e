"""A job's body as a C++ struct, for `run_jobs` in sums.cuh."""

from subcuber.codegen.tables import PLACES, Routine, literal
from subcuber.plan.notation import describe_sum


def routine_struct(number: int, routine: Routine, reads_lone_blocks: bool) -> str:
    body = routine.body
    inputs = len(body.inputs)

    def name(value: int) -> str:
        return f"x[{value}]" if value < inputs else f"s{value - inputs}"

    # Each output is stored as soon as it exists, which frees its registers.
    stores: dict[int, list[str]] = {}
    for (row, col), value in body.outputs:
        stores.setdefault(value, []).append(f"store({row}, {col}, {name(value)});")
    lines = [line for value in range(inputs) for line in stores.get(value, ())]
    for value, terms in enumerate(body.sums, inputs):
        total = describe_sum(((c, name(source)) for c, source in terms), lambda c: f"{literal(c)} * ")
        lines += [f"const Values {name(value)} = {total};", *stores.get(value, ())]
    loads = [f"load({index}, {row}, {col});" for index, (row, col) in enumerate(body.inputs)]
    return f"""struct Routine{number} {{
  static constexpr Place kSource = {PLACES[routine.source]}, kTarget = {PLACES[routine.target]};
  static constexpr int kInputs = {inputs};
  static constexpr bool kReadsLoneBlocks = {str(reads_lone_blocks).lower()};

  template <class Load>
  SUBCUBER_DEVICE static void gather(Load load) {{
{_indented(loads)}  }}

  template <class Values, class Store>
  SUBCUBER_DEVICE static void sum(const Values (&x)[kInputs], Store store) {{
{_indented(lines)}  }}
}};
"""


def _indented(lines: list[str]) -> str:
    return "".join(f"    {line}\n" for line in lines)
