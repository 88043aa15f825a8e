"""Asks an array library for workspace, and remembers its refusals.

A refusal is expensive: PyTorch and CuPy first empty their caches, which waits for the GPU. So after one, a request
is made only where the library's own count of spare memory gives it a chance.
"""

from dataclasses import dataclass
from typing import Any

from subcuber.runtime.arrays import Library
from subcuber.runtime.driver.device import Device

PATIENCE = 256  # where the count cannot settle it, one request in so many is made anyway


@dataclass
class _Shortage:
    refused: int  # the size of the last request that was refused
    unusable: int  # what the library counted as spare, if that was enough and it refused all the same
    granted: int = 0  # the largest request that has succeeded since
    withheld: int = 0  # requests not made since then, although the count did not rule them out


_SHORTAGES: dict[tuple[Library, Device], _Shortage] = {}


def allocate(library: Library, device: Device, size: int, like: Any) -> tuple[Any, int] | None:
    """An owner of `size` bytes and their address, or None if the allocator refuses."""
    try:
        workspace = library.allocate(size, like)
    except library.refusals:
        spare = library.spare_bytes(like) or 0
        _SHORTAGES[library, device] = _Shortage(size, spare if spare >= size else 0)
        return None
    if _SHORTAGES and (shortage := _SHORTAGES.get((library, device))):
        if size >= shortage.refused:
            _SHORTAGES.pop((library, device), None)
        shortage.granted = max(shortage.granted, size)
    return workspace


def would_be_refused(library: Library, device: Device, size: int, like: Any) -> bool:
    """An estimate, which never waits for the GPU."""
    shortage = _SHORTAGES.get((library, device)) if _SHORTAGES else None
    if shortage is None or size <= shortage.granted:
        return False
    spare = library.spare_bytes(like)
    if spare is not None and spare < size:
        return True
    if size < shortage.refused or (spare is not None and spare - shortage.unusable >= size):
        return False
    shortage.withheld += 1
    return shortage.withheld < PATIENCE
