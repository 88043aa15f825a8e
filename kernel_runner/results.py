"""What became of one implementation on one problem. The fields are the keys of --json and the columns of --csv."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from kernel_runner.implementations import Implementation
from subcuber.errors import DeviceMemoryError, ScheduleError, SubcuberError
from subcuber.spec import Problem


class Status(StrEnum):
    OK = "ok"
    WRONG = "wrong"  # it failed an oracle, or failed to compile or to run
    SKIPPED = "skipped"
    COMPILED = "compiled"  # with no GPU: compiled, and right on the interpreter


@dataclass
class Result:
    kernel: str
    level: int
    status: Status
    dtype: str
    m: int
    n: int
    k: int
    experts: int
    layout: str
    split_k: int
    streams: int
    packed_b: bool
    scaling: bool
    median_ms: float | None = None
    gflops: float | None = None
    speedup: float | None = None
    spread: float | None = None
    rel_error: float | None = None
    workspace_bytes: int | None = None
    iterations: int | None = None
    graph_replay: bool | None = None
    sm_clock_mhz: float | None = None
    power_w: float | None = None
    registers: int | None = None
    spill_bytes: int | None = None
    shared_bytes: int | None = None
    reason: str | None = None
    accuracy: str | None = None
    max_workspace: int | None = None
    groups: int | None = None  # of a residue kernel's planes
    marked_share: float | None = None  # of C, that a guard left to a classical kernel in the checks
    gram: bool = False
    modulus: int | None = None

    @classmethod
    def of(cls, implementation: Implementation, problem: Problem, status: Status) -> "Result":
        guard, variant = implementation.kernel.guard, implementation.kernel.variant
        return cls(
            kernel=implementation.name,
            level=implementation.kernel.level,
            status=status,
            dtype=problem.dtype.name,
            m=problem.m,
            n=problem.n,
            k=problem.k,
            experts=problem.batch,
            layout=layout_name(problem),
            split_k=variant.split_k,
            streams=variant.streams,
            packed_b=variant.packed_b,
            scaling=guard is not None and guard.largest_scale is not None,
            accuracy=implementation.kernel.accuracy,
            max_workspace=implementation.max_workspace,
            groups=variant.plane_groups if implementation.kernel.planes.total > 1 or variant.modulus else None,
            gram=variant.gram,
            modulus=variant.modulus,
        )

    def skip(self, reason: object) -> None:
        self.status, self.reason = Status.SKIPPED, str(reason)

    def fail(self, reason: object) -> None:
        self.status, self.reason = Status.WRONG, str(reason)

    def stop(self, error: SubcuberError) -> None:
        """A refusal or a lack of memory is no fault of the kernel's; a failed proof, compile or launch is."""
        (self.skip if isinstance(error, ScheduleError | DeviceMemoryError) else self.fail)(error)

    def note_marks(self, share: float | None) -> None:
        """Keeps the larger share of the two checks."""
        if share is not None:
            self.marked_share = max(share, self.marked_share or 0.0)


def best_result(results: Iterable[Result]) -> Result | None:
    timed = [result for result in results if result.status is Status.OK and result.median_ms]
    return min(timed, key=lambda result: result.median_ms or 0, default=None)


def layout_name(problem: Problem) -> str:
    row_major = Problem.row_major(problem.dtype, problem.m, problem.n, problem.k, problem.batch)
    return "".join("n" if same else "t" for same in (problem.a == row_major.a, problem.b == row_major.b))
