"""`matmul` and `pack`."""

from subcuber.api.front import matmul, pack

__all__ = ["matmul", "pack"]
