"""`subcuber tune`."""

from collections.abc import Sequence

import click

from subcuber.cli import options
from subcuber.cli.products import ProductKind
from subcuber.spec import Accuracy, Problem


@click.command()
@options.problems
@options.max_level
@options.matmul_accuracy
@options.max_workspace
def tune(
    problems: Sequence[Problem],
    product: ProductKind,
    max_level: int | None,
    accuracy: Accuracy | None,
    max_workspace: int | None,
) -> None:
    """Time the cost model's best candidates, and store each winner for level="auto" to prefer."""
    from subcuber.choice.tunings import read_entries, store_winner, tuning_path
    from subcuber.runtime.driver.device import get_device
    from subcuber.runtime.tuner import run_trials
    from subcuber.spec.request import Request

    device = get_device()
    read_entries(tuning_path())  # a damaged file is reported before the time is spent
    request = Request(max_level=max_level, accuracy=accuracy, max_workspace=max_workspace, **product._asdict())
    for problem in problems:
        results = run_trials(problem, device, request)
        store_winner(device.name, problem, request, results[0])
        click.echo(f'{product.describe(problem)}, for accuracy="{request.tuned_accuracy}"')
        for kernel, split_k, median_ms in results:
            click.echo(f"  {median_ms:10.4f} ms  {kernel} split_k={split_k}")
    click.echo(f"The winners on {device.name} are in {tuning_path()}")
