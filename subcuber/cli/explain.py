"""`subcuber explain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from subcuber.cli import options
from subcuber.cli.products import ProductKind
from subcuber.spec import Accuracy, Gpu, Problem, Request
from subcuber.spec.gpus import HOPPER
from subcuber.spec.profile import profile_for
from subcuber.spec.schedule import MAX_LEVEL

if TYPE_CHECKING:
    from subcuber.scheme import Scheme


LIKE_H100 = "with an H100's SM count and memory"


@click.command()
@options.kernel
@options.problems
@options.gpu
@click.option("--level", type=click.IntRange(0, MAX_LEVEL), help='If left out, what "auto" chooses.')
@options.max_level
@options.schemes
@options.schedule
@options.streams
@options.matmul_accuracy
@options.max_workspace
def explain(
    name: str | None,
    problems: Sequence[Problem],
    product: ProductKind,
    gpu: Gpu | None,
    level: int | None,
    max_level: int | None,
    schemes: Sequence["Scheme"],
    schedule: Path | None,
    streams: int,
    accuracy: Accuracy | None,
    max_workspace: int | None,
) -> None:
    """Say which kernel runs a product and why, and print its Plan with its traffic and workspace."""
    from subcuber.cli import choosing, explanation

    if level is not None and max_level is not None and level > max_level:
        raise click.UsageError(f"--level={level} contradicts --max_level={max_level}")
    device = choosing.present_card(is_needed=not (gpu or name))
    is_present, planned = device and gpu in (None, device.gpu), gpu or HOPPER
    profile = device.profile if device and is_present else profile_for(f"{planned.name} {LIKE_H100}", planned)
    scheme = schemes[0] if schemes else None
    request = Request(level, max_level, scheme, accuracy=accuracy, max_workspace=max_workspace, **product._asdict())
    kernels = []
    if name:
        dtype = problems[0].dtype if options.was_given("dtype") else None
        kernel = choosing.named_kernel(name, schemes, schedule, product, gpu, dtype, None if level is None else [level])
        if max_level is not None and kernel.level > max_level:
            raise click.UsageError(f"{kernel.name} has level {kernel.level}, which --max_level={max_level} contradicts")
        kernels = choosing.as_in_matmul([kernel.on_streams(streams)], request)
    elif schedule or len(schemes) > 1:  # beyond what `matmul` can be asked for
        kernels = choosing.listed(profile, problems[0].dtype, request, schemes, schedule)
    if kernels:
        choosing.warn_of_unused(kernels, schemes, streams)
    for problem in problems:
        if name:
            click.echo(
                explanation.plan_text(kernels[0], product.problem(problem, kernels[0].dtype), profile, max_workspace)
            )
        else:
            click.echo(explanation.choice_text(problem, profile, request, kernels, streams))
