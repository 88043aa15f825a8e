"""One run of NVRTC, as a script that needs only the standard library. workers.py starts it.

It reads the library's path, the source and the flags, and writes the error's name or None, the log and the cubin.
"""

import ctypes
import os
import pickle
import sys
import threading
from pathlib import Path


def compile_with(library: str, source: bytes, flags: list[bytes]) -> tuple[str | None, bytes, bytes]:
    for builtins in Path(library).parent.glob("libnvrtc-builtins.so.*"):  # CUDA 13's NVRTC does not look beside itself
        ctypes.CDLL(str(builtins))
    nvrtc, program = ctypes.CDLL(library), ctypes.c_void_p()
    nvrtc.nvrtcGetErrorString.restype = ctypes.c_char_p

    def fetch(name: str) -> bytes:
        getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size := ctypes.c_size_t()))
        getattr(nvrtc, f"nvrtcGet{name}")(program, content := ctypes.create_string_buffer(size.value))
        return content.raw

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel.cu", 0, None, None)
    if status := nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags)):
        return nvrtc.nvrtcGetErrorString(status).decode(), fetch("ProgramLog"), b""
    return None, fetch("ProgramLog"), fetch("CUBIN")


def _exit_with_parent() -> None:
    """Nothing more is sent. The pipe closes even if the parent is killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    try:
        request = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):  # the parent has ended
        sys.exit(1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    pickle.dump(compile_with(*request), sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)
