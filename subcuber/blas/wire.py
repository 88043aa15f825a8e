"""The messages of library/messages.hpp, which has the same fields in the same order."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

REQUEST, CARD = struct.Struct("=8x8s13q2i?3??3x"), struct.Struct("=256s5i")
MESSAGE_BYTES = REQUEST.size + CARD.size
NUMBER = struct.Struct("=q")


class Card(NamedTuple):
    name: str
    major: int
    minor: int
    multiprocessors: int
    memory_kilohertz: int
    memory_bus_bits: int


class PlanRequest(NamedTuple):
    dtype: str
    numbers: Sequence[int]  # as `Problem.numbers`
    step: int  # which of the chooser's candidates it wants: later ones need less memory
    wants_only_size: bool  # of the workspace, so that nothing is compiled
    is_gram: bool
    is_aligned: Sequence[bool]  # A, B and C
    card: Card


class PlanReply(NamedTuple):
    text: str  # the kernel's name; or, with no parts, why cuBLAS runs
    workspace_bytes: int = 0
    launches_before_c: int = 0  # so many leave C as it was
    parts: Sequence[tuple[Any, ...]] = ()  # each a `LoadedPart`
    panels: Sequence[tuple[Any, ...]] = ()  # each a `PanelSizes`


def text_of(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")


def decode_request(message: bytes) -> PlanRequest:
    dtype, *sizes, step, flags, is_gram, a, b, c, wants_only_size = REQUEST.unpack_from(message)
    name, *attributes = CARD.unpack_from(message, REQUEST.size)
    card = Card(text_of(name), *attributes)
    return PlanRequest(text_of(dtype), [*sizes, flags], step, wants_only_size, is_gram, (a, b, c), card)


def encode(value: Any) -> bytes:
    """Numbers take 64 bits. A string, list or record starts with its length."""
    if isinstance(value, int):
        return NUMBER.pack(value)
    if isinstance(value, str):
        value = value.encode(errors="replace")
    return NUMBER.pack(len(value)) + (value if isinstance(value, bytes) else b"".join(map(encode, value)))
