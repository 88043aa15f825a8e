"""`subcuber doctor`."""

import os
from collections.abc import Callable

import click

from subcuber.errors import SubcuberError, ToolchainError, TuningError
from subcuber.version import VERSION


@click.command()
def doctor() -> int:
    """Report the GPU, its profile, the driver, compiler and cache, and what to install. Fails if nothing compiles."""
    checks: dict[str, Callable[[], str]] = {
        "subcuber": lambda: VERSION,
        "GPU": _gpu,
        "profile": _profile,
        "driver": _driver,
        "compiler": _compiler,
        "headers": _headers,
        "cuBLAS": _cublas,
        "cache": _cache,
        "run": _run,
    }
    failed = set()
    for name, check in checks.items():
        try:
            finding = check()
        except SubcuberError as error:
            finding = f"missing: {error}"
            failed.add(name)
        click.echo(f"{name:<10}" + finding.replace("\n", "\n" + " " * 10))
    return int(bool(failed & {"compiler", "headers"}))


def _gpu() -> str:
    from subcuber.runtime.driver.device import get_device

    device = get_device()
    return f"{device.name}: {device.target}, {device.multiprocessors} SMs; it runs the {device.gpu.family} kernels"


def _profile() -> str:
    from subcuber.choice.calibrations import read_calibration
    from subcuber.cli.gains import gains_text
    from subcuber.runtime.driver.device import get_device

    profile = get_device().profile
    lines = [profile.source or "none, so only clear wins are taken: `subcuber calibrate` may find more"]
    try:
        read_calibration(profile)
    except TuningError as error:
        lines.append(f"passed over: {error}")
    return "\n".join([*lines, gains_text(profile)])


def _driver() -> str:
    from cuda.bindings import driver

    from subcuber.runtime.driver.device import checked, get_device

    get_device()
    major, minor = divmod(checked(driver.cuDriverGetVersion()) // 10, 100)
    return f"supports CUDA {major}.{minor}" + (", so the cu13 extra is too new for it" if major < 13 else "")


def _compiler() -> str:
    from subcuber.runtime.compiling.toolchain import find_toolchain
    from subcuber.spec.gpus import GPUS

    toolchain = find_toolchain()
    lines = ["NVRTC {}.{}, {}".format(*toolchain.version, toolchain.library)]
    for gpu in GPUS:
        try:
            toolchain.check_target(gpu.target)
        except ToolchainError as error:
            lines.append(f"not for {gpu.name}: {error}")
    return "\n".join(lines)


def _headers() -> str:
    from subcuber.runtime.compiling.toolchain import find_toolchain

    return "\n".join(f"{name}: {folder}" for name, folder in find_toolchain().headers.items())


def _cublas() -> str:
    from cuda import pathfinder

    from subcuber.runtime.compiling.toolchain import INSTALL_HINT

    try:
        return str(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
    except RuntimeError:
        raise ToolchainError(f"cuBLAS was not found: {INSTALL_HINT}") from None


def _cache() -> str:
    from subcuber.runtime.compiling.cache import cache_directory

    try:
        folder = cache_directory()
    except RuntimeError:
        return "this user has no home: set SUBCUBER_CACHE_DIR to a folder"
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return f"{folder} cannot be written: set SUBCUBER_CACHE_DIR to a folder"
    sizes = [path.stat().st_size for path in folder.glob("*") if path.is_file()]
    return f"{folder}: {len(sizes)} entries, {sum(sizes) / 2**20:.1f} MiB"


def _run() -> str:
    from subcuber.blas.building import header_flags, host_compiler, library_path

    if os.path.isfile(path := library_path()):
        return f"its library is built: {path}"
    header_flags()
    return f"will build its library once, into the cache, with {host_compiler()[0]}"
