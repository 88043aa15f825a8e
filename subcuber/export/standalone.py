"""The files of an export."""

import hashlib
import os
import re
import string
from pathlib import Path

from subcuber.codegen.functions import functions_of
from subcuber.codegen.source import compiler_options, generate_source
from subcuber.errors import DeviceError, ExportError, ScheduleError
from subcuber.export.description import description_values
from subcuber.export.folder import add_files
from subcuber.kernels.catalog import list_kernels
from subcuber.plan.ir import Plan
from subcuber.runtime.compiling.toolchain import OWN_HEADERS, cutlass_headers
from subcuber.spec import C64, C128, I32, I64, Family, Gpu, Kernel, Layout, Layouts
from subcuber.spec.gpus import HOPPER, gpu_named, gpu_with_capability
from subcuber.spec.rules import check_runs_on
from subcuber.spec.schedule import LONG_K, USUAL_K

TEMPLATES, HOST_HEADERS = Path(__file__).parent / "templates", Path(__file__).parent / "host"
SOURCES = ("kernel.cu", "standby.cu")  # for each part of a Plan
# C functions are named after these fields of a schedule, so a field that is added later must not be among them.
NAMING_FIELDS = "gpu dtype family tile stages cluster form fusion slots chain span suffix"
CAP_NOTE = """ It is at most {}:
 * C is computed in panels where it must be. If no panel is small enough, both functions give SUBCUBER_BAD_WORKSPACE."""
# Of alpha and beta. A floating-point export takes doubles.
SCALAR_TYPES = {C64: "subcuber_complex64", C128: "subcuber_complex128", I32: "int32_t", I64: "int64_t"}
OWN_INCLUDE = re.compile(r"^#include <(subcuber/.+)>", re.MULTILINE)
OPTIONS = (
    "-DNDEBUG",
    "--expt-relaxed-constexpr",
    "--diag-suppress=177",  # no skeleton uses every member of a Plan
    "--diag-suppress=128",  # some instances of a template never reach one of its loops
    "-Xcompiler=-Wno-psabi",  # GCC would remark that it once passed 64-byte aligned arguments in another way
)


class Template(string.Template):
    delimiter = "%"  # CMake has the dollar sign


def export_standalone(
    plan: Plan, target: str, directory: str | os.PathLike[str], max_workspace: int | None = None
) -> None:
    """`target` is a name such as sm_90a. After an ExportError, the folder is as it was."""
    gpu = _checked_target(plan, target)
    name, virtual = export_name(plan, max_workspace), target.replace("sm", "compute")
    fallback_functions = f"{name}_fallback_functions()"
    parts = dict(zip(SOURCES, plan.parts, strict=False))
    values = description_values(plan, gpu, max_workspace) | {
        "name": name,
        "kernel": plan.kernel.name,
        "target": target,
        "dtype": plan.kernel.dtype.name,
        "scalar": SCALAR_TYPES.get(plan.kernel.dtype, "double"),
        "product": _product_notes(plan.kernel),
        "accuracy": plan.kernel.accuracy,
        "layouts": "{}, {} and {}".format(*plan.layouts),
        "cap": "" if max_workspace is None else CAP_NOTE.format(max_workspace),
        "fallback_declaration": f"const void* const* {fallback_functions};  // in standby.cu\n\n"
        if plan.fallback
        else "",
        "fallback_functions": f", {fallback_functions}" if plan.fallback else "",
        "sources": " ".join(parts),
        "options": "\n  ".join([*(f"-gencode=arch={virtual},code={code}" for code in (target, virtual)), *OPTIONS]),
        "source_options": "".join(
            f'set_source_files_properties({source} PROPERTIES COMPILE_OPTIONS "{";".join(options)}")\n'
            for source, part in parts.items()
            if (options := compiler_options(part))
        ),
        "cutlass": _cmake_text(str(cutlass_headers().resolve())),
    }

    def filled(template: str, **more: str) -> str:
        return Template((TEMPLATES / template).read_text()).substitute(values, **more)

    def source_of(template: str, part: Plan) -> str:
        functions = ", ".join(f"reinterpret_cast<const void*>({function.name})" for function in functions_of(part))
        return filled(template, source=generate_source(part, exported=True), functions=functions)

    sources = {source: source_of(f"{source}.in", part) for source, part in parts.items()}
    files = {
        "include/subcuber.h": (TEMPLATES / "subcuber.h").read_text(),
        f"include/{name}.h": filled("kernel.h.in"),
        **sources,
        "description.hpp": filled("description.hpp.in"),
        **{f"internal/{header}": text for header, text in _headers_of("".join(sources.values())).items()},
        "CMakeLists.txt": filled("CMakeLists.txt.in"),  # last, so that a folder that has it is whole
    }
    add_files(Path(directory), {path: os.fsencode(text) for path, text in files.items()})


def export_name(plan: Plan, max_workspace: int | None = None) -> str:
    """It names the CMake target and the header, and starts each C function's name. No two Plans share one."""
    kernel, schedule, variant = plan.kernel, plan.kernel.schedule, plan.kernel.variant
    is_built_in = Kernel(schedule, kernel.schemes) in list_kernels(
        gpu_named(schedule.gpu), schedule.dtype, [kernel.level]
    )
    fields = ", ".join(f"{field}={getattr(schedule, field)!r}" for field in NAMING_FIELDS.split())
    tables = [(scheme.dims, scheme.u, scheme.v, scheme.w) for scheme in kernel.schemes]
    identity = f"(Schedule({fields}, split_k=1, streams=1, packed_b=False, scaling=False), {tables!r})"
    parts = {
        kernel.name: True,
        hashlib.sha256(identity.encode()).hexdigest()[:8]: not is_built_in,
        "gram": variant.gram,
        f"modulus_{variant.modulus}": variant.modulus is not None,
        f"longest_k_{variant.longest_k}": variant.longest_k != USUAL_K,
        "_".join(plan.layouts): plan.layouts != Layouts(),
        f"split_k_{variant.split_k}": variant.split_k > 1,
        f"streams_{variant.streams}": variant.streams > 1,
        f"groups_{variant.plane_groups}": variant.plane_groups > 1,
        f"accuracy_{variant.accuracy}": variant.accuracy is not None,
        f"max_workspace_{max_workspace}": max_workspace is not None,
    }
    return "_".join(part for part, applies in parts.items() if applies)


def _product_notes(kernel: Kernel) -> str:
    """Lines for the header's first comment."""
    schedule, variant = kernel.schedule, kernel.variant
    notes = {
        "It makes Gram matrices: m must be n, b must be a, and B's strides must be A's, transposed.": variant.gram,
        "A is conjugated, so that A B is Hermitian.": variant.gram and schedule.dtype.is_complex,
        "Results wrap around.": schedule.dtype.is_integer and not variant.modulus,
        f"Results are taken modulo {variant.modulus}, and are not negative.": variant.modulus is not None,
        f"A k above {kernel.planes.longest_k} gives SUBCUBER_BAD_ARGUMENT.": kernel.planes.longest_k < LONG_K,
    }
    return "".join(f"\n * {note}" for note, applies in notes.items() if applies)


def _checked_target(plan: Plan, target: str) -> Gpu:
    """Raises ExportError unless the Plan can be exported for it."""
    name, schedule, variant = plan.kernel.name, plan.kernel.schedule, plan.kernel.variant
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise ExportError(f"{name!r} cannot be the name of a C function")
    if schedule.family is Family.CUBLAS_LEAF:
        raise ExportError(f"{name} cannot be exported, since its products are cuBLAS's: take a stream kernel")
    if variant.packed_b:
        raise ExportError(f"{name} cannot be exported with packed B: the C interface takes B as it is")
    if variant.gram and plan.layouts.a is plan.layouts.b is not Layout.ANY:
        raise ExportError(f"a Gram matrix's B is A's transpose, so their layouts cannot both be {plan.layouts.a}")
    if plan.layouts.c is Layout.COL:
        raise ExportError("C's layout must be row or any; any also takes a column-major C")
    if not (found := re.fullmatch(r"sm_([0-9]{2,3})a?", target)):
        raise ExportError(f"{target!r} is not a target such as sm_80 or sm_90a")
    try:
        check_runs_on(plan.kernel, gpu := gpu_with_capability(int(found[1])))
    except (ScheduleError, DeviceError) as error:
        raise ExportError(str(error)) from None
    if plan.kernel.engine.uses_tma and target != HOPPER.target:
        raise ExportError(f"{name} does not run on {target}: its instructions exist only in {HOPPER.target}")
    return gpu


def _headers_of(source: str) -> dict[str, str]:
    """The project's headers that it includes, at any depth."""
    headers: dict[str, str] = {}
    wanted = OWN_INCLUDE.findall(source)
    while wanted:
        if (name := wanted.pop()) not in headers:
            path = HOST_HEADERS / Path(name).name if name.startswith("subcuber/host/") else OWN_HEADERS / name
            headers[name] = path.read_text()
            wanted += OWN_INCLUDE.findall(headers[name])
    return headers


def _cmake_text(text: str) -> str:
    """A bracket argument, in which CMake expands nothing."""
    fence = "=" * (1 + text.count("="))
    return f"[{fence}[{text}]{fence}]"
