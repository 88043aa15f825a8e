"""The compiled modules that the library may ask for, by name."""

from __future__ import annotations

import hashlib
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from subcuber.blas.wire import Encoded, encode

if TYPE_CHECKING:  # these are slow to load, and many commands never ask for a module
    from subcuber.codegen.description import Description
    from subcuber.codegen.sizing import Sizer
    from subcuber.runtime.compiling.compiler import Binary
    from subcuber.spec import Gpu

SMALL_KERNELS = {path.stem: path for path in Path(__file__).with_name("kernels").glob("*.cuh")}


class Modules:
    def __init__(self) -> None:
        self.compile_seconds = 0.0
        self._cubins: dict[str, bytes] = {}
        self._parts: dict[tuple[Sizer, Gpu], list[Encoded]] = {}
        self._locks: dict[tuple[Sizer, Gpu], threading.Lock] = {}

    def cubin(self, name: str, gpu: Gpu) -> bytes:
        from subcuber.runtime.compiling.compiler import compile_source

        if name in SMALL_KERNELS:
            return self._timed(lambda: [compile_source(SMALL_KERNELS[name].read_text(), gpu.target)])[0]
        return self._cubins[name]

    def parts(self, sizer: Sizer, gpu: Gpu) -> list[Encoded]:
        """The library's `LoadedPart`s, which name their modules. Those are compiled if they are not in the cache."""
        from subcuber.runtime.compiling.build import compile_parts

        # The ranks of a job all ask at once, and one compile serves them.
        with self._locks.setdefault(key := (sizer, gpu), threading.Lock()):
            if key not in self._parts:
                cubins = self._timed(lambda: compile_parts(sizer.plan.parts, gpu.target))
                self._parts[key] = [self._describe(*pair, gpu) for pair in zip(sizer.descriptions, cubins, strict=True)]
            return self._parts[key]

    def _describe(self, description: Description, cubin: bytes, gpu: Gpu) -> Encoded:
        from subcuber.codegen.functions import functions_of

        self._cubins[name := hashlib.sha256(cubin).hexdigest()] = cubin
        names = [function.name for function in functions_of(description.plan)]
        fields = (
            name,
            names,
            description.tensor_map_count,
            description.bases,
            [(kind.buffer, kind.element_bytes, *kind.box) for kind in description.tensor_maps],
            [(names.index(each.name), each.threads, each.shared_bytes, *rest) for each, *rest in description.enqueues],
            description.start_event,
            description.uses_pdl_on(gpu),
        )
        return Encoded(encode(fields))

    def _timed(self, build: Callable[[], list[Binary]]) -> list[bytes]:
        start, binaries = time.perf_counter(), build()
        if not all(binary.was_cached for binary in binaries):
            self.compile_seconds += time.perf_counter() - start
        return [binary.cubin for binary in binaries]
