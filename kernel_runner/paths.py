"""Checks the paths of reports before the run, which may be long. A bad one raises ValueError, which says why."""

import importlib.util
import os
from pathlib import Path

PLOT_FORMATS = ("png", "svg", "pdf")


def read_output_path(text: str) -> Path:
    path = Path(os.path.realpath(text))
    if os.path.lexists(path) and not os.path.isfile(path):
        raise ValueError(f"{text!r} is not a regular file")
    if not os.path.isdir(path.parent) or not os.access(path.parent, os.W_OK):
        raise ValueError(f"{text!r} is not in a folder that can be written")
    return path


def read_plot_path(text: str) -> Path:
    path = read_output_path(text)
    if plot_format(path) not in PLOT_FORMATS:
        raise ValueError(f"{text!r} must end in one of {', '.join(f'.{suffix}' for suffix in PLOT_FORMATS)}")
    if importlib.util.find_spec("matplotlib") is None:
        raise ValueError("a figure needs the plot extra: pip install matplotlib")
    return path


def plot_format(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")
