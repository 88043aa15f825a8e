"""The candidates of one planned call, and which of them the memory allows."""

from functools import cached_property
from typing import Any

from subcuber.calls.workspaces import allocate, would_be_refused
from subcuber.choice.calibrations import suggest_calibrating
from subcuber.choice.chooser import admits_cublas, candidates
from subcuber.choice.variants import Candidate, fitted
from subcuber.errors import DeviceMemoryError
from subcuber.runtime.arrays.base import Library
from subcuber.runtime.arrays.interpreted import InterpretedLauncher
from subcuber.runtime.compiling.toolchain import can_target
from subcuber.runtime.driver.device import Device
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.self_check import may_run
from subcuber.spec import Kernel, Problem, Request
from subcuber.spec.profile import INTERPRETER


class Launchers:
    """A candidate is compiled when it first runs."""

    def __init__(self, problem: Problem, device: Device | None, request: Request, packed_for: Kernel | None) -> None:
        self.device, self.request, self._problem = device, request, problem
        self._profile, self._launchers = device.profile if device else INTERPRETER, dict[int, Any]()
        self._has_cublas = not packed_for and admits_cublas(problem, request)
        if packed_for:
            self.first, self._leaner = fitted(packed_for, problem, self._profile, request.max_workspace), []
            return
        suggest_calibrating(problem, self._profile, request)
        self.first = next(candidates(problem, self._profile, request))
        if self.first.kernel and device and self._has_cublas and not can_target(device.target):
            self.first = Candidate(None, problem, 0, reason="the GPU is newer than the compiler")

    def take(self, library: Library, like: Any) -> tuple[Any, Any, int]:
        """Returns the launcher of the first candidate whose workspace can be had, and that memory's owner and address.

        None in place of a launcher stands for cuBLAS.
        """
        candidate, step, device, workspace = self.first, 0, self.device, None
        while device and (size := candidate.workspace_bytes):
            is_hopeless = would_be_refused(library, device, size, like)
            if not is_hopeless and (workspace := allocate(library, device, size, like)):
                break
            if not library.wants_determinism() and step < len(self._leaner):  # another kernel gives other bits
                candidate, step = self._leaner[step], step + 1
            elif is_hopeless and (workspace := allocate(library, device, size, like)):
                break  # no call fails on an estimate alone
            else:
                raise DeviceMemoryError(
                    f"{candidate.kernel and candidate.kernel.name} needs {size} bytes of workspace, "
                    f"and the allocator has too little left on cuda:{device.ordinal}"
                )
        if (kernel := candidate.kernel) is None:
            return None, None, 0
        if (launcher := self._launchers.get(step)) is None:
            if device and not may_run(kernel, self._problem.layouts, self._profile, self._has_cublas, device.ordinal):
                if step == 0:  # a leaner kernel's failure says nothing of the first, which runs once memory returns
                    self.first = Candidate(None, self._problem, 0, reason="its kernel did not pass the self-check")
                return None, None, 0
            launcher = self._launchers[step] = (
                Launcher(kernel, self._problem, device, candidate.panel)
                if device
                else InterpretedLauncher(kernel, self._problem)
            )
        return (launcher, *workspace) if workspace else (launcher, None, 0)

    @cached_property
    def _leaner(self) -> list[Candidate]:
        """Finding them takes long, so it waits until memory has been refused."""
        return list(candidates(self._problem, self._profile, self.request))[1:]
