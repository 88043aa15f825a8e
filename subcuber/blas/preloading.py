"""The environment that puts the library in front of a command's cuBLAS."""

import ctypes
from collections.abc import Mapping

from subcuber.blas.building import built_library
from subcuber.blas.server import Server
from subcuber.errors import ToolchainError


def has_gpu() -> bool:
    """Unlike `get_device`, this makes no context, which would take memory from the command or lock it out."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def preloading(environment: Mapping[str, str], server: Server) -> dict[str, str]:
    """Builds the library if the cache does not have it."""
    library = built_library()
    try:
        ctypes.CDLL(str(library))
    except OSError as error:  # as on a file system that is mounted noexec, where each process would complain
        raise ToolchainError(f"{error}: set SUBCUBER_CACHE_DIR to another folder") from None

    def joined(*parts: str | None) -> str:
        return ":".join(filter(None, parts))

    return {
        **environment,
        "LD_PRELOAD": joined(environment.get("LD_PRELOAD"), str(library)),
        # AddressSanitizer refuses to start behind any preload, lest that replace malloc. This one does not.
        "ASAN_OPTIONS": joined("verify_asan_link_order=0", environment.get("ASAN_OPTIONS")),
        "SUBCUBER_RUN_SOCKET": server.name,
        "SUBCUBER_RUN_REPORT": "1" if server.stats else "0",
    }
