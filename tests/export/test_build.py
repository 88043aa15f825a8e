import shutil
from pathlib import Path

import pytest
from export.interface import BAD_ARGUMENT, BAD_LAYOUT, OK

from subcuber.export import export_standalone, standalone
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan


@pytest.mark.slow
def test_a_c_project_links_two_exports(tmp_path, tool, cmake_build):
    project = shutil.copytree(Path(__file__).parent / "consumer", tmp_path / "my project")
    export_standalone(derive_plan(find_kernel("hopper_f16_plain_cooperative_128x256")), "sm_90a", project / "hopper")
    residues = derive_plan(find_kernel("ampere_f32_residue_sw_stream_128x128"))
    export_standalone(residues, "sm_80", project / "ampere", max_workspace=100_000_000)
    log = cmake_build(project, tmp_path / "build")
    assert "warning" not in log
    statuses = tool(tmp_path / "build" / "consumer").split()
    assert list(map(int, statuses)) == [BAD_LAYOUT, BAD_ARGUMENT, BAD_ARGUMENT, OK, 0]


def test_cutlasss_folder_stays_text_in_cmake(tmp_path, tool, monkeypatch):
    odd = tmp_path / 'a "b" ${c} ]] ]=] #d'
    monkeypatch.setattr(standalone, "cutlass_headers", lambda: odd)
    export_standalone(derive_plan(find_kernel("hopper_f64_plain_128x128")), "sm_90a", tmp_path / "out")
    text = (tmp_path / "out" / "CMakeLists.txt").read_text()
    setting = text[text.index("set(SUBCUBER") : text.index("if(NOT EXISTS")]
    (script := tmp_path / "show.cmake").write_text(f'{setting}message("${{SUBCUBER_CUTLASS_INCLUDE_DIR}}")')
    assert tool("cmake", "-P", script).strip() == str(odd)
