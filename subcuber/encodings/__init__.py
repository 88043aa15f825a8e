"""The encodings. Each is the only code that knows its numbers; spec/encoding.py has their interface."""

from subcuber.encodings.halves import HALVES
from subcuber.encodings.native import NATIVE
from subcuber.encodings.residues import RESIDUES
from subcuber.encodings.tf32 import TF32
from subcuber.errors import ScheduleError
from subcuber.spec import Encoding

ENCODINGS: dict[str, Encoding] = {encoding.name: encoding for encoding in (NATIVE, HALVES, RESIDUES, TF32)}


def encoding_named(name: str) -> Encoding:
    if name not in ENCODINGS:
        raise ScheduleError(f"{name!r} is not one of the encodings {', '.join(ENCODINGS)}")
    return ENCODINGS[name]
