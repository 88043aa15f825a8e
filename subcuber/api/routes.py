"""The ways to run one problem, from the fastest to the leanest, and which of them a call takes."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from typing import Any

from subcuber.api.workspaces import allocate, would_be_refused
from subcuber.choice.decision import choose
from subcuber.choice.ranking import Vendor
from subcuber.codegen.sizing import sizer_of
from subcuber.errors import DeviceMemoryError, ScheduleError, SubcuberError, ToolchainError
from subcuber.plan.derive import derive_plan
from subcuber.runtime.arrays import Library
from subcuber.runtime.arrays.interpreted import InterpretedLauncher
from subcuber.runtime.compiling.toolchain import find_toolchain
from subcuber.runtime.driver.device import Device
from subcuber.runtime.launcher import Launcher
from subcuber.spec.problem import Problem
from subcuber.spec.request import Request
from subcuber.spec.rules import check_runs_on
from subcuber.spec.schedule import Kernel


class Route:
    """A generated kernel. It is compiled only when `launch` is first read."""

    def __init__(
        self, kernel: Kernel, problem: Problem, device: Device | None, cap: int | None, is_first: bool
    ) -> None:
        self._kernel, self._problem, self._device, self._cap, self._is_first = kernel, problem, device, cap, is_first

    @property
    def name(self) -> str:
        return self._kernel.name

    @cached_property
    def workspace_bytes(self) -> int:
        if self._device is None:
            return 0
        if self._is_first:  # it nearly always runs, and its launcher has to lay the workspace out anyway
            return self.launch.workspace_bytes
        plan = derive_plan(self._kernel, self._problem.layouts)
        return sizer_of(plan, self._device.multiprocessors).panel(self._problem, self._cap)[1].workspace_bytes

    @cached_property
    def launch(self) -> Any:
        if self._device is None:
            return InterpretedLauncher(self._kernel, self._problem)
        return Launcher(self._kernel, self._problem, self._device, self._cap)


class Routes:
    """An explicit level, a named kernel and a pack each have one route. "auto" has leaner ones to step down to."""

    def __init__(self, problem: Problem, device: Device | None, request: Request, packed_for: Kernel | None) -> None:
        self.device, self._problem, self._request, self._packed_for = device, problem, request, packed_for
        self.first = next(self._in_order())

    def take(self, library: Library, like: Any) -> tuple[Route | Vendor, Any, int]:
        """The fastest route whose workspace can be had, with that workspace's owner and address."""
        route, remaining = self.first, None
        while not isinstance(route, Vendor) and (size := route.workspace_bytes):
            assert self.device is not None
            is_hopeless = would_be_refused(library, self.device, size, like)
            if not is_hopeless and (workspace := allocate(library, self.device, size, like)):
                return route, *workspace
            remaining = remaining or iter(self._leaner)
            if leaner := next(remaining, None):
                route = leaner
            elif is_hopeless and (workspace := allocate(library, self.device, size, like)):
                return route, *workspace  # no call fails on an estimate alone
            else:
                raise DeviceMemoryError(
                    f"{route.name} needs {size} bytes of workspace, "
                    f"and the allocator has too little left on cuda:{self.device.ordinal}"
                )
        return route, None, 0

    @cached_property
    def _leaner(self) -> list[Route | Vendor]:
        """Ranking them all takes long, so it waits until memory has been refused."""
        return list(self._in_order())[1:]

    def _in_order(self) -> Iterator[Route | Vendor]:
        """Yields at least one route, or raises the reason why the best candidate cannot run."""
        problem, device, request = self._problem, self.device, self._request
        candidates = [self._packed_for] if self._packed_for else choose(problem, device, request)
        obstacles, is_first = [], True
        for candidate in candidates:
            if isinstance(candidate, Vendor):
                yield candidate
                return
            if device and (obstacle := _obstacle(candidate, device)):
                obstacles.append(obstacle)
            else:
                yield Route(candidate, problem, device, request.max_workspace, is_first)
                is_first = False
        is_auto = request.level is None and request.kernel is None and self._packed_for is None
        if obstacles and is_auto and not problem.dtype.is_integer:
            yield Vendor.CUBLAS
        elif is_first:
            raise obstacles[0]()


@lru_cache(maxsize=256)
def _obstacle(kernel: Kernel, device: Device) -> Callable[[], SubcuberError] | None:
    """If this GPU cannot run the kernel, makes the error that says why. A compiler that is missing raises."""
    toolchain = find_toolchain()
    try:
        check_runs_on(kernel, device.gpu)
        toolchain.check_target(device.target)
    except (ScheduleError, ToolchainError) as error:
        return partial(type(error), str(error))  # a cached exception would keep its frames, and their arrays, alive
    return None
