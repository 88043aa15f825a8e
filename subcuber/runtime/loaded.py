"""A Plan compiled and loaded on a device: all of a launcher that is the same at every size."""

import ctypes
from functools import lru_cache
from typing import NamedTuple

from subcuber.codegen.description import Description, Enqueue
from subcuber.codegen.sizing import sizer_of
from subcuber.kernels.planner import derive_plan
from subcuber.runtime.compiling.compiler import compile_plan
from subcuber.runtime.driver.device import Device
from subcuber.runtime.driver.module import load_function, resident_ctas
from subcuber.runtime.params import ParamsLayout
from subcuber.spec.engine import BY_CUBLAS
from subcuber.spec.problem import Layouts
from subcuber.spec.rules import check_runs_on
from subcuber.spec.schedule import Kernel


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
    def __init__(self, description: Description, device: Device) -> None:
        self.description, self.params = description, ParamsLayout(description)
        self._device, self._cubin = device, compile_plan(description.plan, device.target).cubin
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


class LoadedPlan:
    def __init__(self, kernel: Kernel, layouts: Layouts, device: Device) -> None:
        check_runs_on(kernel, device.gpu)
        self.plan = derive_plan(kernel, layouts)
        self.sizer = sizer_of(self.plan, device.multiprocessors)
        self.parts = [LoadedPart(description, device) for description in self.sizer.descriptions]


load_plan = lru_cache(maxsize=256)(LoadedPlan)
