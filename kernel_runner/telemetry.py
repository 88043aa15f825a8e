"""The GPU's clock and power during a race, and the facts of this machine that a report records."""

import statistics
import threading
import uuid
from contextlib import suppress
from importlib import metadata
from typing import Any, Self

import pynvml
from cuda.bindings import driver

from subcuber.runtime.compiling.toolchain import find_toolchain
from subcuber.runtime.driver.device import Device, checked
from subcuber.version import VERSION

SAMPLE_SECONDS = 0.1
PACKAGES = {"cutlass": "nvidia-cutlass", "nvmath": "nvmath-python"}


class Telemetry:
    """Samples on a thread, for the length of a `with`. Containers and virtual GPUs may withhold the readings."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._clocks_mhz: list[float] = []
        self._watts: list[float] = []
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def medians(self) -> tuple[float | None, float | None]:
        """The medians of the SM clock in MHz, and of the power in watts."""
        clock, power = (statistics.median(values) if values else None for values in (self._clocks_mhz, self._watts))
        return clock, power

    def _sample(self) -> None:
        with suppress(pynvml.NVMLError):
            handle = _nvml_handle(self._device)
            while not self._done.wait(SAMPLE_SECONDS):
                self._clocks_mhz.append(pynvml.nvmlDeviceGetClockInfo(handle, pynvml.NVML_CLOCK_SM))
                self._watts.append(pynvml.nvmlDeviceGetPowerUsage(handle) / 1000)


def describe_machine(device: Device | None) -> dict[str, Any]:
    """Every key is always there, so that CSV files have the same columns. What is unknown is None."""
    facts: dict[str, Any] = {"device": device.name if device else "cpu"}
    facts |= dict.fromkeys(("driver", "power_limit_w", "max_sm_clock_mhz", "cublas"))
    facts["nvrtc"] = "{}.{}".format(*find_toolchain().version)
    facts["subcuber"] = VERSION
    facts |= {key: _installed_version(package) for key, package in PACKAGES.items()}
    if device:
        from nvmath.bindings import cublas  # slow to import

        facts["cublas"] = ".".join(str(cublas.get_property(part)) for part in range(3))  # major, minor, patch
        with suppress(pynvml.NVMLError):
            handle = _nvml_handle(device)
            facts["driver"] = pynvml.nvmlSystemGetDriverVersion()
            facts["max_sm_clock_mhz"] = pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_SM)
            facts["power_limit_w"] = pynvml.nvmlDeviceGetEnforcedPowerLimit(handle) / 1000
    return facts


def _installed_version(package: str) -> str | None:
    """Returns None for a package that is on the path with no metadata."""
    return next((found.version for found in metadata.distributions(name=package)), None)


def _nvml_handle(device: Device) -> Any:
    """Finds the GPU by UUID, since NVML's numbering ignores CUDA_VISIBLE_DEVICES."""
    pynvml.nvmlInit()
    identity = checked(driver.cuDeviceGetUuid(checked(driver.cuDeviceGet(device.ordinal))))
    return pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid.UUID(bytes=bytes(identity.bytes))}")
