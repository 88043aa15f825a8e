"""The named kernels: every entry of a schedule file, with every scheme."""

import difflib
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

from subcuber.encodings import ENCODINGS
from subcuber.encodings.native import NATIVE
from subcuber.encodings.tf32 import TF32
from subcuber.errors import ScheduleError
from subcuber.kernels.schedule_file import Entry, read_schedules
from subcuber.scheme import Scheme, load_scheme
from subcuber.spec import DType, Family, Gpu, Kernel, Schedule, Tile
from subcuber.spec.rules import check_runs_on
from subcuber.spec.schedule import ALL_LEVELS

PACKAGE = Path(__file__).parents[1]
# A wheel holds the schedules inside the package, and a checkout keeps them beside it.
SCHEDULES = PACKAGE / "schedules" if (PACKAGE / "schedules").is_dir() else PACKAGE.parent / "schedules"
DEFAULT_SCHEMES = ("winograd", "strassen")

# The native kernel of level 0 that a guard falls back to, by family and the size of a real dtype. It fits the family's
# card with the least shared memory. In the other types, the guard's own repair computes all of C.
FALLBACKS = {
    "volta": {2: "128x256", 4: "256x128", 8: "128x128"},
    "ampere": {2: "128x128", 4: "256x128", 8: "128x128"},
    "hopper": {2: "cooperative_128x256", 8: "128x128"},
}


@cache
def built_in_entries() -> tuple[Entry, ...]:
    """They are in order of encoding, with those on cuBLAS or for small products last, and otherwise as in the files."""

    def order(entry: Entry) -> tuple[bool, bool, int]:
        schedule, is_small = entry.schedule, Kernel(entry.schedule).engine.is_for_small_products
        return is_small, schedule.family is Family.CUBLAS_LEAF, list(ENCODINGS).index(schedule.encoding.name)

    entries = (entry for path in sorted(SCHEDULES.glob("*.toml")) for entry in read_schedules(path))
    return tuple(sorted(entries, key=order))


@lru_cache(maxsize=64)
def fallback_kernel(family: str, dtype: DType) -> Kernel | None:
    ending = None if dtype.is_complex else FALLBACKS[family].get(dtype.size)
    return find_kernel(f"{family}_{dtype}_plain_{ending}").using(is_fallback=True) if ending else None


def classical_kernel(dtype: DType, tf32: bool = False) -> Kernel:
    """Stands for any library's ordinary product, where a kernel's error is judged."""
    return Kernel(Schedule(TF32 if tf32 else NATIVE, "any", dtype, Family.PLAIN, Tile(1, 1, 1)))


def list_kernels(
    gpu: Gpu,
    dtype: DType,
    levels: Sequence[int] = ALL_LEVELS,
    schemes: Sequence[Scheme] = (),
    schedule_file: Path | None = None,
    tf32: bool = False,
) -> list[Kernel]:
    """The kernels that fit `gpu`, by level, and within a level in the files' order.

    `schemes` has one scheme for each level from the outermost, and its last one repeats. Without any, each
    default scheme is listed. A `schedule_file` takes the place of the built-in files. The TF32 kernels are listed
    with `tf32`, and then alone.
    """
    entries = read_schedules(schedule_file) if schedule_file else built_in_entries()
    wanted = [entry for entry in entries if (entry.schedule.gpu, entry.schedule.dtype) == (gpu.family, dtype)]
    kernels = _by_name(wanted, levels, schemes).values()
    return [kernel for kernel in kernels if kernel.precision.is_coarse == tf32 and _runs_on(kernel, gpu)]


def find_kernel(name: str, schemes: Sequence[Scheme] = (), schedule_file: Path | None = None) -> Kernel:
    kernels = _by_name(read_schedules(schedule_file) if schedule_file else built_in_entries(), ALL_LEVELS, schemes)
    if name.lower() not in kernels:
        near = difflib.get_close_matches(name.lower(), kernels, n=1)
        hint = f"the nearest is {near[0]}" if near else "`kernel_runner --list` prints the names"
        raise ScheduleError(f"there is no kernel named {name!r}; {hint}")
    return kernels[name.lower()]


def _by_name(entries: Sequence[Entry], levels: Sequence[int], schemes: Sequence[Scheme]) -> dict[str, Kernel]:
    stacks = [schemes] if schemes else [[load_scheme(name)] for name in DEFAULT_SCHEMES]
    kernels: dict[str, Kernel] = {}
    for level in levels:
        for stack in stacks:
            per_level = tuple(stack[min(depth, len(stack) - 1)] for depth in range(level))
            for kernel in (Kernel(entry.schedule, per_level) for entry in entries if entry.level == level):
                if kernels.setdefault(kernel.name, kernel) != kernel:
                    raise ScheduleError(f"two schedules are both named {kernel.name}: give one of them a suffix")
    return kernels


def _runs_on(kernel: Kernel, gpu: Gpu) -> bool:
    try:
        check_runs_on(kernel, gpu)
    except ScheduleError:
        return False
    return True
