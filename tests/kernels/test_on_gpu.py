"""The kernels of each tier, and every option of a call, against both oracles."""

import pytest
from choice.cards import capped_launcher
from kernels.cases import named_case
from kernels.oracles import check_on_gpu

from subcuber.runtime.launcher import Launcher
from subcuber.spec.precision import Accuracy

pytestmark = pytest.mark.gpu

CHAINED = "hopper_f32_sw_interleaved_presum_128x256"
COOPERATIVE = "hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256"
PINGPONG = "hopper_f16_sw_interleaved_presum_pingpong_max_fusion_128x128"
RESIDUES = "hopper_f32_residue_sw_kernel_presum_128x256"
HALVES = "hopper_f32_halves_plain_128x128"
STORING_16_BITS = (COOPERATIVE, PINGPONG, "ampere_f16_sw_interleaved_presum_low_fusion_128x256")
SIZE = (776, 1032, 2056)
OPTIONS = [
    ("hopper_f32_sw_stream_128x256", {"streams": 7}),
    ("hopper_f64_strassen_stream_level_2_128x128", {"streams": 49}),
    ("hopper_f32_sw_cublas_leaf_level_2", {"streams": 5}),
    ("hopper_f32_plain_128x256", {"split_k": 4}),
    ("hopper_f32_sw_stream_128x256", {"split_k": 2, "streams": 3}),
    (COOPERATIVE, {"split_k": 3}),
    (PINGPONG, {}),
    (CHAINED, {"packed_b": True}),
    (CHAINED, {"accuracy": Accuracy.ROW}),
    ("ampere_f32_sw_interleaved_presum_128x128", {"split_k": 2, "packed_b": True}),
    ("volta_f32_sw_stream_128x128", {"streams": 7, "accuracy": Accuracy.ROW}),
    (COOPERATIVE, {"accuracy": Accuracy.ROW, "packed_b": True}),
    (PINGPONG, {"accuracy": Accuracy.ROW}),
    ("hopper_f32_sw_cublas_leaf_level_2", {"streams": 5, "accuracy": Accuracy.ROW}),
    (RESIDUES, {"plane_groups": 3}),
    (RESIDUES, {"accuracy": Accuracy.ROW, "split_k": 2}),
    (RESIDUES, {"packed_b": True, "plane_groups": 2}),
    ("hopper_f32_halves_plain_128x192", {"split_k": 3}),
    ("hopper_f32_halves_plain_presplit_a_64x128", {"split_k": 2}),
    ("hopper_f32_halves_sw_stream_128x256", {"packed_b": True}),
    ("ampere_f32_halves_strassen_stream_level_2_128x128", {}),
    ("ampere_f32_residue_sw_cublas_leaf", {"plane_groups": 3}),
]


def test_both_oracles(case, device):
    check_on_gpu(case.kernel, case.problem, device)


@pytest.mark.parametrize("batched", [named_case(name, SIZE, batch=3, **options) for name, options in OPTIONS])
def test_call_options_on_a_batch(batched, device):
    check_on_gpu(batched.kernel, batched.problem, device)


@pytest.mark.parametrize(
    "batched",
    [
        named_case("hopper_c128_residue_plain_128x256", (264, 136, 200), "nt", 2),
        named_case("hopper_i64_residue_sw_kernel_presum_128x256", (261, 131, 203), "tn", 2),
        named_case("hopper_i32_residue_plain_128x256", (264, 136, 200), "nn", 2, modulus=251),
        named_case("hopper_c64_residue_plain_128x256", (392, 392, 200), "tn", 2, gram=True),
        named_case("hopper_bf16_plain_cooperative_128x256", (392, 392, 200), "tn", 2, gram=True),
        named_case(CHAINED, (392, 392, 200), "tn", 2, gram=True),
    ],
)
def test_other_products_on_a_batch(batched, device):
    check_on_gpu(batched.kernel, batched.problem, device)


SKIPPING = [
    (COOPERATIVE, {"accuracy": Accuracy.ROW}),
    (PINGPONG, {}),
    (CHAINED, {}),
    ("hopper_bf16_sw_interleaved_presum_level_2_cooperative_max_fusion_128x256", {}),
    ("hopper_f64_strassen_stream_level_2_128x128", {}),
    ("hopper_f32_tf32_sw_kernel_presum_cooperative_128x256", {}),
]


@pytest.mark.parametrize("padded", [named_case(name, (3080, 4104, 520), batch=2, **each) for name, each in SKIPPING])
def test_tiles_that_skip_products(padded, device):
    check_on_gpu(padded.kernel, padded.problem, device)


@pytest.mark.parametrize("odd", [named_case(name, (1025, 2051, 515), batch=2) for name in STORING_16_BITS])
def test_a_16_bit_result_whose_rows_are_not_aligned(odd, device):
    check_on_gpu(odd.kernel, odd.problem, device)


@pytest.mark.parametrize("batched", [named_case(name, SIZE, batch=3) for name in (CHAINED, RESIDUES, HALVES)])
def test_in_panels(batched, device):
    """The cap is under what one entry of the batch needs, with one plane at a time."""
    kernel = batched.kernel.using(plane_groups=batched.kernel.planes.total)
    cap = Launcher(kernel, batched._replace(batch=1).problem, device).workspace_bytes * 2 // 3
    assert capped_launcher(kernel, batched.problem, device, cap).panel.n < batched.problem.n
    check_on_gpu(kernel, batched.problem, device, cap)
