"""`matmul`'s options in the types that an op's schema can carry."""

import json
import os
from functools import cache, reduce
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import register_constant

from subcuber.calls.options import factor_for, make_request, with_scheme
from subcuber.errors import SchemeError
from subcuber.scheme import Scheme, load_scheme
from subcuber.spec import F64, I64, Request

# Saved programs hold these arguments by name, so new ones go at the end, with defaults. Alpha comes after the
# levels because DTensor caches its decisions only on the arguments from the first integer on. Inductor fails on
# an argument called `kernel`.
SCHEMA = (
    "SymInt? level=None, SymInt? max_level=None, str? scheme=None, str? kernel_name=None, bool scaling=False, "
    "float alpha=1., str? accuracy=None, SymInt? max_workspace=None, bool as_layer=False, "
    "SymInt? modulus=None, Scalar? exact_alpha=None, bool tf32=False, str? encoding=None"
)
SHARED_OPTIONS = ("max_level", "scaling", "accuracy", "max_workspace", "modulus", "tf32", "encoding")  # with Request

_LABELLED = {"sw": "winograd", "strassen": "strassen"}  # the built-in schemes whose tables do not give their label
_TEXT_PREFIX = "factors:"
_TEXTS: dict[Scheme, str] = {}
register_constant(Scheme)  # without it, PyTorch 2.11's compiler cannot pass one to `_scheme_text`


class OpOptions(NamedTuple):
    """The op's arguments after its tensors. The dispatcher leaves out trailing ones that have their defaults."""

    level: int | None = None  # None is "auto"
    max_level: int | None = None
    scheme: str | None = None
    kernel_name: str | None = None
    scaling: bool = False
    alpha: float = 1.0
    accuracy: str | None = None
    max_workspace: int | None = None
    # As in nn.Linear: a's leading dimensions are rows of one product, and PyTorch computes it unless a kernel wins.
    as_layer: bool = False
    modulus: int | None = None
    exact_alpha: complex | None = None  # takes alpha's place, where it is complex or too long for a float
    tf32: bool = False
    encoding: str | None = None

    @property
    def factor(self) -> complex:
        return self.alpha if self.exact_alpha is None else self.exact_alpha

    def request(self) -> Request:
        shared = {name: getattr(self, name) for name in SHARED_OPTIONS}
        request = make_request(level="auto" if self.level is None else self.level, kernel=self.kernel_name, **shared)
        return with_scheme(request, None if self.scheme is None else _scheme_from(self.scheme))


def op_options(request: Request, scheme: Any, alpha: complex = 1.0) -> OpOptions:
    """The compiler traces this, so a scheme is not loaded until the op runs."""
    is_float = isinstance(alpha, float) or (isinstance(alpha, int) and abs(alpha) <= 2**53)
    shared = {name: getattr(request, name) for name in SHARED_OPTIONS}
    shared["accuracy"] = None if request.accuracy is None else request.accuracy.value
    return OpOptions(
        level=request.level,
        scheme=None if scheme is None else _scheme_text(scheme),
        kernel_name=request.kernel,
        alpha=float(alpha) if is_float else 1.0,  # type: ignore[arg-type]
        exact_alpha=None if is_float else alpha,
        **shared,
    )


def as_scalar(name: str, value: complex, dtype: torch.dtype, modulus: Any) -> complex:
    """A schema's whole numbers have 64 bits."""
    if not isinstance(value, int) or -(2**63) <= value < 2**63:
        return value
    return factor_for(F64 if dtype.is_floating_point or dtype.is_complex else I64, name, value, modulus)


@torch.compiler.assume_constant_result
def _scheme_text(scheme: Any) -> str:
    """A schema has no type for a Scheme, so its tables travel as text, which another process can read too."""
    if isinstance(scheme, (str, os.PathLike)):
        return os.fspath(scheme)
    scheme = load_scheme(scheme)
    if scheme not in _TEXTS:
        factors = [_LABELLED.get(each.label) or _arguments(each) for each in scheme.factors]
        _TEXTS[scheme] = _TEXT_PREFIX + json.dumps(factors, default=str, separators=(",", ":"))
    return _TEXTS[scheme]


def _arguments(scheme: Scheme) -> tuple[Any, ...]:
    return scheme.u, scheme.v, scheme.w, scheme.dims, *((None, scheme.modulus) if scheme.modulus else ())


@cache
def _scheme_from(text: str) -> Scheme | str:
    """A name or a path is returned as it is."""
    if text.startswith(_TEXT_PREFIX):
        factors = json.loads(text.removeprefix(_TEXT_PREFIX))
        return reduce(Scheme.compose, (load_scheme(each) if type(each) is str else Scheme(*each) for each in factors))
    if text.startswith("<") and text.endswith(">"):
        # Programs exported by release 0.1.0 hold only a Scheme's label and hash.
        for scheme in (*_TEXTS, *map(load_scheme, _LABELLED)):
            if text == f"<{scheme.label} {hash(scheme)}>":
                return scheme
        raise SchemeError(f"the program names the Scheme {text} without its tables: export it again")
    return text
