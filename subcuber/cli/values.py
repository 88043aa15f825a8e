"""Reads the values of options. A bad one raises ValueError or a SubcuberError, which says why."""

import os
import re
import warnings
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from subcuber.errors import SchemeError
from subcuber.spec import Accuracy
from subcuber.spec.schedule import ALL_LEVELS, MAX_LEVEL

MAX_SIZE = 2**31 - 1
MAX_SIZES = 1000
MAX_BYTES = 2**63 - 1
PREFIXES = "kmgt"  # each is 1000 times the one before, or 1024 times with an i


def read_sizes(text: str) -> list[int]:
    """Sizes and ranges, with commas between. A range is FIRST:LAST:STEP, or FIRST:LAST:xFACTOR."""
    _check_commas(text)
    sizes: list[int] = []
    for item in text.lower().split(","):
        found = re.fullmatch(r"\s*(\d{1,20})(?::(\d{1,20}):(x?)(\d{1,20}))?\s*", item, re.ASCII)
        if not found:
            raise ValueError(f"{item!r} is neither a size nor a range such as 4096:16384:4096 or 1024:16384:x2")
        size, last, multiplies, step = int(found[1]), int(found[2] or found[1]), bool(found[3]), int(found[4] or 1)
        if not (size >= 1 and last <= MAX_SIZE):
            raise ValueError(f"a size must be from 1 to {MAX_SIZE}, not {last if size else size}")
        if size > last or step <= multiplies:
            raise ValueError(f"the range {item} does not go upwards")
        while size <= last:
            sizes.append(size)
            size = size * step if multiplies else size + step
            if len(sizes) > MAX_SIZES:
                raise ValueError(f"that is more than {MAX_SIZES} sizes")
    return sizes


def _check_commas(text: str) -> None:
    """A comma that marks thousands is refused where that is certain, and pointed out where it is likely."""
    if found := re.search(r"([0-9]+),(0[0-9]{2})\b", text):
        raise ValueError(f"{found[0]!r} is ambiguous, since a comma separates sizes: write {found[1]}{found[2]}")
    found = re.search(r"\b([0-9]{1,2}),([0-9]{3})\b", text, re.ASCII)
    if found and int(found[2]).bit_count() > 1:  # 64,128 is a list, and 16,384 may not be
        doubt = f"{found[0]} is read as two sizes, {found[1]} and {found[2]}: for one, write {found[1]}{found[2]}"
        warnings.warn(doubt, stacklevel=1)


def combine_sizes(m: Sequence[int], n: Sequence[int] | None, k: Sequence[int] | None) -> list[tuple[int, int, int]]:
    """Lists advance together, and a single size repeats. A missing n or k follows m."""
    lists = (m, n or m, k or m)
    count = max(map(len, lists))
    if any(len(sizes) not in (1, count) for sizes in lists):
        lengths = "{}, {} and {}".format(*map(len, lists))
        raise ValueError(f"--m, --n and --k have {lengths} sizes: lists advance together, so give them equal lengths")
    ms, ns, ks = (list(sizes) * (count // len(sizes)) for sizes in lists)
    return list(zip(ms, ns, ks, strict=True))


def read_bytes(text: str) -> int:
    """A number, with or without a unit such as MB or GiB. What could be read in two ways is refused."""
    if "," in text:
        raise ValueError(f"{text!r} is ambiguous, since a comma marks thousands or decimals: write 1500MB or 1.5GB")
    number = r"(?P<number>(?:\d{1,20}(?:_\d{3}){0,6}(?:\.\d{0,20})?|\.\d{1,20})(?P<exponent>e\+?\d{1,2})?)"
    unit = rf"(?:(?P<prefix>[{PREFIXES}])(?P<binary>i)?)?(?P<bytes>b|bytes?)?"
    if not (found := re.fullmatch(f"{number} ?{unit}", " ".join(text.lower().split()), re.ASCII)):
        raise ValueError(f"{text!r} is not a number of bytes such as 4GiB, 500MB or 1e9")
    typed, prefix = found["number"], found["prefix"] or ""
    if prefix and not (found["binary"] or found["bytes"]):
        start = typed + prefix.upper()
        raise ValueError(f"{text!r} is ambiguous: write {start}B for powers of 1000, or {start}iB for powers of 1024")
    if "." in typed and not (prefix or found["exponent"]):
        raise ValueError(f"{text!r} has a point but no unit: write whole bytes, or a size such as 1.5GB")
    power = PREFIXES.index(prefix) + 1 if prefix else 0
    size = int(Fraction(typed) * (1024 if found["binary"] else 1000) ** power)
    if size > MAX_BYTES:
        raise ValueError(f"{text!r} is more than {MAX_BYTES} bytes")
    return size


def read_accuracy(text: str) -> Accuracy:
    try:
        return Accuracy(text.strip().lower())
    except ValueError:
        raise ValueError(f"{text!r} is not an accuracy: use element, row or norm") from None


def read_modulus(text: str) -> int:
    from subcuber.scheme.limits import MAX_MODULUS  # slow to load, and --help does without

    if not re.fullmatch(r"\s*\d{1,20}\s*", text, re.ASCII) or not 2 <= int(text) <= MAX_MODULUS:
        raise ValueError(f"{text!r} is not a modulus: use a whole number from 2 to {MAX_MODULUS}")
    return int(text)


def read_levels(text: str) -> tuple[int, ...]:
    if text.strip().lower() == "all":
        return ALL_LEVELS
    items = {item.strip() for item in text.split(",")}
    if not items <= set(map(str, ALL_LEVELS)):
        raise ValueError(f"{text!r} is not a level: use 0 to {MAX_LEVEL}, a list such as 1,2, or all")
    return tuple(sorted(map(int, items)))


def read_regex(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None


class SchemeSource(NamedTuple):
    """One --scheme, with its --key."""

    name: str
    key: str | None = None

    @property
    def files(self) -> list[Path]:
        """The files that the scheme may be read from. An SMS scheme is three, which differ in their last letter."""
        path = Path(os.path.expanduser(self.name))
        is_triple = path.suffix.lower() == ".sms"
        paths = [path.with_stem(path.stem[:-1] + letter) for letter in "LRPlrp"] if is_triple else [path]
        return [each for each in paths if os.path.isfile(each)]


def read_scheme_sources(names: Sequence[str], keys: Sequence[str]) -> list[SchemeSource]:
    """The keys go to the archives in order, and the last one repeats."""
    from subcuber.scheme.loading import is_archive  # slow to load, and --help does without

    if len(names) > MAX_LEVEL:
        raise SchemeError(f"--scheme is given once for each level, and there are at most {MAX_LEVEL}")
    archives = [place for place, name in enumerate(names) if is_archive(name) or name.lower().endswith(".npz")]
    if len(keys) > len(archives):
        raise SchemeError("each --key picks a scheme from one .npz archive given to --scheme, and one has no archive")
    key_at = {place: keys[min(number, len(keys) - 1)] for number, place in enumerate(archives) if keys}
    return [SchemeSource(name, key_at.get(place)) for place, name in enumerate(names)]


def read_encoding(text: str) -> str:
    from subcuber.encodings import encoding_named  # it is slow to load

    return encoding_named(text.strip().lower()).name
