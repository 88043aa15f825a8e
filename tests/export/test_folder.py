import errno
import re

import pytest
from kernels.cases import changed

from subcuber.errors import ExportError
from subcuber.export import export_name, export_standalone, folder
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan
from subcuber.scheme import Scheme, load_scheme
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Layout, Layouts
from subcuber.spec.schedule import Kernel

STREAM = "hopper_f32_sw_stream_128x256"
RESIDUES = "hopper_f32_residue_sw_stream_128x256"
WHOLE = "hopper_i32_residue_plain_128x256"


def plan_of(name=STREAM, layouts=(), **options):
    return derive_plan(changed(find_kernel(name), **options), Layouts(*map(Layout, layouts)))


def contents(root):
    return {str(path.relative_to(root)): path.is_file() and path.read_bytes() for path in root.rglob("*")}


def test_it_has_the_headers_that_it_needs_and_no_others(tmp_path):
    export_standalone(plan_of(), "sm_90a", tmp_path)
    files = {name: text for name, text in contents(tmp_path).items() if text}
    included = {name.decode() for text in files.values() for name in re.findall(rb"#include <(subcuber/.*)>", text)}
    own = {"CMakeLists.txt", "kernel.cu", "description.hpp", "include/subcuber.h", f"include/{STREAM}.h"}
    assert files.keys() == own | {f"internal/{name}" for name in included}
    assert "subcuber/hopper/ffma.cuh" in included and "subcuber/hopper/wgmma.cuh" not in included


@pytest.mark.parametrize(("target", "early_parts"), [("sm_80", 0), ("sm_90a", 2), ("sm_120", 2)])
def test_a_guard_launches_early_only_if_it_was_compiled_to_wait(tmp_path, target, early_parts):
    export_standalone(plan_of("ampere_f32_residue_plain_128x128"), target, tmp_path)
    assert (tmp_path / "description.hpp").read_text().count("true}") == early_parts


def test_different_plans_get_different_names():
    laderman = load_scheme("laderman")
    reversed_products = Scheme(laderman.u[::-1], laderman.v[::-1], laderman.w[::-1])
    plans = [
        plan_of(),
        plan_of(layouts=("col", "row", "any")),
        plan_of(streams=7),
        plan_of(split_k=2),
        plan_of(accuracy=Accuracy.ROW),
        plan_of(stages=3),
        *(plan_of(RESIDUES, **options) for options in ({}, {"plane_groups": 2}, {"accuracy": Accuracy.ROW})),
        *(plan_of(layouts=("col", "row", "row"), gram=gram) for gram in (False, True)),
        *(plan_of(WHOLE, **options) for options in ({}, {"modulus": 2}, {"modulus": 3}, {"longest_k": 2**31})),
        *(derive_plan(Kernel(plan_of().kernel.schedule, (each,))) for each in (laderman, reversed_products)),
    ]
    names = [*map(export_name, plans), *(export_name(plans[0], cap) for cap in (0, 2**30))]
    assert names[:3] == [STREAM, f"{STREAM}_col_row_any", f"{STREAM}_streams_7"]
    assert len(set(names)) == len(names) and all(name.isidentifier() for name in names)


@pytest.mark.parametrize(
    ("name", "schemes", "options", "ending"),
    [
        ("hopper_f32_3x3x3r23_stream_128x256", ["laderman"], {}, "f5de9932_row_col_row"),
        (
            "ampere_f16_2x2x3r11_kernel_presum_max_fusion_128x128",
            ["2x2x3"],
            {"split_k": 2},
            "636e46b3_row_col_row_split_k_2",
        ),
        ("hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256", [], {"stages": 3}, "bf6f9f4e_row_col_row"),
    ],
)
def test_a_custom_scheme_or_schedule_keeps_the_name_that_0_1_0_gave_it(name, schemes, options, ending):
    kernel = changed(find_kernel(name, list(map(load_scheme, schemes))), **options)
    assert export_name(derive_plan(kernel, Layouts.transposing("nt"))) == f"{name}_{ending}"


@pytest.mark.parametrize(
    ("options", "target", "reason"),
    [
        ({"name": "hopper_f32_sw_cublas_leaf"}, "sm_90a", "products are cuBLAS's"),
        ({"packed_b": True}, "sm_90a", "packed B"),
        ({"layouts": ("row", "row", "col")}, "sm_90a", "row or any"),
        ({"gram": True}, "sm_90a", "cannot both be row"),
        ({"suffix": "x);"}, "sm_90a", "name of a C function"),
        ({}, "sm_90a)\nmessage(", "not a target"),
        ({}, "sm_90", "does not run on sm_90"),
        ({"name": "ampere_f32_plain_128x128"}, "sm_75", "does not run on sm_75"),
        ({"name": "ampere_f16_plain_128x256"}, "sm_89", "shared memory"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, options, target, reason):
    with pytest.raises(ExportError, match=reason):
        export_standalone(plan_of(**options), target, tmp_path / "out")
    assert not contents(tmp_path)


def test_new_headers_can_follow_an_older_exports(tmp_path, tool):
    """The older subcuber.h is this one up to its first guard's end."""
    names = (STREAM, "hopper_c64_plain_32x128", WHOLE)
    for name in names:
        export_standalone(plan_of(name), "sm_90a", tmp_path / name)
    older = tmp_path / STREAM / "include" / "subcuber.h"
    older.write_text(older.read_text().partition("#endif")[0] + "#endif\n")
    operands, rest = "const void*, const void*", "void*, void*, size_t, struct CUstream_st*"
    lines = [f'#include "{name}/include/{name}.h"' for name in names] + [
        f"int (*of_{name})(const subcuber_problem*, {scalar}, {operands}, {scalar}, {rest}) = {name}_launch;"
        for name, scalar in zip(names, ("double", "subcuber_complex64", "int32_t"), strict=True)
    ]
    (tmp_path / "main.c").write_text("\n".join(lines) + "\n")
    tool("gcc", "-std=c99", "-Wall", "-Werror", "-pedantic", "-fsyntax-only", tmp_path / "main.c")
    assert "A k above 65536 gives" in (tmp_path / WHOLE / "include" / f"{WHOLE}.h").read_text()


def test_other_files_stay_and_the_same_export_can_be_repeated(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    export_standalone(plan_of(), "sm_90a", tmp_path)
    first = contents(tmp_path)
    export_standalone(plan_of(), "sm_90a", tmp_path)
    assert contents(tmp_path) == first and first["notes.txt"] == b"mine"


@pytest.mark.parametrize(("name", "reason"), [("CMakeLists.txt", "would be overwritten"), ("internal", "File exists")])
def test_a_file_in_the_way_is_kept(tmp_path, name, reason):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ExportError, match=reason):
        export_standalone(plan_of(), "sm_90a", tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_a_full_disk_leaves_nothing(tmp_path, monkeypatch):
    def write_until_full(path, text):
        if path.name == "CMakeLists.txt":
            raise OSError(errno.ENOSPC, "No space left on device")
        path.write_bytes(text)

    monkeypatch.setattr(folder, "write_atomically", write_until_full)
    with pytest.raises(ExportError, match="No space left"):
        export_standalone(plan_of(), "sm_90a", tmp_path / "new" / "out")
    assert not contents(tmp_path)
