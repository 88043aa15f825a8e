"""`subcuber explain`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from subcuber.choice.rates import H100, Hardware, residues_may_win
from subcuber.cli import options
from subcuber.cli.products import Product
from subcuber.errors import ScheduleError
from subcuber.spec.gpus import HOPPER, Gpu
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem
from subcuber.spec.request import Request
from subcuber.spec.schedule import MAX_LEVEL, Kernel

if TYPE_CHECKING:
    from subcuber.choice.ranking import Weighed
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
    product: Product,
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
    from subcuber.choice.variants import fitted
    from subcuber.cli import choosing

    if level is not None and max_level is not None and level > max_level:
        raise click.UsageError(f"--level={level} contradicts --max_level={max_level}")
    hardware, gpu_name = _hardware(gpu, is_settled=bool(gpu or name))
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
        for problem in (product.problem(each, kernel.schedule.dtype) for each in problems):
            click.echo(_plan_text(fitted(kernel, problem, hardware, max_workspace), problem, hardware, max_workspace))
        return
    kernels = None
    if schedule or len(schemes) > 1:  # beyond what `matmul` can be asked for
        kernels = _listed(hardware.gpu, problems[0], request, schemes, schedule)
        choosing.warn_of_unused(kernels, schemes, streams)
    for problem in problems:
        chosen, text = _choice(problem, hardware, gpu_name, request, kernels)
        if isinstance(chosen, Kernel):
            text += "\n" + _plan_text(chosen.on_streams(streams), problem, hardware, max_workspace)
        click.echo(text)


def _hardware(gpu: Gpu | None, is_settled: bool) -> tuple[Hardware, str]:
    """What to plan for, and its name."""
    from subcuber.choice.decision import hardware_of
    from subcuber.cli.choosing import device_if_usable
    from subcuber.runtime.driver.device import present_device

    device = device_if_usable() if is_settled else present_device()
    if device and gpu in (None, device.gpu):
        return hardware_of(device), device.name
    return H100._replace(gpu=gpu or HOPPER), f"{(gpu or HOPPER).name} with an H100's SM count and memory"


def _listed(
    gpu: Gpu, problem: Problem, request: Request, schemes: Sequence["Scheme"], schedule: Path | None
) -> list[Kernel]:
    """The kernels of a schedule file, or of one scheme for each level."""
    from subcuber.cli.choosing import refusal
    from subcuber.spec.catalog import list_kernels

    deepest = MAX_LEVEL if request.max_level is None else request.max_level
    if request.level is None and len(schemes) > deepest:
        raise click.UsageError(f"--scheme asks for level {len(schemes)}, which --max_level={deepest} contradicts")
    levels = [request.level] if request.level is not None else [len(schemes)] if schemes else range(deepest + 1)
    if not (kernels := list_kernels(gpu, problem.dtype, levels, schemes, schedule, request.allows_tf32(problem.dtype))):
        raise ScheduleError(f"there is no {problem.dtype} kernel for {gpu.name} at level {', '.join(map(str, levels))}")
    kernels = list(map(Product(request.gram, request.modulus).kernel, kernels))
    kernels = [kernel for kernel in kernels if not refusal(kernel)] or kernels
    if request.accuracy is not Accuracy.ELEMENT and not residues_may_win(gpu, problem.dtype):
        kernels = [kernel for kernel in kernels if not kernel.schedule.precision.is_exact] or kernels
    return _as_in_matmul(kernels, request)


def _as_in_matmul(kernels: Sequence[Kernel], request: Request) -> list[Kernel]:
    from subcuber.choice.admission import promise_with
    from subcuber.cli.choosing import giving

    return giving(kernels, promise_with(kernels, request, kernels[0].schedule.dtype))


def _choice(
    problem: Problem, hardware: Hardware, gpu_name: str, request: Request, kernels: Sequence[Kernel] | None
) -> tuple[object, str]:
    """The best of `kernels`, or with None what `matmul` would run; and the text that says why."""
    from subcuber.choice.admission import contenders
    from subcuber.choice.decision import decide
    from subcuber.choice.ranking import rank, weigh_cublas

    if kernels:
        if not (ranking := rank(kernels, problem, hardware, request.max_workspace)):
            raise ScheduleError(f"none of these kernels can run {problem} within its limits and --max_workspace")
        chosen, reason = ranking[0].candidate, "the cost model ranks it first"
    else:
        chosen, reason, _ = next(decide(problem, hardware, gpu_name, request, packed=False))
    asked = Product(request.gram, request.modulus, request.allows_tf32(problem.dtype)).describe(problem)
    text = f"On {gpu_name}, {asked} runs {_label(chosen)}: {reason}.\n"
    if hardware.gpu is HOPPER:  # the only card whose times the model predicts
        if not kernels:
            admitted = contenders(problem, hardware.gpu, request, packed=False)
            ranking = rank(admitted, problem, hardware, request.max_workspace)
        cublas = (
            [] if problem.dtype.is_integer else [weigh_cublas(problem, hardware, request.allows_tf32(problem.dtype))]
        )
        if rows := [*cublas, *ranking[:RANKED]]:
            text += "\n" + "\n".join(_table(rows)) + "\n"
    return chosen, text


def _plan_text(kernel: Kernel, problem: Problem, hardware: Hardware, max_workspace: int | None) -> str:
    from subcuber.codegen.sizing import sizer_of
    from subcuber.plan.derive import derive_plan
    from subcuber.plan.geometry import Geometry
    from subcuber.plan.panels import panel_count
    from subcuber.plan.printer import describe_plan

    plan = derive_plan(kernel, problem.layouts)
    panel, _ = sizer_of(plan, hardware.multiprocessors).panel(problem, max_workspace)
    text = describe_plan(Geometry(plan, panel, hardware.multiprocessors))
    if panel == problem:
        return text
    return f"C is computed in {panel_count(problem, panel)} panels, one after the other. The first one runs:\n\n{text}"


def _label(candidate: object) -> str:
    if not isinstance(candidate, Kernel):
        return "cuBLAS"
    counts = {"split_k": candidate.schedule.split_k, "groups": candidate.schedule.groups}
    variant = " and ".join(f"{name}={count}" for name, count in counts.items() if count > 1)
    return f"{candidate.name} with {variant}" if variant else candidate.name


def _table(rows: Sequence["Weighed"]) -> Iterator[str]:
    width = max(len(_label(row.candidate)) for row in rows)
    columns = ("total", *rows[0].cost._fields)
    yield f"{'predicted, in ms':<{width}}" + "".join(f"{column:>10}" for column in columns) + "  workspace MiB"
    for candidate, cost, workspace_bytes in rows:
        times = "".join(f"{1000 * seconds:>10.3f}" for seconds in (cost.total, *cost))
        yield f"{_label(candidate):<{width}}{times}{workspace_bytes / 2**20:>15,.0f}"
