"""Finds NVRTC and the headers that kernels compile against: those of CUDA 12.8 or later, often PyTorch's."""

import hashlib
import importlib.util
import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from cuda import bindings, pathfinder
from cuda.bindings import nvrtc

from subcuber.errors import ToolchainError

OWN_HEADERS = Path(__file__).parents[2] / "include"
NEWER_CCCL_HEADER = Path(__file__).with_name("newer_cccl.cuh")
OLDEST_CUDA = (12, 8)


def install_hint(cuda_major: int | str) -> str:
    """SubCuber is installed from its folder: PyPI does not have it."""
    return f'in SubCuber\'s folder, pip install ".[cu{cuda_major}]"'


INSTALL_HINT = install_hint(bindings.__version__.partition(".")[0])


@dataclass(frozen=True)
class Toolchain:
    version: tuple[int, int]
    cccl_version: tuple[int, int]  # of CUDA's C++ standard library, which is numbered apart from CUDA
    library: Path
    headers: dict[str, Path]

    @property
    def flags(self) -> list[str]:
        """What this installation needs on every compile. A cache key has `digest` in their place, and so no folder."""
        # From CUDA 13 on, CUTLASS includes <cccl/...>, and CCCL need not lie beside the runtime's headers.
        cccl = self.headers["cccl"]
        folders = [*self.headers.values(), *([cccl.parent] if cccl.name == "cccl" else [])]
        flags = [f"-I{folder}" for folder in dict.fromkeys(folders)]
        if self.version >= (12, 9):
            flags.append("--no-cache")  # a hit in NVRTC's own cache has no log, and the log has the register counts
        if self.cccl_version >= (3, 2):
            flags.append(f"--pre-include={NEWER_CCCL_HEADER}")
        return flags

    @cached_property
    def digest(self) -> str:
        """Changes whenever the compiler or any header might give other code."""
        digest = hashlib.sha256(f"{self.version} {self.library.stat().st_size}".encode())
        headers = self.headers
        # Of the runtime's headers, device code reads cuda_fp*, cuda_bf16 and cuda_runtime*.
        files = [NEWER_CCCL_HEADER, *sorted(headers["cudart"].glob("cuda_[fbr]*"))]
        for tree in (headers["subcuber"], headers["cutlass"], headers["cccl"] / "cuda" / "std", headers["crt"] / "crt"):
            files += sorted(tree.rglob("*"))
        for path in filter(Path.is_file, files):
            digest.update(path.name.encode() + path.read_bytes())
        return digest.hexdigest()

    def check_target(self, target: str) -> None:
        capability = int(target.removeprefix("sm_").rstrip("a"))
        if capability not in nvrtc.nvrtcGetSupportedArchs()[1]:
            # CUDA 13 dropped the cards before Turing. Any other unknown card needs the newest CUDA.
            hint = f"{install_hint(12 if capability < 75 else 13)} into a new environment"
            raise ToolchainError(f"CUDA {self.version[0]}.{self.version[1]} cannot compile for {target}: {hint}")


@cache
def find_toolchain() -> Toolchain:
    """An NVRTC that the process has already loaded comes first, then NVIDIA's wheels, then a system toolkit."""
    try:
        library = Path(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError:
        raise ToolchainError(f"the NVRTC compiler was not found: {INSTALL_HINT}") from None
    if (major, minor) < OLDEST_CUDA:
        needed = "CUDA {}.{} or later".format(*OLDEST_CUDA)
        raise ToolchainError(f"{library} is NVRTC {major}.{minor}, and SubCuber needs {needed}: {install_hint(12)}")
    hint = install_hint(major)
    headers = {
        "subcuber": OWN_HEADERS,
        "cutlass": cutlass_headers(),
        "cudart": _folder_with("cuda_runtime_api.h", ["cudart"], hint),
        "cccl": _folder_with("cuda/std/__cccl/version.h", ["cccl"], hint),
    }
    cuda = _macro(headers["cudart"] / "cuda_runtime_api.h", "CUDART_VERSION", hint) // 1000
    if cuda != major:
        raise ToolchainError(
            f"NVRTC is from CUDA {major}, but the headers in {headers['cudart']} are from CUDA {cuda}: "
            f"{hint} into an environment without CUDA {cuda}'s wheels"
        )
    number = _macro(headers["cccl"] / "cuda/std/__cccl/version.h", "CCCL_VERSION", hint)
    cccl = (number // 1000000, number // 1000 % 1000)
    if major >= 13 and cccl < (3, 0):
        raise ToolchainError(f"NVRTC is from CUDA {major}, but the CCCL in {headers['cccl']} is older: {hint}")
    # <mma.h> includes this. CUDA 12's wheels keep it with nvcc's headers.
    headers["crt"] = _folder_with("crt/mma.h", ["cudart", "nvcc"], hint)
    return Toolchain((major, minor), cccl, library, headers)


def cutlass_headers() -> Path:
    package = importlib.util.find_spec("cutlass_library")
    if package is None or package.origin is None:
        raise ToolchainError('CUTLASS\'s headers were not found: pip install "nvidia-cutlass==4.2.*"')
    return Path(package.origin).parent / "source" / "include"


def _folder_with(header: str, components: list[str], hint: str) -> Path:
    """The include folder of the first of these parts of CUDA that has `header`."""
    for folder in map(pathfinder.find_nvidia_header_directory, components):
        if folder is not None and Path(folder, header).is_file():
            return Path(folder)
    raise ToolchainError(f"CUDA's header {header} was not found: {hint}")


def _macro(header: Path, name: str, hint: str) -> int:
    found = re.search(rf"#\s*define\s+{name}\s+(\d+)", header.read_text(errors="replace"))
    if found is None:
        raise ToolchainError(f"{header} does not define {name}: {hint}")
    return int(found[1])


def can_target(target: str) -> bool:
    """Returns False for a GPU that is newer than the compiler. A compiler that is missing raises."""
    toolchain = find_toolchain()
    try:
        toolchain.check_target(target)
    except ToolchainError:
        return False
    return True
