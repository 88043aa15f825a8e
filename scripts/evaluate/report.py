"""From the CSV files alone: a chart for each, and a verdict on each claim."""

import io
from collections.abc import Sequence
from pathlib import Path

import click
from matplotlib.figure import Figure

from scripts.evaluate.claims import FIGURES, Claim, claims, number, published_rows
from scripts.evaluate.files import read_rows
from scripts.evaluate.step import Row
from subcuber.files import write_atomically

VERDICTS = {True: "holds", False: "FAILS", None: "not measured"}
MOST_BARS = 60
COLOURS = {"f32": "#0072b2", "f64": "#d55e00", "c64": "#56b4e9", "c128": "#e69f00"}


def report(tables: Sequence[str], folder: Path) -> bool:
    """Whether every claim that was measured holds."""
    found = {table: read_rows(folder / f"{table}.csv") for table in tables}
    if not any(found.values()):
        raise click.ClickException(f"{folder} has no results")
    verdicts: list[bool | None] = []
    for table, rows in found.items():
        if not rows:
            click.echo(f"\n{table}: not measured")
            continue
        write_atomically(chart := folder / f"{table}.png", _drawn(table, rows))
        click.echo(f"\n{table}, on {rows[0]['device']}: {chart}")
        published = published_rows(table)
        for row in rows:
            for claim in claims(row, published):
                click.echo(_line(claim, row))
                verdicts += [claim.holds] * claim.has_limit
    held, failed, unknown = map(verdicts.count, VERDICTS)
    click.echo(f"\nClaims: {held} held, {failed} failed, {unknown} not measured.")
    return not failed


def _name(row: Row) -> str:
    return ": ".join(part for part in (row["step"], row.get("label")) if part not in (None, "programs", "default"))


def _line(claim: Claim, row: Row) -> str:
    limits = (("least", claim.at_least), ("most", claim.at_most))
    limit = "".join(f", at {word} {value:.3g}" for word, value in limits if value is not None)
    measured = "-" if claim.measured is None else f"{claim.measured:.4g}"
    return (
        f"  {VERDICTS[claim.holds] * claim.has_limit:<13}{measured:>10}  {FIGURES[claim.column]} of {_name(row)}{limit}"
    )


def _drawn(table: str, rows: Sequence[Row]) -> bytes:
    figure = _dots(rows) if len(rows) > MOST_BARS else _bars(rows, "rel_error" if table == "errors" else "speedup")
    figure.suptitle(f"{table.capitalize().replace('_', ' ')}, on {rows[0]['device']}")
    figure.savefig(content := io.BytesIO(), format="png", dpi=100)
    return content.getvalue()


def _dots(rows: Sequence[Row]) -> Figure:
    """Each row's time against its rival's."""
    ours, speedups = ([float(row[column]) for row in rows] for column in ("median_ms", "speedup"))
    figure = Figure((7, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="the library's time, in ms", ylabel="ours, in ms", xscale="log", yscale="log")
    axes.scatter([time * speedup for time, speedup in zip(ours, speedups, strict=True)], ours, s=12)
    axes.axline((0.1, 0.1), (1, 1), color="black", linewidth=0.8)
    return figure


def _bars(rows: Sequence[Row], wanted: str) -> Figure:
    """A bar for each row, of the wanted figure or else the first that there is. Those of speed-ups start at 1."""
    columns = [wanted, *FIGURES, *(column for column in rows[0] if column.endswith("_ms"))]
    column = next((each for each in columns if any(row.get(each) for row in rows)), columns[0])
    shown = [(row, value) for row in rows if (value := number(row, column)) is not None]
    width = 5.2 + 0.07 * max(len(_name(row)) for row in rows)
    figure, start = Figure((width, 1.2 + 0.22 * len(shown)), layout="constrained"), int(column == "speedup")
    axes = figure.add_subplot(xlabel=FIGURES.get(column, column), xscale="log" if column == "rel_error" else "linear")
    colours = [COLOURS.get(_name(row).split()[0], "grey") for row, _ in shown]
    bars = axes.barh(range(len(shown)), [value - start for _, value in shown], left=start, color=colours)
    axes.bar_label(bars, [f"{value:.2f}" if start else f"{value:.3g}" for _, value in shown], padding=3, fontsize=9)
    axes.set_yticks(range(len(shown)), [_name(row) for row, _ in shown], fontsize=9)
    axes.axvline(start, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(x=0.1, y=0.01)
    axes.invert_yaxis()
    return figure
