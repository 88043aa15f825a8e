"""A kernel made ready for one problem on one device. It follows the Plan's Description, and adds no rule of its own."""

import ctypes
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from cuda.bindings import driver

from subcuber.codegen.description import FILLS_DEVICE, NO_EVENT, Description, Enqueue
from subcuber.codegen.sizing import Sizer, Sizing, sizer_of
from subcuber.errors import OperandError
from subcuber.kernels.planner import derive_plan
from subcuber.plan.geometry import Geometry
from subcuber.plan.panels import Panel, panel_at, panel_count
from subcuber.runtime.compiling.build import compile_parts
from subcuber.runtime.driver.device import LEGACY_STREAM, Device, checked
from subcuber.runtime.driver.module import launch, load_function, resident_ctas
from subcuber.runtime.driver.streams import event, side_stream
from subcuber.runtime.params import ParamsLayout, Pointers
from subcuber.spec import Kernel, Layouts, Problem
from subcuber.spec.engine import BY_CUBLAS
from subcuber.spec.rules import check_runs_on

Arguments = ctypes.c_void_p * 2  # the addresses of Params and of Work


class LoadedLaunch(NamedTuple):
    function: int  # 0 where the products are cuBLAS's
    resident_ctas: int
    threads: int
    shared_bytes: int
    work: int  # its address
    stream: int
    waits: tuple[int, ...]
    event: int


class LoadedPart:
    def __init__(self, description: Description, cubin: bytes, device: Device) -> None:
        self.description, self.params = description, ParamsLayout(description)
        self._device, self._cubin = device, cubin
        self.uses_pdl = description.uses_pdl_on(device.gpu)
        self._works: list[ctypes.Array[ctypes.c_int]] = []
        self.launches = [self._load(each) for each in description.enqueues]
        self.packing = [self._load(each) for each in description.packing]

    def _load(self, enqueue: Enqueue) -> LoadedLaunch:
        function, work, *order = enqueue
        handle = resident = 0
        if function is not BY_CUBLAS:
            handle = load_function(self._device, self._cubin, function.name, function.shared_bytes)
        if not work.programs:
            resident = resident_ctas(self._device, handle, function.threads, function.shared_bytes)
        self._works.append((ctypes.c_int * len(work))(*work))
        shape = (handle, resident, function.threads, function.shared_bytes, ctypes.addressof(self._works[-1]))
        return LoadedLaunch._make((*shape, *order))


@lru_cache(maxsize=256)
def load_plan(kernel: Kernel, layouts: Layouts, device: Device) -> tuple[Sizer, list[LoadedPart]]:
    check_runs_on(kernel, device.gpu)
    sizer = sizer_of(derive_plan(kernel, layouts), device.multiprocessors)
    pairs = zip(sizer.descriptions, compile_parts(sizer.plan.parts, device.target), strict=True)
    return sizer, [LoadedPart(description, binary.cubin, device) for description, binary in pairs]


class _BoundPart:
    """One compiled source at one size. A launch copies its arguments, so they are free again at once."""

    def __init__(self, part: LoadedPart, sizes: Sequence[Sequence], problem: Problem, device: Device) -> None:
        self._part, self._sizes, self._problem, self._device = part, sizes, problem, device
        self._memory = part.params.memory_type()
        self._arguments = Arguments(ctypes.addressof(self._memory))
        self._bound: tuple[Pointers, complex, complex] | None = None

    def bind(self, pointers: Pointers, alpha: complex, beta: complex) -> None:
        if (call := (pointers, alpha, beta)) != self._bound:
            self._bound = None  # until every field is in place
            self._part.params.fill(self._memory, self._sizes, *call)
            self._bound = call

    def run(self, callers_stream: int) -> None:
        if (start := self._part.description.start_event) != NO_EVENT:
            checked(driver.cuEventRecord(event(start), callers_stream))
        self.enqueue(zip(self._part.launches, self._sizes[-1], strict=True), callers_stream)

    def enqueue(self, launches: Iterable[tuple[LoadedLaunch, int]], callers_stream: int) -> None:
        """Each launch comes with its number of CTAs."""
        arguments, address = self._arguments, ctypes.addressof(self._arguments)
        for (function, resident, threads, shared_bytes, work, number, waits, own_event), ctas in launches:
            stream = side_stream(number) if number else callers_stream
            for earlier in waits:
                checked(driver.cuStreamWaitEvent(stream, event(earlier), 0))
            if function:
                arguments[1] = work
                launch(function, ctas or resident, threads, shared_bytes, stream, address, self._part.uses_pdl)
            else:
                assert self._bound is not None
                self._leaves[work](self._bound[0], stream)
            if own_event != NO_EVENT:
                checked(driver.cuEventRecord(event(own_event), stream))

    @cached_property
    def _leaves(self) -> dict[int, Callable[[Pointers, int], None]]:
        """cuBLAS's products, by the address of their launch's Work."""
        from subcuber.runtime.cublas_leaf import LeafCall  # loading cuBLAS is slow

        geometry = Geometry(self._part.description.plan, self._problem, self._device.multiprocessors)
        pairs = zip(self._part.launches, geometry.plan.launches, strict=True)
        return {
            loaded.work: LeafCall(launch, geometry, self._device) for loaded, launch in pairs if not loaded.function
        }


class Launcher:
    """Plans, compiles and loads. A call then only enqueues: it allocates nothing and never synchronizes.

    m, n and the batch must not be 0. With a `panel`, as the chooser gives it, C is computed in parts of that size.
    """

    def __init__(self, kernel: Kernel, problem: Problem, device: Device, panel: Problem | None = None) -> None:
        self._sizer, self._parts = load_plan(kernel, problem.layouts, device)
        self.name, self.device, self.plan, self._problem = kernel.name, device, self._sizer.plan, problem
        self.panel = panel if panel and panel != problem else problem
        if not (sizing := self._sizer(self.panel)).fits:
            raise OperandError(f"{self.panel} is too large for {kernel.name}")
        self.workspace_bytes, self.pack_bytes = sizing.workspace_bytes, sizing.pack_bytes
        self._by_size = {self.panel: self._bind(self.panel, sizing)}  # the last panel along each axis may be smaller
        self._lock = threading.Lock()

    def __call__(self, pointers: Pointers, stream: int = 0, alpha: complex = 1.0, beta: complex = 0.0) -> None:
        """C = alpha A B + beta C, enqueued on `stream`."""
        with self._lock, self.device.current():
            if self.panel is self._problem:
                return self._run(self.panel, pointers, stream, alpha, beta)
            for number in range(panel_count(self._problem, self.panel)):
                panel = panel_at(self._problem, self.panel, number)
                self._run(panel.problem, _moved(pointers, panel), stream, alpha, beta)

    def pack(self, b: int, pack: int, stream: int = 0) -> None:
        """Fills the pack, for a kernel with `packed_b`. It depends on neither m nor A's and C's layouts."""
        with self._lock, self.device.current():
            part = self._by_size[self.panel][0]
            part.bind(Pointers(0, b, 0, pack=pack), 1, 0)
            part.enqueue([(each, FILLS_DEVICE) for each in self._parts[0].packing], stream or LEGACY_STREAM)

    def _run(self, size: Problem, pointers: Pointers, stream: int, alpha: complex, beta: complex) -> None:
        if (parts := self._by_size.get(size)) is None:
            parts = self._by_size[size] = self._bind(size, self._sizer(size))
        for part in parts:
            part.bind(pointers, alpha, beta)
            part.run(stream or LEGACY_STREAM)

    def _bind(self, size: Problem, sizing: Sizing) -> list[_BoundPart]:
        pairs = zip(self._parts, sizing.parts, strict=True)
        return [_BoundPart(part, sizes, size, self.device) for part, sizes in pairs]


def _moved(pointers: Pointers, panel: Panel) -> Pointers:
    size = panel.problem.dtype.size
    a, b, c = (address + offset * size for address, offset in zip(pointers[:3], panel.offsets, strict=True))
    return pointers._replace(a=a, b=b, c=c, bias=pointers.bias and pointers.bias + panel.first_col * size)
