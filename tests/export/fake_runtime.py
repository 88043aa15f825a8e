"""Runs an export's own host code on the CPU, over the same stand-in for the driver as the Python launcher."""

import ctypes
from functools import partial
from pathlib import Path

from cuda import pathfinder
from export.interface import c_problem, c_scalar, functions_in
from runtime.fake_driver import Refusal

from subcuber.codegen.functions import functions_of
from subcuber.codegen.source import generate_source
from subcuber.export import export_name, export_standalone

CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_ssize_t), ctypes.c_int)
STUB = "stub"
ELEMENTS = {"c64": "subcuber_complex64", "c128": "subcuber_complex128", "i32": "int", "i64": "long long"}


class _Problem(ctypes.Structure):
    _fields_ = (("numbers", ctypes.c_int64 * 13),)


class _Scalar(ctypes.Structure):
    _fields_ = (("whole", ctypes.c_int64), ("imag", ctypes.c_double))  # a union with an integer is passed as one


SCALE_ARGUMENTS = (_Problem, ctypes.c_void_p, _Scalar)


def build_host_code(exports, folder, tool):
    """One library for all (plan, max_workspace) pairs. A string that names each kernel function takes its place."""
    lines = ["#include <subcuber/host/launch.cuh>", "using namespace subcuber;"]
    paths = []
    for plan, cap in exports:
        own = folder / export_name(plan, cap)
        export_standalone(plan, "sm_90a", own, cap)
        paths += [own / "include", own / "internal"]
        for number, (part, file) in enumerate(zip(plan.parts, ("kernel.cu", "standby.cu"), strict=False)):
            macros = {each.name: f'"{STUB} {number} {each.name}"' for each in functions_of(part)}
            macros["Element"] = macros["Acc"] = ELEMENTS.get(plan.kernel.dtype.name, "float")
            macros["Description"] = f"Description_{own.name}"
            (own / file).write_text((own / file).read_text().removeprefix(generate_source(part, exported=True)))
            lines += (f"#define {name} {value}" for name, value in macros.items())
            lines += (f'#include "{own.name}/{file}"', *(f"#undef {name}" for name in macros))
    (folder / "all.cpp").write_text("\n".join(lines) + "\n")
    paths += [Path(__file__).with_name("fake_cuda"), pathfinder.find_nvidia_header_directory("cudart")]
    flags = (
        "-std=c++17",
        "-shared",
        "-fPIC",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-ftrapv",
        *(f"-I{path}" for path in paths),
    )
    tool("g++", *flags, folder / "all.cpp", "-o", folder / "all.so")
    return folder / "all.so"


class FakeRuntime:
    """The library must be a copy that no other test has loaded, since it keeps its streams and events."""

    def __init__(self, path, driver):
        self._library, self._driver, self._errors = ctypes.CDLL(str(path)), driver, []
        self._plan, self._modules = None, []
        self._callback = CALLBACK(self._dispatch)
        self._library.set_python(self._callback)

    def workspace_size(self, export, problem):
        """The status, and the size."""
        size = ctypes.c_size_t()
        return self._call(export, 0, c_problem(problem), ctypes.byref(size)), size.value

    def launch(self, export, problem, pointers, stream, alpha=1, beta=0, workspace_bytes=2**62):
        a, b, c, workspace = pointers[:4]
        alpha, beta = (c_scalar(problem.dtype, each) for each in (alpha, beta))
        return self._call(export, 1, c_problem(problem), alpha, a, b, beta, c, workspace, workspace_bytes, stream)

    def _call(self, export, which, *arguments):
        if export[0] is not self._plan:
            self._plan, sources = export[0], (generate_source(part).encode() for part in export[0].parts)
            self._modules = list(map(self._driver.cuLibraryLoadData, sources))
        self._driver.context_stack[:] = self._driver.primary[:1]
        status = functions_in(self._library, export_name(*export), export[0].kernel.dtype)[which](*arguments)
        if self._errors:
            raise self._errors.pop()
        return status

    def _dispatch(self, name, arguments, count):
        try:
            getattr(self, name.decode())(*arguments[:count])
        except Refusal as refusal:
            return int(refusal.args[0])
        except Exception as error:  # ctypes would only print it
            self._errors.append(error)
            return 1
        return 0

    def _kernel(self, function):
        """None for the export's own function that scales C."""
        if ctypes.string_at(function, len(STUB)) != STUB.encode():
            return None
        _, part, name = ctypes.string_at(function).split()
        return self._driver.cuLibraryGetKernel(self._modules[int(part)], name)

    def cudaGetDevice(self, result):
        ctypes.c_int.from_address(result).value = 0

    def cudaDeviceGetAttribute(self, result, attribute, ordinal):
        ctypes.c_int.from_address(result).value = self._driver.multiprocessors

    def cudaGetDriverEntryPointByVersion(self, name, result, version, flags):
        address, _ = self._driver.cuGetProcAddress(ctypes.string_at(name), version, flags)
        ctypes.c_void_p.from_address(result).value = address

    def cudaFuncSetAttribute(self, function, attribute, value):
        self._driver.cuKernelSetAttribute(attribute, value, self._kernel(function), 0)

    def cudaOccupancyMaxActiveBlocksPerMultiprocessor(self, result, *launch):
        ctypes.c_int.from_address(result).value = self._driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(*launch)

    def launch_kernel(self, function, ctas, threads, arguments, shared_bytes, stream, uses_pdl):
        if (kernel := self._kernel(function)) is None:
            addresses = (ctypes.c_void_p * 3).from_address(arguments)
            copies = [
                kind.from_buffer_copy(kind.from_address(at))
                for kind, at in zip(SCALE_ARGUMENTS, addresses, strict=True)
            ]
            self._driver.enqueue(
                "scale_c", stream, run=partial(ctypes.CFUNCTYPE(None, *SCALE_ARGUMENTS)(function), *copies)
            )
        else:
            self._driver.cuLaunchKernel(kernel, ctas, 1, 1, threads, 1, 1, shared_bytes, stream, arguments, 0)
        if uses_pdl:
            self._driver.make_early(self._driver.work[-1])

    def cudaStreamCreateWithFlags(self, result, flags):
        ctypes.c_void_p.from_address(result).value = int(self._driver.cuStreamCreate(flags))

    def cudaEventCreateWithFlags(self, result, flags):
        ctypes.c_void_p.from_address(result).value = int(self._driver.cuEventCreate(flags))

    def cudaStreamWaitEvent(self, stream, event, flags):
        self._driver.cuStreamWaitEvent(stream, event, flags)

    def cudaEventRecord(self, event, stream):
        self._driver.cuEventRecord(event, stream)
