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
    from subcuber.runtime.compiling.compiler import Binary
    from subcuber.spec import Gpu

SMALL_KERNELS = {path.stem: path for path in Path(__file__).with_name("kernels").glob("*.cuh")}


class Modules:
    def __init__(self) -> None:
        self.compile_seconds = 0.0
        self._cubins: dict[str, bytes] = {}
        self._parts: dict[tuple[Description, Gpu], Encoded] = {}
        self._locks: dict[tuple[Description, Gpu], threading.Lock] = {}

    def cubin(self, name: str, gpu: Gpu) -> bytes:
        from subcuber.runtime.compiling.compiler import compile_source

        if name in SMALL_KERNELS:
            return self._timed(lambda: compile_source(SMALL_KERNELS[name].read_text(), gpu.target))
        return self._cubins[name]

    def part(self, description: Description, gpu: Gpu) -> Encoded:
        """The library's `LoadedPart`, which names its module. That is compiled if it is not in the cache."""
        # The ranks of a job all ask at once, and one compile serves them.
        with self._locks.setdefault(key := (description, gpu), threading.Lock()):
            if key not in self._parts:
                self._parts[key] = self._describe(description, gpu)
            return self._parts[key]

    def _describe(self, description: Description, gpu: Gpu) -> Encoded:
        from subcuber.codegen.functions import functions_of
        from subcuber.runtime.compiling.compiler import compile_plan

        cubin = self._timed(lambda: compile_plan(description.plan, gpu.target))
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

    def _timed(self, build: Callable[[], Binary]) -> bytes:
        start, binary = time.perf_counter(), build()
        if not binary.was_cached:
            self.compile_seconds += time.perf_counter() - start
        return binary.cubin
