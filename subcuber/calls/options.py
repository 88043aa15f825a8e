"""Checks of the arguments that are not arrays."""

import os
from functools import lru_cache
from numbers import Complex, Integral, Real
from typing import Any

from subcuber.encodings import ENCODINGS
from subcuber.errors import OperandError
from subcuber.scheme import Scheme, load_scheme
from subcuber.scheme.builtin import NAMES
from subcuber.scheme.limits import MAX_MODULUS
from subcuber.spec import Accuracy, DType, Request
from subcuber.spec.schedule import MAX_LEVEL

SchemeLike = Scheme | str | os.PathLike[str]
ACCURACIES = {accuracy.value: accuracy for accuracy in Accuracy}
DEFAULT = Request()


def make_request(
    *,
    level: Any = "auto",
    max_level: Any = None,
    kernel: Any = None,
    scaling: Any = False,
    accuracy: Any = None,
    encoding: Any = None,
    tf32: Any = False,
    max_workspace: Any = None,
    modulus: Any = None,
) -> Request:
    """Checks `matmul`'s options. PyTorch's compiler traces this, so it leaves the scheme to `with_scheme`."""
    has_no_option = max_level is kernel is accuracy is encoding is max_workspace is modulus is None
    if has_no_option and scaling is tf32 is False and type(level) is str and level == "auto":
        return DEFAULT
    if not (kernel is None or isinstance(kernel, str)):
        raise OperandError(f"kernel must be a kernel's name, not {kernel!r}")
    if not (isinstance(scaling, bool) and isinstance(tf32, bool)):
        name, value = ("tf32", tf32) if isinstance(scaling, bool) else ("scaling", scaling)
        raise OperandError(f"{name} must be True or False, not {value!r}")
    if not (encoding is None or (isinstance(encoding, str) and encoding in ENCODINGS)):
        raise OperandError(f"encoding must be None or one of {', '.join(ENCODINGS)}, not {encoding!r}")
    return Request(
        level=None if isinstance(level, str) and level == "auto" else _level("level", level, '"auto"'),
        max_level=None if max_level is None else _level("max_level", max_level, "None"),
        kernel=kernel,
        scaling=scaling,
        accuracy=None if accuracy is None else _accuracy(accuracy),
        max_workspace=None if max_workspace is None else _byte_count("max_workspace", max_workspace),
        modulus=None if modulus is None else _modulus(modulus),
        tf32=tf32,
        encoding=encoding,
    )


def with_scheme(request: Request, scheme: Any) -> Request:
    return request if scheme is None else request._replace(scheme=_scheme(scheme, request.modulus))


def number(name: str, value: Any) -> complex:
    """Returns an int, a float or a complex. An array is refused: reading one from the GPU would synchronize."""
    if type(value) in (int, float, complex):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Complex):
        return float(value) if isinstance(value, Real) else complex(value)
    raise OperandError(f"{name} must be a number, not a {type(value).__name__}")


def factor_for(dtype: DType, name: str, value: complex, modulus: int | None) -> complex:
    """Alpha or beta, as a product of this dtype takes it. Whole numbers wrap around as the elements do."""
    if type(value) is complex and not dtype.is_complex:
        raise OperandError(f"{name} must be a real number for {dtype.numpy_name} arrays, not a complex")
    if dtype.is_integer:
        if type(value) is float and not value.is_integer():
            raise OperandError(f"{name} must be a whole number for {dtype.numpy_name} arrays, not {value}")
        half = 2 ** (8 * dtype.size - 1)
        return int(value.real) % modulus if modulus else (int(value.real) + half) % (2 * half) - half
    try:
        return value if type(value) is complex else float(value.real)
    except OverflowError:
        raise OperandError(f"{name} is too large for a float") from None


def stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if type(stream) is not int or stream < 0:
        raise OperandError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return stream


def _level(name: str, value: Any, otherwise: str) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or not 0 <= int(value) <= MAX_LEVEL:
        raise OperandError(f"{name} must be {otherwise} or a whole number from 0 to {MAX_LEVEL}, not {value!r}")
    return int(value)


def _accuracy(value: Any) -> Accuracy:
    if not isinstance(value, str) or value not in ACCURACIES:
        raise OperandError(f'accuracy must be None, "element", "row" or "norm", not {value!r}')
    return ACCURACIES[value]


def _byte_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or int(value) < 0:
        raise OperandError(f"{name} must be None or a whole number of bytes from 0, not {value!r}")
    return int(value)


def _modulus(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or not 2 <= int(value) <= MAX_MODULUS:
        raise OperandError(f"modulus must be None or a whole number from 2 to 2^31 - 1, not {value!r}")
    return int(value)


def _scheme(scheme: Any, modulus: int | None) -> Scheme:
    if not isinstance(scheme, (str, os.PathLike)) or scheme in NAMES or not os.path.isfile(scheme):
        return load_scheme(scheme)
    status = os.stat(scheme)
    version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
    return _scheme_in_file(os.fspath(scheme), modulus, version)


@lru_cache(maxsize=32)
def _scheme_in_file(path: str, modulus: int | None, version: tuple[int, ...]) -> Scheme:
    """Reading and proving a file takes far longer than a call, so it is done once for each version."""
    return load_scheme(path, modulus=modulus)
