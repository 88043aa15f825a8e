"""What the figures have in common."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from kernel_runner.plot import LEVEL_COLOURS

SPEEDUP = "speed-up over cuBLAS and cuBLASLt"


def limit(level: int) -> float:
    """The speed-up of a 2 x 2 scheme with 7 products, if sums were free."""
    return (8 / 7) ** level


def speedup_bars(axes: Axes, labels: Sequence[str], speedups: Sequence[float], levels: Sequence[int]) -> None:
    """The bars start at the baseline's speed, and each level's limit is drawn in."""
    places, colours = range(len(labels)), [LEVEL_COLOURS[level] for level in levels]
    bars = axes.barh(places, [speedup - 1 for speedup in speedups], left=1, color=colours)
    axes.bar_label(bars, [f"{speedup:.2f}" for speedup in speedups], padding=3, fontsize=9)
    axes.set_yticks(places, labels)
    axes.axvline(1, color="black", linewidth=0.8)
    for level in sorted({1, *levels} - {0}):
        axes.axvline(limit(level), color=LEVEL_COLOURS[level], linestyle=":", label=f"limit of level {level}")
    axes.use_sticky_edges = False
    axes.margins(x=0.15, y=0.02)
    axes.invert_yaxis()
    axes.set_xlabel(SPEEDUP)
    axes.legend(fontsize=8)
