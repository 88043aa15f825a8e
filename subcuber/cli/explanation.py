"""The text of `subcuber explain`: what is chosen and why, the predicted times, and the Plan."""

from collections.abc import Iterator, Sequence

from subcuber.choice.chooser import candidates
from subcuber.choice.cost import Cost, kernel_geometry, predict, predict_cublas
from subcuber.choice.variants import Candidate, fitted
from subcuber.cli.products import ProductKind
from subcuber.kernels.planner import derive_plan
from subcuber.plan.geometry import Geometry
from subcuber.plan.panels import panel_count
from subcuber.plan.printer import describe_plan
from subcuber.spec import Kernel, Problem, Profile, Request

RANKED = 8


def choice_text(problem: Problem, profile: Profile, request: Request, kernels: Sequence[Kernel], streams: int) -> str:
    ranked = candidates(problem, profile, request, kernels, with_losers=profile.is_measured)
    chosen, asked = next(ranked), ProductKind.of(request, problem.dtype).describe(problem)
    parts = [f"On {profile.name}, {asked} runs {_label(chosen.kernel)}: {chosen.reason}."]
    if profile.is_measured:
        parts.append("\n".join(_table([chosen, *ranked], problem, profile, request)))
    if chosen.kernel:
        parts.append(plan_text(chosen.kernel.on_streams(streams), problem, profile, request.max_workspace))
    return "\n\n".join(parts)


def plan_text(kernel: Kernel, problem: Problem, profile: Profile, max_workspace: int | None) -> str:
    variant, panel, *_ = fitted(kernel, problem, profile, max_workspace)
    text = describe_plan(Geometry(derive_plan(variant or kernel, problem.layouts), panel, profile.multiprocessors))
    count = panel_count(problem, panel)
    return f"C is computed in {count} panels, one after the other. The first one runs:\n\n" * (count > 1) + text


def _label(kernel: Kernel | None) -> str:
    if not kernel:
        return "cuBLAS"
    counts = {"split_k": kernel.variant.split_k, "groups": kernel.variant.plane_groups}
    variant = " and ".join(f"{name}={count}" for name, count in counts.items() if count > 1)
    return f"{kernel.name} with {variant}" if variant else kernel.name


def _table(ranked: Sequence[Candidate], problem: Problem, profile: Profile, request: Request) -> Iterator[str]:
    """cuBLAS and the fastest kernels, with the terms of their cost."""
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
