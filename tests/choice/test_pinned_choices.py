"""What "auto" runs on an H100. Each choice was raced there, so a change to one needs a new race."""

import pytest
from choice.cards import CUBLAS, H100, first_choice

from subcuber.spec.dtypes import BF16, C64, C128, F16, F32, F64, I32, I64
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem
from subcuber.spec.request import Request

GRAM = {"gram": True}


@pytest.mark.parametrize(
    ("dtype", "size", "options", "expected"),
    [
        (F32, (256, 256, 256), {}, "cublas"),
        (F32, (1024, 1024, 1024), {}, "halves_plain_128x64"),
        (F32, (4096, 4096, 4096), {}, "halves_plain_128x256"),
        (F32, (4096, 768, 768), {}, "halves_plain_128x192"),
        (F32, (512, 4096, 4096), {}, "halves_plain_presplit_a_128x128"),
        (F32, (8192, 8192, 60), {}, "cublas"),
        (F32, (8, 8192, 8192), {}, "cublas"),
        (F32, (12288, 12288, 12288), {}, "residue_sw_kernel_presum_128x256"),
        (C64, (4096, 4096, 256), {}, "halves_plain_128x128"),
        (C64, (4096, 4096, 4096), {}, "residue_plain_128x256"),
        (F32, (16384, 16384, 16384), {}, "residue_sw_kernel_presum_level_2_128x256"),
        (F64, (2048, 2048, 2048), {}, "cublas"),
        (F64, (4096, 4096, 4096), {}, "residue_plain_128x256"),
        (F64, (16384, 16384, 16384), {}, "residue_sw_kernel_presum_level_2_128x256"),
        (F64, (16384, 16384, 256), {}, "cublas"),
        (C128, (8192, 8192, 8192), {}, "residue_sw_kernel_presum_128x256"),
        (F16, (32768, 32768, 32768), {}, "cublas"),
        (BF16, (12288, 12288, 12288), {}, "cublas"),
        (BF16, (2427, 4108, 3756), {}, "plain_cooperative_128x256"),
        (F16, (16384,) * 3, {"accuracy": Accuracy.ROW}, "sw_interleaved_presum_cooperative_max_fusion_128x256"),
        (F32, (16384, 16384, 16384), {"tf32": True}, "tf32_plain_cooperative_128x256"),
        (BF16, (8192, 8192, 16384), GRAM, "plain_cooperative_128x256"),
        (BF16, (8192, 8192, 64), GRAM, "plain_cooperative_128x256"),
        (BF16, (512, 512, 65536), GRAM, "cublas"),
        (F32, (8192, 8192, 8), GRAM, "plain_64x64"),
        (I32, (3, 3, 3, 100_000), {}, "plain_64x64"),
        (I32, (1, 1, 2 * 10**7), {}, "plain_4x4"),
        (I64, (4096, 4096, 4096), {}, "residue_plain_128x256"),
    ],
    ids=lambda each: str(each).replace(" ", ""),
)
def test_the_choice(dtype, size, options, expected):
    chosen = first_choice(Problem.row_major(dtype, *size), H100, Request(**options))
    assert ("cublas" if chosen is CUBLAS else chosen.name.removeprefix(f"hopper_{dtype}_")) == expected
