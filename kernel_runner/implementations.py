"""Everything that can race, behind one protocol."""

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

from kernel_runner.stock.catalog import stock_kernels
from subcuber.choice.variants import fitted
from subcuber.kernels.catalog import classical_kernel
from subcuber.kernels.planner import draft_plan
from subcuber.plan.geometry import REGION_ALIGNMENT
from subcuber.runtime.driver.device import Device
from subcuber.runtime.launcher import Launcher
from subcuber.runtime.params import Pointers
from subcuber.spec import C64, C128, F32, F64, DType, Gpu, Kernel, Problem, Profile
from subcuber.spec.dtypes import FLOATS
from subcuber.spec.problem import Layouts
from subcuber.spec.rules import check_runs_on
from subcuber.spec.symbolic import round_up

EMULATION_VARIABLES = (
    "CUBLAS_EMULATE_SINGLE_PRECISION",
    "CUBLAS_EMULATE_DOUBLE_PRECISION",
    "CUBLAS_EMULATION_STRATEGY",
    "CUBLAS_EMULATION_SPECIAL_VALUES_SUPPORT_MASK",
    "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT",
)
SYRK_NAMES = {F32: "syrk", F64: "syrk", C64: "herk", C128: "herk"}


class Gemm(Protocol):
    """An implementation, made ready for one problem."""

    @property
    def workspace_bytes(self) -> int: ...

    def prepare(self, pointers: Pointers, stream: int) -> None:
        """Untimed work. It runs whenever the operands or the workspace have changed, and first on normal data.

        It raises a ScheduleError, with the reason, to be skipped.
        """

    def __call__(self, pointers: Pointers, stream: int) -> None:
        """Enqueues C = A B. It must allow graph capture."""


class Implementation(NamedTuple):
    name: str
    load: Callable[[Problem, Device], Gemm]  # raises a SubcuberError, with the reason, to be skipped
    kernel: Kernel  # sets the level and the error limits
    is_generated: bool = False  # whether `kernel` is what runs; a library's is only the classical product
    is_baseline: bool = False
    build: Callable[[Problem, str], object] | None = None  # a library's compile for a target; it raises as `load` does
    max_workspace: int | None = None  # of a generated kernel
    leaves_upper: bool = False  # it writes only a Gram matrix's lower triangle

    @property
    def leaves_status(self) -> bool:
        """Whether a call leaves a guard's status in the workspace that it is given."""
        return self.is_generated and draft_plan(self.kernel, Layouts()).is_guarded

    def fitted_to(self, problem: Problem, profile: Profile) -> "Implementation":
        """Returns it with the kernel that `load` runs. Raises the reason if it has no Plan, or cannot keep its cap."""
        if not self.is_generated:
            return self
        return generated(
            fitted(self.kernel, problem, profile, self.max_workspace).kernel or self.kernel, self.max_workspace
        )


def generated(kernel: Kernel, max_workspace: int | None = None) -> Implementation:
    load = partial(_Generated, kernel, max_workspace)
    return Implementation(kernel.name, load, kernel, is_generated=True, max_workspace=max_workspace)


def ignore_emulation_variables() -> None:
    """Keeps the baselines and references in native arithmetic. It must precede the process's first use of cuBLAS.

    A pedantic compute type would overrule the variables too, but may cost f64 its tensor cores.
    """
    for name in EMULATION_VARIABLES:
        os.environ.pop(name, None)


def baselines(dtype: DType, gram: bool = False, tf32: bool = False) -> list[Implementation]:
    """GEMMs, even for a Gram matrix. Integers have none."""
    loaders: dict[str, Callable[..., Gemm]] = (
        {} if dtype.is_integer else {"cublas": _Cublas, "cublaslt": _load_cublaslt}
    )
    kernel, ending = classical_kernel(dtype, tf32).using(gram=gram), f"{dtype}{'_tf32' * tf32}"
    return [
        Implementation(f"{name}_{ending}", partial(load, tf32), kernel, is_baseline=True)
        for name, load in loaders.items()
    ]


def library_implementations(gpu: Gpu, dtype: DType, gram: bool = False, tf32: bool = False) -> list[Implementation]:
    """Level 0's implementations from other libraries."""
    if tf32:
        return baselines(dtype, gram, tf32)
    if gram and dtype in SYRK_NAMES:
        kernel = classical_kernel(dtype).using(gram=True)
        return [
            *baselines(dtype, gram),
            Implementation(f"{SYRK_NAMES[dtype]}_cublas_{dtype}", _load_syrk, kernel, leaves_upper=True),
        ]
    return [*baselines(dtype, gram), *(_other_gemms(gpu, dtype) if dtype in FLOATS and not gram else ())]


def _other_gemms(gpu: Gpu, dtype: DType) -> list[Implementation]:
    # Importing CUTLASS's emitters parses sys.argv, and would answer --help.
    from kernel_runner.stock.gemm import StockGemm, build_stock

    stock = (
        Implementation(
            kernel.name, partial(StockGemm, kernel), classical_kernel(dtype), build=partial(build_stock, kernel)
        )
        for kernel in stock_kernels(gpu, dtype)
    )
    emulated = [Implementation(f"emulated_cublas_{dtype}", _load_emulated, classical_kernel(dtype))] * (
        dtype in (F32, F64)
    )
    return [*emulated, *stock]


class _Generated:
    """A pack lies after the kernel's own workspace, so that implementations can share its memory too."""

    def __init__(self, kernel: Kernel, max_workspace: int | None, problem: Problem, device: Device) -> None:
        check_runs_on(kernel, device.gpu)
        candidate = fitted(kernel, problem, device.profile, max_workspace)
        self._launcher = Launcher(candidate.kernel or kernel, problem, device, candidate.panel)
        self._is_packed = kernel.variant.packed_b
        self.workspace_bytes = self._launcher.workspace_bytes
        self._pack_offset = round_up(self.workspace_bytes, REGION_ALIGNMENT)
        if self._is_packed:
            self.workspace_bytes = self._pack_offset + self._launcher.pack_bytes

    def prepare(self, pointers: Pointers, stream: int) -> None:
        if self._is_packed:
            self._launcher.pack(pointers.b, pointers.workspace + self._pack_offset, stream)

    def __call__(self, pointers: Pointers, stream: int) -> None:
        self._launcher(pointers._replace(pack=pointers.workspace + self._pack_offset), stream)


# The libraries' bindings are slow to import, and neither --list nor a machine with no GPU needs them.


class _Cublas:
    workspace_bytes = 0

    def __init__(self, tf32: bool, problem: Problem, device: Device) -> None:
        from subcuber.runtime.cublas import CublasGemm, compute_type

        self._gemm = CublasGemm(problem, device, compute=compute_type(problem.dtype, tf32))

    def prepare(self, pointers: Pointers, stream: int) -> None:
        """cuBLAS takes its operands as they are, and chooses for itself."""

    def __call__(self, pointers: Pointers, stream: int) -> None:
        self._gemm(pointers, stream)


def _load_cublaslt(tf32: bool, problem: Problem, device: Device) -> Gemm:
    from kernel_runner.vendor.cublaslt import CublasLtGemm

    return CublasLtGemm(problem, device, tf32)


def _load_syrk(problem: Problem, device: Device) -> Gemm:
    from kernel_runner.vendor.syrk import CublasSyrk

    return CublasSyrk(problem, device)


def _load_emulated(problem: Problem, device: Device) -> Gemm:
    from kernel_runner.vendor.emulation import EmulatedGemm

    return EmulatedGemm(problem, device)
