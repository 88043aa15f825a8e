"""The cache of compiled kernels: a folder that any number of processes may share.

A process also keeps the entries that it used last in memory, so it compiles a kernel once even if the folder cannot be
written.
"""

import hashlib
import os
import threading
import warnings
from functools import cache
from pathlib import Path

import platformdirs

from subcuber.files import write_atomically

CHECKSUM_BYTES = hashlib.sha256().digest_size
MEMORY_BYTES = 128 * 2**20

_recent: dict[tuple[str | None, str], bytes] = {}  # by folder and key; the last is the most recently used
_recent_lock = threading.Lock()


def cache_directory() -> Path:
    return Path(os.environ.get("SUBCUBER_CACHE_DIR") or platformdirs.user_cache_dir("subcuber"))


def read_entry(key: str) -> bytes | None:
    """Returns None if the entry is missing or damaged."""
    with _recent_lock:
        remembered = _recent.get(_memory_key(key))
    payload = remembered or _read_file(key)
    if payload is not None:
        _remember(key, payload)
    return payload


def write_entry(key: str, payload: bytes) -> None:
    _remember(key, payload)
    try:
        cache_directory().mkdir(parents=True, exist_ok=True)
        write_atomically(cache_directory() / key, hashlib.sha256(payload).digest() + payload)
    except (OSError, RuntimeError):
        _warn_once()


def _read_file(key: str) -> bytes | None:
    try:
        stored = (cache_directory() / key).read_bytes()
    except (OSError, RuntimeError):  # RuntimeError: this user has no home
        return None
    checksum, payload = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def _memory_key(key: str) -> tuple[str | None, str]:
    """A program that names another folder expects that folder to be filled."""
    return os.environ.get("SUBCUBER_CACHE_DIR"), key


def _remember(key: str, payload: bytes) -> None:
    with _recent_lock:
        is_new = _recent.pop(_memory_key(key), None) is None
        _recent[_memory_key(key)] = payload
        while is_new and sum(map(len, _recent.values())) > MEMORY_BYTES:
            del _recent[next(iter(_recent))]


@cache
def _warn_once() -> None:
    warnings.warn(
        "the kernel cache cannot be written, so each process compiles anew: set SUBCUBER_CACHE_DIR to a folder",
        stacklevel=1,
    )
