"""The profiles that `subcuber calibrate` stores, a file for each card. docs/commands.md describes their format."""

import math
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from subcuber.choice.json_files import read_json, storing, write_json
from subcuber.choice.tunings import tuning_path
from subcuber.errors import TuningError
from subcuber.notices import announce
from subcuber.spec import Gpu, Problem, Profile, Request
from subcuber.spec.profile import CALIBRATED, Calibration, calibrated, profile_for

FORMAT = 1
NOTABLE_FLOPS = 2 * 1024**3  # an H100 gains twofold from about here


@cache
def card_profile(name: str, gpu: Gpu, multiprocessors: int, memory_rate: float, f64_ratio: int) -> Profile:
    """The card's stored profile, if it has one that can be read. The arguments are `profile_for`'s."""
    profile = profile_for(name, gpu, multiprocessors, memory_rate, f64_ratio)
    with suppress(TuningError):  # `subcuber doctor` reports it
        if calibration := read_calibration(profile):
            return calibrated(profile, calibration, str(calibration_path(profile)))
    return profile


def calibration_path(card: Profile) -> Path:
    """A part of a card may have the name of the whole, so its multiprocessors count too."""
    words = re.findall(r"[a-z0-9]+", f"profile {card.name} {card.multiprocessors}".lower())
    try:
        return tuning_path().parent / f"{'-'.join(words)}.json"
    except RuntimeError:
        raise TuningError("this user has no home: set SUBCUBER_TUNING_FILE") from None


def read_calibration(card: Profile) -> Calibration | None:
    """Raises TuningError for a file that is there and cannot be used."""
    path = calibration_path(card)
    try:
        document = read_json(path)
    except FileNotFoundError:
        return None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise TuningError(f"{path} is not a profile of format {FORMAT}: move or remove it")

    def value(rate: str, kind: str) -> float:
        with suppress(KeyError, TypeError, OverflowError):
            if type(found := document["rates"][rate][kind]) in (int, float) and 0 < float(found) < math.inf:
                return float(found)
        raise TuningError(f"{path} has no positive number at rates.{rate}.{kind}: mend or remove it")

    return {rate: {kind: value(rate, kind) for kind in kinds} for rate, kinds in CALIBRATED.items()}


def store_calibration(card: Profile, calibration: Calibration) -> None:
    path = calibration_path(card).resolve()
    document = {"format": FORMAT, "gpu": card.name, "multiprocessors": card.multiprocessors, "rates": calibration}
    with storing(path):
        write_json(path, document)
    card_profile.cache_clear()


def suggest_calibrating(problem: Problem, profile: Profile, request: Request) -> None:
    """Says so once for a card, at the first product that a profile might make faster."""
    if profile.is_measured or not request.is_auto or profile.gpu.family == "volta":
        return
    if problem.dtype.size > 2 and not problem.dtype.is_integer and problem.flops >= NOTABLE_FLOPS:
        _suggest_once(profile.name)


@cache
def _suggest_once(name: str) -> None:
    announce(f"{name} has no profile, so only clear wins are taken. `subcuber calibrate` may find more")
