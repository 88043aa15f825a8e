"""`subcuber explain`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from subcuber.cli import options
from subcuber.cli.products import ProductKind
from subcuber.errors import ScheduleError
from subcuber.plan.panels import panel_count
from subcuber.spec.gpus import HOPPER, Gpu
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem
from subcuber.spec.profile import Profile, profile_for
from subcuber.spec.request import Request
from subcuber.spec.schedule import MAX_LEVEL, Kernel

if TYPE_CHECKING:
    from subcuber.choice.variants import Candidate
    from subcuber.scheme import Scheme

RANKED = 8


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
    from subcuber.choice.chooser import candidates
    from subcuber.choice.variants import fitted
    from subcuber.cli import choosing

    if level is not None and max_level is not None and level > max_level:
        raise click.UsageError(f"--level={level} contradicts --max_level={max_level}")
    profile = _profile(gpu, is_settled=bool(gpu or name))
    scheme = schemes[0] if schemes else None
    request = Request(level, max_level, scheme, accuracy=accuracy, max_workspace=max_workspace, **product._asdict())
    if name:
        dtype = problems[0].dtype if options.was_given("dtype") else None
        levels = None if level is None else [level]
        kernel = choosing.named_kernel(name, schemes, schedule, product, gpu, dtype, levels)
        if max_level is not None and kernel.level > max_level:
            raise click.UsageError(f"{kernel.name} has level {kernel.level}, which --max_level={max_level} contradicts")
        (kernel,) = _as_in_matmul([kernel.on_streams(streams)], request)
        choosing.warn_of_unused([kernel], schemes, streams)
        for problem in (product.problem(each, kernel.dtype) for each in problems):
            click.echo(_plan_text(fitted(kernel, problem, profile, max_workspace), problem, profile))
        return
    kernels = []
    if schedule or len(schemes) > 1:  # beyond what `matmul` can be asked for
        kernels = _listed(profile, problems[0], request, schemes, schedule)
        choosing.warn_of_unused(kernels, schemes, streams)
    for problem in problems:
        ranked = candidates(problem, profile, request, kernels, with_losers=profile.is_measured)
        chosen, asked = next(ranked), product._replace(tf32=request.allows_tf32(problem.dtype)).describe(problem)
        click.echo(f"On {profile.name}, {asked} runs {_label(chosen.kernel)}: {chosen.reason}.\n")
        if profile.is_measured:
            click.echo("\n".join(_table([chosen, *ranked], problem, profile, request)) + "\n")
        if chosen.kernel:
            click.echo(
                _plan_text(fitted(chosen.kernel.on_streams(streams), problem, profile, max_workspace), problem, profile)
            )


def _profile(gpu: Gpu | None, is_settled: bool) -> Profile:
    """The card to plan for."""
    from subcuber.cli.choosing import device_if_usable
    from subcuber.runtime.driver.device import present_device

    device = device_if_usable() if is_settled else present_device()
    if device and gpu in (None, device.gpu):
        return device.profile
    return profile_for(f"{(gpu or HOPPER).name} with an H100's SM count and memory", gpu or HOPPER)


def _listed(
    profile: Profile, problem: Problem, request: Request, schemes: Sequence["Scheme"], schedule: Path | None
) -> list[Kernel]:
    """The kernels of a schedule file, or of one scheme for each level."""
    from subcuber.choice.admission import in_best_encodings
    from subcuber.cli.choosing import refusal
    from subcuber.kernels.catalog import list_kernels

    deepest = MAX_LEVEL if request.max_level is None else request.max_level
    if request.level is None and len(schemes) > deepest:
        raise click.UsageError(f"--scheme asks for level {len(schemes)}, which --max_level={deepest} contradicts")
    levels = [request.level] if request.level is not None else [len(schemes)] if schemes else range(deepest + 1)
    gpu, product = (
        profile.gpu,
        ProductKind(request.gram, request.modulus, request.allows_tf32(problem.dtype), request.encoding),
    )
    if not (kernels := product.kernels(list_kernels(gpu, problem.dtype, levels, schemes, schedule, product.tf32))):
        raise ScheduleError(f"there is no {problem.dtype} kernel for {gpu.name} at level {', '.join(map(str, levels))}")
    kernels = [kernel for kernel in kernels if not refusal(kernel)] or kernels
    return _as_in_matmul(in_best_encodings(kernels, request, profile) or kernels, request)


def _as_in_matmul(kernels: Sequence[Kernel], request: Request) -> list[Kernel]:
    from subcuber.choice.admission import promise_with
    from subcuber.cli.choosing import giving

    return giving(kernels, promise_with(kernels, request, kernels[0].dtype))


def _plan_text(candidate: "Candidate", problem: Problem, profile: Profile) -> str:
    from subcuber.kernels.planner import derive_plan
    from subcuber.plan.geometry import Geometry
    from subcuber.plan.printer import describe_plan

    assert candidate.kernel
    plan, count = derive_plan(candidate.kernel, problem.layouts), panel_count(problem, candidate.panel)
    text = describe_plan(Geometry(plan, candidate.panel, profile.multiprocessors))
    return f"C is computed in {count} panels, one after the other. The first one runs:\n\n" * (count > 1) + text


def _label(kernel: Kernel | None) -> str:
    if not kernel:
        return "cuBLAS"
    counts = {"split_k": kernel.variant.split_k, "groups": kernel.variant.plane_groups}
    variant = " and ".join(f"{name}={count}" for name, count in counts.items() if count > 1)
    return f"{kernel.name} with {variant}" if variant else kernel.name


def _table(ranked: Sequence["Candidate"], problem: Problem, profile: Profile, request: Request) -> Iterator[str]:
    """cuBLAS and the fastest kernels, with the terms of their cost."""
    from subcuber.choice.cost import Cost, kernel_geometry, predict, predict_cublas

    rows = sorted(ranked, key=lambda each: (each.kernel is not None, each.seconds))[: RANKED + 1]
    width, columns = max(len(_label(row.kernel)) for row in rows), ("total", *Cost._fields)
    yield f"{'predicted, in ms':<{width}}" + "".join(f"{column:>10}" for column in columns) + "  workspace MiB"
    for kernel, panel, _, workspace_bytes, _ in rows:
        if kernel:
            cost = predict(kernel_geometry(kernel, panel, profile), profile).times(panel_count(problem, panel))
        else:
            cost = predict_cublas(problem, problem.layouts, profile, request)
        times = "".join(f"{1000 * seconds:>10.3f}" for seconds in (cost.total, *cost))
        yield f"{_label(kernel):<{width}}{times}{workspace_bytes / 2**20:>15,.0f}"
