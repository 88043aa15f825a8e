"""Exact bilinear schemes for matrix products: written, read from files, proved and combined."""

from subcuber.scheme.builtin import classical
from subcuber.scheme.core import Scheme
from subcuber.scheme.loading import load_scheme

__all__ = ["Scheme", "classical", "load_scheme"]
