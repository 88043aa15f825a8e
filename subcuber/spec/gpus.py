"""GPUs by compute capability: their names, what they compile for, and whose kernels they run."""

import re
from dataclasses import dataclass
from functools import cache

from subcuber.errors import DeviceError

# The most shared memory that one CTA may ask for, in KiB. From 8.0 on, it is 1 KiB less than a multiprocessor has.
SHARED_KIB = {
    **dict.fromkeys((70, 72), 96),
    75: 64,
    **dict.fromkeys((80, 87), 163),
    **dict.fromkeys((86, 88, 89, 120, 121), 99),
    **dict.fromkeys((90, 100, 101, 103, 110), 227),
}
NEWER_SHARED_KIB = 99  # for a card that is not listed: no card since 8.0 has had less
GENERATIONS = {70: "volta", 75: "turing", 80: "ampere", 89: "ada", 90: "hopper", 100: "blackwell"}


@dataclass(frozen=True)
class Gpu:
    name: str  # its generation's, or one such as sm_86
    family: str  # the schedule file whose kernels it runs
    capability: int  # 90 for compute capability 9.0
    shared_bytes: int  # the most shared memory that one CTA may have

    @property
    def target(self) -> str:
        return target_for(self.capability)

    @property
    def cublas_workspace_bytes(self) -> int:
        """What cuBLAS's manual recommends."""
        return (32 if self.capability >= 90 else 4) * 2**20


def memory_rate(kilohertz: int, bus_bits: int) -> float:
    """Returns bytes a second, at two transfers a clock."""
    return 2 * 1000 * kilohertz * bus_bits / 8


def target_for(capability: int) -> str:
    """WGMMA and setmaxnreg exist only in Hopper's architecture-specific target."""
    return "sm_90a" if capability == 90 else f"sm_{capability}"


@cache
def gpu_with_capability(capability: int) -> Gpu:
    """Each capability has one object, so `is` compares them."""
    if capability < 70:
        raise DeviceError(f"compute capability {capability / 10} is too old: Volta (7.0) or later is needed")
    family = "volta" if capability < 80 else "hopper" if capability == 90 else "ampere"
    shared_bytes = 1024 * SHARED_KIB.get(capability, NEWER_SHARED_KIB)
    return Gpu(GENERATIONS.get(capability, f"sm_{capability}"), family, capability, shared_bytes)


GPUS = VOLTA, TURING, AMPERE, ADA, HOPPER, BLACKWELL = tuple(map(gpu_with_capability, GENERATIONS))


def gpu_named(name: str) -> Gpu:
    """Takes a generation's name, or a capability as people write it: 86, 8.6, sm_86, compute_86 or sm_90a."""
    bare = name.strip().lower()
    for gpu in GPUS:
        if bare == gpu.name:
            return gpu
    found = re.fullmatch(r"(?:compute|sm)?_?([0-9]{1,2})\.?([0-9])[af]?", bare)
    if found and (capability := 10 * int(found[1]) + int(found[2])) in SHARED_KIB:
        return gpu_with_capability(capability)
    capabilities = ", ".join(map(str, sorted(SHARED_KIB)))
    raise DeviceError(f"unknown GPU {name!r}: use {', '.join(GENERATIONS.values())}, or one of {capabilities}")
