"""The argument that every kernel takes: `Params` of core/params.cuh, filled in for one call."""

import ctypes
import struct
from collections.abc import Sequence
from typing import NamedTuple

from subcuber.codegen.description import Base, Description
from subcuber.runtime.driver.tensor_maps import TENSOR_MAP_ALIGNMENT, TENSOR_MAP_BYTES, TensorMapEncoder, tensor_map
from subcuber.spec.symbolic import round_up

MATRIX, INTEGERS = "Qqqqii", "iiiiii"  # `Matrix`, and what ends `Params`
FLOAT_SCALAR, WHOLE_SCALAR = "dd", "qq"  # `Scalar`
FIELDS = len(MATRIX)
C_FIELDS = slice(Base.C * FIELDS, (Base.C + 1) * FIELDS)


class Pointers(NamedTuple):
    """Device addresses of one call. Each is aligned as its Problem says, and the last three to 16 bytes."""

    a: int
    b: int  # with packed B, the pack's own copy of B, if it has one
    c: int
    workspace: int = 0
    bias: int = 0  # a contiguous row that beta multiplies in place of C
    pack: int = 0


class ParamsLayout:
    """How `Params` lies in memory for one Description."""

    def __init__(self, description: Description) -> None:
        maps = f"{TENSOR_MAP_BYTES}s" * description.tensor_map_count
        self._is_whole = description.plan.kernel.dtype.is_integer
        scalar = WHOLE_SCALAR if self._is_whole else FLOAT_SCALAR
        self._fields = struct.Struct("<" + maps + MATRIX * (len(description.bases) + 1) + 2 * scalar + INTEGERS)
        self._no_maps = [b""] * description.tensor_map_count
        self._bases = [Pointers._fields.index(base.name.lower()) for base in description.bases]
        self._maps = [(kind.buffer, TensorMapEncoder(kind.element_bytes, kind.box)) for kind in description.tensor_maps]
        self.memory_type = ctypes.c_char * round_up(self._fields.size, TENSOR_MAP_ALIGNMENT)

    def fill(
        self,
        memory: ctypes.Array[ctypes.c_char],
        sizes: Sequence[Sequence],
        pointers: Pointers,
        alpha: complex,
        beta: complex,
    ) -> None:
        """Packing B has no C, and no tensor maps."""
        matrices, scalars, shapes, _ = sizes
        fields: list[int] = []
        for base, matrix in zip(self._bases, matrices, strict=True):
            fields += matrix
            fields[-FIELDS] += pointers[base]
        c = fields[C_FIELDS]
        fields += (pointers.bias, 0, 1, 0, *c[-2:]) if pointers.bias else c
        maps = self._no_maps.copy()
        for (place, encoder), shape in zip(self._maps, shapes, strict=True) if pointers.c else ():
            maps[place] = tensor_map(encoder, fields[place * FIELDS], shape)
        factors = (alpha.real, alpha.imag, beta.real, beta.imag)
        self._fields.pack_into(memory, 0, *maps, *fields, *(map(int, factors) if self._is_whole else factors), *scalars)
