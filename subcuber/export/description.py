"""A Plan's Description as C++. The rules about sizes are traced from the same code that the Python launcher runs."""

from collections.abc import Sequence
from typing import Any

from subcuber.codegen.description import Description
from subcuber.codegen.functions import functions_of
from subcuber.codegen.sizing import sizing_of
from subcuber.plan.ir import Plan
from subcuber.plan.panels import halved, panel_at, panel_count
from subcuber.spec import Flag, Gpu, Problem, Strides
from subcuber.spec.symbolic import Number, Trace, spell

NO_CAP = 2**63 - 1


def description_values(plan: Plan, target: Gpu, max_workspace: int | None) -> dict[str, str]:
    """The values that fill templates/description.hpp.in."""
    descriptions, kernel = [Description(part) for part in plan.parts], plan.kernel
    return {
        "layout_list": ", ".join(f"Layout::k{layout.capitalize()}" for layout in plan.layouts),
        "element_bytes": str(kernel.dtype.size),
        "is_complex": str(kernel.dtype.is_complex).lower(),
        "is_whole": str(kernel.dtype.is_integer).lower(),
        "is_gram": str(kernel.variant.gram).lower(),
        "modulus": str(kernel.variant.modulus or 0),
        "max_workspace": str(NO_CAP if max_workspace is None else min(max_workspace, NO_CAP)),
        "parts": ",".join(_part(description, target) for description in descriptions),
        "rules": "\n".join(_rules(descriptions)),
    }


def _part(description: Description, target: Gpu) -> str:
    functions = functions_of(description.plan)
    bases = ", ".join(f"Base::k{base.name.capitalize()}" for base in description.bases)
    maps = [(kind.buffer, kind.element_bytes, *kind.box) for kind in description.tensor_maps]
    enqueues = (
        f"  {_braced((functions.index(each), each.threads, each.shared_bytes, *rest))},  // {each.name}"
        for each, *rest in description.enqueues
    )
    uses_pdl = str(description.uses_pdl_on(target)).lower()
    members = (f"{{{bases}}},", f"{_braced(maps)},", "{", *enqueues, "},", f"{description.start_event}, {uses_pdl}}}")
    head = f"\n        Part<{description.tensor_map_count}, {len(description.bases)}>{{"
    return "\n            ".join((head, *members))


def _rules(descriptions: Sequence[Description]) -> list[str]:
    trace, kernel = Trace(), descriptions[0].plan.kernel
    flags = int(Flag.CONJUGATE_A) if kernel.variant.gram and kernel.dtype.is_complex else 0

    def problem(name: str) -> Problem:
        """Its unknowns are named after the members of `subcuber_problem`."""
        members = ("m", "n", "k", "batch", *(f"{side}.{axis}" for side in "abc" for axis in Strides._fields[:3]))
        unknowns = (trace.unknown(f"Wide({name}.{member})") for member in members)
        return Problem.of_numbers(kernel.dtype, [*unknowns, flags])

    def function(head: str, result: Any) -> str:
        lines = "".join(f"    {line}\n" for line in (*trace.cpp_statements(result), f"return {_braced(result)};"))
        return f"  static {head} {{\n{lines}  }}\n"

    def extents(of: Problem) -> tuple[Number, ...]:
        return of.m, of.n, of.batch

    whole, size = problem("whole"), problem("size")
    panel = panel_at(whole, size, trace.unknown("number"))
    both = "const subcuber_problem& whole, const subcuber_problem& size"
    sizing = sizing_of(descriptions, size, trace.unknown("multiprocessors"))
    return [
        function("Sizing sizing(const subcuber_problem& size, Wide multiprocessors)", sizing),
        function("Extents halved(const subcuber_problem& size)", extents(halved(size, kernel.variant))),
        function(f"Wide panel_count({both})", panel_count(whole, size)),
        function(f"Panel panel_at({both}, Wide number)", (extents(panel.problem), panel.offsets)),
    ]


def _braced(value: Any) -> str:
    return f"{{{', '.join(map(_braced, value))}}}" if isinstance(value, tuple | list) else spell(value)
