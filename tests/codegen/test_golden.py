"""A few whole sources, so that a change to generated code shows in a diff. `pytest --rewrite-golden` accepts one."""

from pathlib import Path

import pytest

from subcuber.codegen.source import generate_source
from subcuber.kernels.catalog import find_kernel
from subcuber.kernels.planner import derive_plan

GOLDEN = Path(__file__).with_name("golden")
NAMES = (
    "hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256",
    "ampere_f32_sw_tile_128x128",
    "hopper_f32_residue_plain_128x256",
)


@pytest.mark.parametrize("name", NAMES)
def test_the_source_is_as_it_was(name, request):
    source, path = generate_source(derive_plan(find_kernel(name))), GOLDEN / f"{name}.cu"
    if request.config.getoption("rewrite_golden"):
        path.write_text(source)
    assert source == path.read_text()


def test_groups_of_planes_share_one_source():
    kernel = find_kernel("hopper_f32_residue_sw_stream_level_2_128x256")
    assert len({generate_source(derive_plan(kernel.using(plane_groups=groups))) for groups in (1, 2, 7)}) == 1
