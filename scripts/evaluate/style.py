"""What the figures have in common."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scripts.evaluate.experiment import Record, distinct, numbers, where

SPEEDUP = "speed-up over cuBLAS and cuBLASLt"
OVER_PYTORCH = "speed-up over PyTorch"
DTYPE_COLOURS = {"f32": "#0072b2", "f64": "#d55e00", "f16": "#009e73", "bf16": "#cc79a7"}


def limit(level: int) -> float:
    """The speed-up of a 2 x 2 scheme with 7 products, if sums were free."""
    return (8 / 7) ** level


def mark_sizes(axes: Axes, rows: Sequence[Record]) -> None:
    axes.set(xscale="log", xlabel="m = n = k")
    axes.set_xticks([int(size) for size in distinct(rows, "m")], distinct(rows, "m"))
    axes.minorticks_off()


def speedup_bars(figure: Figure, title: str, rows: Sequence[Record], baselines: Sequence[str], axis_label: str) -> None:
    """A bar for each timed row that is no baseline, grouped by step. The bars start at the baseline's speed."""
    rows = [row for row in rows if row["speedup"] and row["label"] not in baselines]
    figure.set_size_inches(9, 1.4 + 0.27 * len(rows))
    figure.suptitle(title)
    axes = figure.add_subplot()
    for step in distinct(rows, "step"):
        own = where(rows, step=step)
        speedups = numbers(own, "speedup")
        bars = axes.barh([f"{step}: {row['label']}" for row in own], [each - 1 for each in speedups], left=1)
        axes.bar_label(bars, [f"{each:.2f}" for each in speedups], padding=3, fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(x=0.15, y=0.02)
    axes.invert_yaxis()
    axes.set_xlabel(axis_label)
