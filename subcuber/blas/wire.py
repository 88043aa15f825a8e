"""The messages of library/messages.hpp, which has the same fields in the same order."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

PLAN_REQUEST, MODULE_NAME, CARD = struct.Struct("=8x8s13qq2i4?3??"), struct.Struct("64s"), struct.Struct("=256s6i")
PLAN_REQUEST_BYTES, MODULE_REQUEST_BYTES = PLAN_REQUEST.size + CARD.size, MODULE_NAME.size + CARD.size
NUMBER = struct.Struct("=q")


class Card(NamedTuple):
    name: str
    major: int
    minor: int
    multiprocessors: int
    memory_kilohertz: int
    memory_bus_bits: int
    f64_ratio: int


class PlanRequest(NamedTuple):
    dtype: str
    numbers: Sequence[int]  # as `Problem.numbers`
    staged_bytes: int  # of the copies that library/staging.hpp makes
    step: int  # which of the chooser's candidates it wants: later ones need less memory
    is_gram: bool
    allows_tf32: bool
    is_in_solve: bool
    wants_determinism: bool
    is_aligned: Sequence[bool]  # A, B and C
    wants_only_size: bool  # of the workspace, so that nothing is compiled
    card: Card


class Encoded(bytes):
    """What `encode` has already been applied to."""


class PlanReply(NamedTuple):
    text: str  # with no parts, why cuBLAS runs
    workspace_bytes: int = 0
    cublas_nanoseconds: int = 0  # as predicted, on a card that was measured
    is_guarded: bool = False
    launches_before_c: int = 0  # so many leave C as it was
    parts: Sequence[Encoded] = ()  # each a `LoadedPart`
    panels: Sequence[tuple[Any, ...]] = ()  # each a `PanelSizes`


def text_of(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")


def decode_request(message: bytes) -> PlanRequest:
    *fields, a, b, c, only_size = PLAN_REQUEST.unpack_from(message)
    dtype, *sizes, staged, step, flags, gram, tf32, solve, determinism = fields
    card = _card(message[PLAN_REQUEST.size :])
    return PlanRequest(
        text_of(dtype), [*sizes, flags], staged, step, gram, tf32, solve, determinism, (a, b, c), only_size, card
    )


def decode_module_request(message: bytes) -> tuple[str, Card]:
    return text_of(message[: MODULE_NAME.size]), _card(message[MODULE_NAME.size :])


def _card(message: bytes) -> Card:
    name, *attributes = CARD.unpack(message)
    return Card(text_of(name), *attributes)


def encode(value: Any) -> bytes:
    """Numbers take 64 bits. A string, list or record starts with its length."""
    if isinstance(value, int):
        return NUMBER.pack(value)
    if isinstance(value, Encoded):
        return value
    if isinstance(value, str):
        text = value.encode(errors="replace")
        return NUMBER.pack(len(text)) + text
    if set(map(type, value)) == {int}:  # most are, and a new shape waits for this
        return struct.pack(f"={len(value) + 1}q", len(value), *value)
    return NUMBER.pack(len(value)) + b"".join(map(encode, value))
