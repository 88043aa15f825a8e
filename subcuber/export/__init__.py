"""A Plan as a folder that a C or C++ project builds without Python. Writing one needs no CUDA."""

from subcuber.export.standalone import export_name, export_standalone

__all__ = ["export_name", "export_standalone"]
