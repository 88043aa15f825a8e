"""The cost model counts what it says, and the ranking prunes nothing that could win."""

import math
import random

import pytest

from subcuber.choice.chooser import candidates
from subcuber.choice.cost import kernel_geometry, least_seconds, predict, split_bound
from subcuber.choice.ranking import Ranking, weighed
from subcuber.choice.variants import Variants
from subcuber.kernels.catalog import find_kernel, list_kernels
from subcuber.scheme import load_scheme
from subcuber.spec.dtypes import BF16, C64, F32, F64, FLOATS, I32
from subcuber.spec.gpus import AMPERE, HOPPER
from subcuber.spec.problem import Layouts, Problem
from subcuber.spec.profile import H100, profile_for
from subcuber.spec.request import Request

PLAIN = find_kernel("hopper_f32_plain_128x256")
STREAM = find_kernel("hopper_f32_sw_stream_level_2_128x256")


def cost(kernel, m, n, k, profile=H100):
    return predict(kernel_geometry(kernel, Problem.row_major(F32, m, n, k), profile), profile)


def test_one_tile_past_a_full_wave_costs_a_second_wave():
    full, over = (cost(PLAIN, 128 * tiles, 256, 8192) for tiles in (132, 133))
    assert full.waves == 0 and over.products + over.waves == pytest.approx(2 * full.products, rel=0.01)


def test_padding_within_a_tile_costs_as_much_as_data():
    assert cost(STREAM, 8192, 8968, 8192).products == cost(STREAM, 8192, 9216, 8192).products


def test_faster_memory_shortens_only_the_sums():
    slow, fast = (cost(STREAM, 4096, 4096, 4096, profile_for("H100", HOPPER, 132, rate)) for rate in (2e12, 4e12))
    assert fast == slow._replace(sums=slow.sums / 2)


def test_few_tiles_and_a_long_k_are_split():
    (best,) = candidates(Problem.row_major(F32, 512, 1024, 65536), H100, Request(), [PLAIN])
    assert best.kernel.variant.split_k == 4


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("size", [(100, 100, 100), (3000, 5001, 777), (8192, 8192, 8192)])
def test_the_quick_bound_is_below_every_prediction(dtype, size):
    problem = Problem.row_major(dtype, *size)
    for kernel in list_kernels(HOPPER, dtype, [0, 1, 2], [load_scheme("sw")]):
        assert 0 < least_seconds(kernel, problem, H100) < predict(kernel_geometry(kernel, problem, H100), H100).total


@pytest.mark.parametrize("gpu", [HOPPER, AMPERE], ids=lambda gpu: gpu.name)
@pytest.mark.parametrize("dtype", [BF16, F32, F64, C64, I32], ids=str)
def test_no_split_of_k_is_predicted_under_its_bound(dtype, gpu):
    """Otherwise the choice would depend on the order of the search, and so on earlier calls."""
    rng, kernels = random.Random(0), list_kernels(gpu, dtype, [0, 1], [load_scheme("sw")])
    for kernel in (each for each in kernels * 8 if each.engine.splits):
        profile = profile_for(H100.name, gpu, rng.choice([58, 132]), rng.choice([3e11, 4.8e12]))
        m, n, k = (rng.choice([1, 8]) * round(2 ** rng.uniform(3, 11)) for _ in "mnk")
        kernel = kernel.using(gram=(is_gram := not dtype.is_integer and rng.random() < 0.3))
        problem = Problem.dense(dtype, m, m if is_gram else n, k, transposes="tn" if is_gram else "nt")
        whole = kernel_geometry(kernel, problem, profile)
        least, for_each_part = split_bound(whole, predict(whole, profile), profile)
        split = kernel.using(split_k=(parts := rng.choice(kernel.engine.splits)))
        assert least + parts * for_each_part < predict(kernel_geometry(split, problem, profile), profile).total


@pytest.mark.parametrize("max_workspace", [None, 2**26])
@pytest.mark.parametrize("dtype", FLOATS[::2], ids=str)
def test_the_search_for_the_fastest_prunes_no_kernel_that_would_win(dtype, max_workspace):
    kernels, rng = list_kernels(HOPPER, dtype, [0, 1], [load_scheme("sw")]), random.Random(0)
    ranking, each_alone = (
        Ranking(kernels, dtype, Layouts(), H100),
        [Variants(each, Layouts(), H100) for each in kernels],
    )
    for _ in range(40):
        problem = Problem.row_major(dtype, *(8 * round(2 ** rng.uniform(3, 11)) for _ in "mnk"))
        least = min(weighed(variants.best(problem, max_workspace), problem) for variants in each_alone)
        assert weighed(ranking.fastest(problem, max_workspace, math.inf, math.inf), problem) == least, problem


def test_of_two_kernels_that_are_about_as_fast_the_leaner_wins():
    kernels = [find_kernel(f"hopper_f32_{name}_128x256") for name in ("halves_plain", "residue_sw_kernel_presum")]
    ranking, leads = Ranking(kernels, F32, Layouts(), H100), []
    for side in range(6144, 16385, 256):
        problem = Problem.row_major(F32, side, side, side)
        fastest, chosen = ranking.all(problem, None)[0], ranking.fastest(problem, None, math.inf, math.inf)
        if chosen != fastest:
            assert chosen.workspace_bytes < fastest.workspace_bytes
            leads.append(chosen.seconds / fastest.seconds)
    assert leads and max(leads) < 1.03


def test_every_panel_is_paid_for():
    variants, problem = Variants(STREAM, Layouts(), H100), Problem.row_major(F32, 8192, 8192, 8192)
    whole, cut = variants.best(problem, None), variants.best(problem, 2**28)
    assert cut.panel != problem and cut.seconds > whole.seconds


def test_rows_that_split_cache_lines_cost_a_16_bit_kernel_more():
    kernel = find_kernel("hopper_bf16_sw_interleaved_presum_cooperative_max_fusion_128x256")
    whole = Problem.row_major(BF16, 8192, 8192, 8192)
    lined, split = (whole._replace(a=whole.a._replace(row=8192 + extra)) for extra in (64, 8))
    usual, same, more = (predict(kernel_geometry(kernel, each, H100), H100) for each in (whole, lined, split))
    assert same == usual and more.products > usual.products and more.sums > usual.sums


def test_encoding_and_decoding_pay_for_every_plane():
    kernel, side = find_kernel("hopper_f32_residue_plain_128x256"), 4096
    moved = 3 * side**2 * (F32.size + kernel.planes.total)
    assert cost(kernel, side, side, side).sums == pytest.approx(moved / (H100.rates["int8"].sums * H100.memory_rate))
