"""The tuning file. docs/commands.md describes its format."""

import fcntl
import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from subcuber.choice.json_files import read_json, storing, write_json
from subcuber.choice.variants import MAX_PARTS
from subcuber.errors import TuningError
from subcuber.spec import Problem, Request
from subcuber.version import VERSION

FORMAT = 1
KEY_FIELDS = ("gpu", "version", "dtype", "m", "n", "k", "batch", "layouts")
# What an entry without these keys means. One with no accuracy was raced with no guard.
OPTIONAL_FIELDS = {"accuracy": "norm", "gram": False, "modulus": None, "tf32": False, "encoding": None}
CUBLAS_NAME = "cublas"


class Winner(NamedTuple):
    kernel: str  # a kernel's name, or CUBLAS_NAME
    split_k: int
    median_ms: float


def tuning_path() -> Path:
    return Path(os.environ.get("SUBCUBER_TUNING_FILE") or platformdirs.user_data_path("subcuber") / "tuning.json")


def tuned_for(gpu_name: str, problem: Problem, request: Request) -> Winner | None:
    """A damaged entry is a miss, as is one from another GPU or release, or for another accuracy or product."""
    winners = _entries_of_process()
    return winners.get(_identity(_key(gpu_name, problem, request))) if winners else None


def store_winner(gpu_name: str, problem: Problem, request: Request, winner: Winner) -> None:
    """Every other entry is kept as it is, whether or not this release can use it."""
    path, key = tuning_path().resolve(), _key(gpu_name, problem, request)
    with storing(path), path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        others = [entry for entry in read_entries(path) if _identity(entry) != _identity(key)]
        write_json(path, {"format": FORMAT, "entries": [*others, key | winner._asdict()]})
    _entries_of_process.cache_clear()


def read_entries(path: Path) -> list[Any]:
    """Raises TuningError for a file that writing to would destroy."""
    try:
        document = read_json(path)
    except FileNotFoundError:
        return []
    if not isinstance(document, dict) or document.get("format") != FORMAT or type(document.get("entries")) is not list:
        raise TuningError(f"{path} is not a tuning file of format {FORMAT}: move it, or set SUBCUBER_TUNING_FILE")
    return document["entries"]


@cache
def _entries_of_process() -> dict[str, Winner]:
    try:
        entries = [entry for entry in read_entries(tuning_path()) if isinstance(entry, dict)]
    except (TuningError, RuntimeError):  # RuntimeError: this user has no home
        return {}
    winners = ((_identity(entry), Winner._make(map(entry.get, Winner._fields))) for entry in reversed(entries))
    return {
        identity: winner
        for identity, winner in winners
        if isinstance(winner.kernel, str) and type(winner.split_k) is int and 1 <= winner.split_k <= MAX_PARTS
    }


def _key(gpu_name: str, problem: Problem, request: Request) -> dict[str, Any]:
    values = (gpu_name, VERSION, problem.dtype.name, *problem[1:5], ",".join(problem.layouts))
    asked = request._replace(tf32=request.allows_tf32(problem.dtype))
    optional = {name: value for name in OPTIONAL_FIELDS if (value := getattr(asked, name))}
    return dict(zip(KEY_FIELDS, values, strict=True)) | optional | {"accuracy": request.tuned_accuracy.value}


def _identity(entry: Any) -> str:
    if not isinstance(entry, dict):
        return ""
    return repr([*map(entry.get, KEY_FIELDS), *map(entry.get, OPTIONAL_FIELDS, OPTIONAL_FIELDS.values())])
