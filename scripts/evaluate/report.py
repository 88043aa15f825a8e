"""From the CSV files alone: a figure for each, and a status on each claim."""

import io
from collections.abc import Sequence
from pathlib import Path

import click
from matplotlib.figure import Figure

from scripts.evaluate.experiment import Claim, Experiment, Record
from scripts.evaluate.tables import read_rows
from subcuber.files import write_atomically

VERDICTS = {True: "holds", False: "FAILS", None: "not measured"}


def report(experiments: Sequence[Experiment], folder: Path) -> bool:
    """Whether every claim that was measured holds."""
    verdicts: list[bool | None] = []
    for experiment in experiments:
        if not (rows := read_rows(folder / f"{experiment.name}.csv")):
            click.echo(f"\n{experiment.name}: not measured")
            continue
        figure = folder / f"{experiment.name}.png"
        write_atomically(figure, _drawn(experiment, rows))
        click.echo(f"\n{experiment.name}, on {rows[0]['device']}: {figure}")
        for claim in experiment.claims(rows):
            click.echo(_line(claim))
            verdicts.append(claim.holds)
    if not verdicts:
        raise click.ClickException(f"{folder} has no results")
    held, failed, unknown = map(verdicts.count, VERDICTS)
    click.echo(f"\nClaims: {held} held, {failed} failed, {unknown} not measured.")
    return not failed


def _drawn(experiment: Experiment, rows: Sequence[Record]) -> bytes:
    figure, content = Figure(layout="constrained"), io.BytesIO()
    experiment.draw(rows, figure)
    figure.suptitle(f"{figure.get_suptitle()} ({rows[0]['device']})")
    figure.savefig(content, format="png", dpi=110)
    return content.getvalue()


def _line(claim: Claim) -> str:
    bound = f"at most {claim.at_most:g}" if claim.at_least is None else f"at least {claim.at_least:g}"
    measured = "-" if claim.measured is None else f"{claim.measured:.4g}"
    return f"  {VERDICTS[claim.holds]:<13}{measured:>10}  {claim.text}: {bound}"
