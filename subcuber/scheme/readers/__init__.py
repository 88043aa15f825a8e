"""Readers for scheme files. They parse and never evaluate; Scheme proves what they return."""

from subcuber.scheme.readers.formats import read_tables

__all__ = ["read_tables"]
