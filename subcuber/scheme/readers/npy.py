"""One `.npy` member of an archive, read without letting a pickle run anything."""

import io
import pickle
import pickletools
import re
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from subcuber.errors import SchemeError
from subcuber.scheme.coefficients import excerpt


def read_arrays(data: bytes) -> list[np.ndarray]:
    """The numeric arrays along the member's first axis."""
    stream = io.BytesIO(data)
    old = npy_format.read_magic(stream) == (1, 0)
    shape, fortran, dtype = (npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0)(stream)
    if shape[:1] != (3,):
        raise SchemeError(f"expected U, V and W, but the array has shape {shape}")
    if not dtype.hasobject:
        return list(_numbers(stream.read(), dtype.str, shape, fortran))
    arrays = []
    for item in _unpickle(stream.read()).state[-1][:3]:
        _, shape, element, fortran, buffer = item.state
        arrays.append(_numbers(buffer, element.state[1] + element.arguments[0], shape, fortran))
    return arrays


def _numbers(buffer: bytes, element: str, shape: tuple[int, ...], fortran: bool) -> np.ndarray:
    if not re.fullmatch(r"[<>|=][biuf][1248]", element):
        raise SchemeError(f"elements of type {excerpt(element)} are not integers or real floats")
    return np.frombuffer(buffer, element).reshape(shape, order="F" if fortran else "C")


class _Record:
    """Stands in for NumPy's array types, and only notes what the pickle passes to them."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _ArrayUnpickler(pickle.Unpickler):
    _ALLOWED = (
        "numpy.ndarray",
        "numpy.dtype",
        "numpy.core.multiarray._reconstruct",
        "numpy._core.multiarray._reconstruct",
    )

    def find_class(self, module: str, name: str) -> type[_Record]:
        if f"{module}.{name}" not in self._ALLOWED:
            raise SchemeError(f"its pickle names {excerpt(f'{module}.{name}')}; only NumPy's array types are allowed")
        return _Record


def _unpickle(data: bytes) -> Any:
    # The unpickler allocates whatever a length or a memo index asks for, so both are checked against the data first.
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > len(data):
            raise pickle.UnpicklingError("memo index out of range")
    return _ArrayUnpickler(io.BytesIO(data)).load()
