"""The sources and cubins that `subcuber compile` writes. A kernel never takes the place of another."""

import os
from collections.abc import Sequence
from pathlib import Path

import click

from subcuber.codegen.source import generate_source
from subcuber.errors import ExportError, SubcuberError
from subcuber.export.standalone import export_name
from subcuber.files import write_atomically
from subcuber.kernels.planner import derive_plan
from subcuber.plan.ir import Plan
from subcuber.runtime.compiling.build import Build, compile_many


def source_of(part: Plan, plan: Plan, target: str) -> str:
    """`part` is the Plan itself, or its fallback."""
    return generate_source(part) + _mark(plan, target)


def write_kernels(builds: Sequence[Build], target: str, folder: Path) -> None:
    parts = [(part, plan) for plan in (derive_plan(*build) for build in builds) for part in plan.parts]
    for part, plan in parts:
        _check_replaceable(part, plan, target, folder)
    binaries = {}
    for build, outcome in compile_many((Build(part.kernel, part.layouts) for part, _ in parts), target).items():
        if isinstance(outcome, SubcuberError):
            raise outcome
        binaries[build] = outcome
    folder.mkdir(parents=True, exist_ok=True)
    for part, plan in parts:
        source, cubin = _paths(part, plan, folder)
        write_atomically(source, source_of(part, plan, target).encode())
        write_atomically(cubin, binaries[Build(part.kernel, part.layouts)].cubin)
    for part, plan in parts:
        click.echo(click.format_filename(_paths(part, plan, folder)[1]))


def _paths(part: Plan, plan: Plan, folder: Path) -> tuple[Path, Path]:
    stem = plan.kernel.name if part is plan else f"{plan.kernel.name}.standby"
    return folder / f"{stem}.cu", folder / f"{stem}.cubin"


def _mark(plan: Plan, target: str) -> str:
    """A source's last line, with what a kernel's name leaves out: all that an export's name has, and the target."""
    return f"\n// Compiled as {export_name(plan)} for {target}.\n"


def _check_replaceable(part: Plan, plan: Plan, target: str, folder: Path) -> None:
    """The same kernel may replace itself, even from another release."""
    source, cubin = _paths(part, plan, folder)
    if not os.path.lexists(source) and not os.path.lexists(cubin):
        return
    text = source.read_text(errors="replace") if source.is_file() else ""
    if _mark(plan, target) not in text:
        raise ExportError(
            f"{cubin} or its .cu file is there already, and is not of this scheme, schedule, layout, accuracy, "
            "product and target: remove both, or give another --output"
        )
