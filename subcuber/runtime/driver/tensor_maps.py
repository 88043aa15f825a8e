"""Encodes TMA's descriptors."""

import ctypes
import struct
from functools import lru_cache

from cuda.bindings import driver

from subcuber.runtime.driver.device import checked, entry_point
from subcuber.spec.engine import Box

TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT = 128, 64
RANK = 3
SHAPE = struct.Struct(f"{2 * RANK - 1}Q")  # the extents, and then all strides but the first
Scratch = ctypes.c_char * (SHAPE.size + TENSOR_MAP_ALIGNMENT + TENSOR_MAP_BYTES)


class TensorMapEncoder:
    """It encodes the maps of matrices of one element size, moved in one box."""

    def __init__(self, element_bytes: int, box: Box) -> None:
        self._type = int(getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * element_bytes}"))
        self._box_and_steps = (ctypes.c_uint32 * (2 * RANK))(box.length, box.lines, 1, 1, 1, 1)
        self._method = (
            ctypes.addressof(self._box_and_steps),
            ctypes.addressof(self._box_and_steps) + 4 * RANK,
            int(driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE),
            int(getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{'128B' if box.swizzled else 'NONE'}")),
            # Promotion costs up to a sixth where rows start within sectors.
            int(driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_NONE),
            int(driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        )

    def encode(self, address: int, shape: tuple[int, ...]) -> bytes:
        """The descriptor of the matrix at `address`. A context must be current."""
        scratch = Scratch()
        SHAPE.pack_into(scratch, 0, *shape)
        extents = ctypes.addressof(scratch)
        offset = SHAPE.size + -(extents + SHAPE.size) % TENSOR_MAP_ALIGNMENT
        strides, target = extents + 8 * RANK, extents + offset
        encode = entry_point(b"cuTensorMapEncodeTiled", "PiiPPPPPiiii")
        if status := encode(target, self._type, RANK, address, extents, strides, *self._method):
            checked((driver.CUresult(status),))
        return scratch.raw[offset : offset + TENSOR_MAP_BYTES]


# Most of a call's matrices are where they were in some earlier call: weights stay, and allocators reuse their blocks.
tensor_map = lru_cache(maxsize=4096)(TensorMapEncoder.encode)
