import re

import pytest

from kernel_runner.cli.selection import Selection
from kernel_runner.results import layout_name
from subcuber.choice.variants import useful_splits
from subcuber.encodings.native import NATIVE
from subcuber.kernels.catalog import list_kernels
from subcuber.spec.dtypes import F16, F32
from subcuber.spec.gpus import HOPPER
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import TRANSPOSES, Layout, Problem

OWN_SCHEDULE = """
[[kernel]]
gpu = "hopper"
dtype = "f64"
family = "kernel_presum"
level = 1
tile = [64, 128, 16]
suffix = "mine"
"""


@pytest.fixture
def listed(run):
    def names(*arguments):
        status, out, err = run("--list", "--device=cpu", *arguments)
        assert (status, err) == (0, "")
        return out.splitlines()

    return names


@pytest.mark.parametrize(
    "arguments",
    [
        ["--dtype", "HALF", "--gpu_arch", "SM90a", "--level", "1"],
        ["--dtype=h", "--gpu_arch=compute_90a", "--STRASSEN_LEVEL=1", "--groups=2"],
        ["--dtype=Fp16", "--gpu_arch=90", "--level=1", "--layout=TN", "--iterations=10", "--warmup=2", "--streams=7"],
    ],
)
def test_aliases_and_letter_case(listed, arguments):
    assert listed(*arguments) == [kernel.name for kernel in list_kernels(HOPPER, F16, [1])]


def test_every_level_is_the_default(listed):
    by_level = [name for level in range(4) for name in listed(f"--level={level}")]
    assert listed() == by_level
    assert by_level[:2] == ["cublas_f32", "cublaslt_f32"]


def test_the_regex_searches(listed):
    names = listed("--kernel_regex=PRESUM")
    assert names and names == [name for name in listed() if "presum" in name]


def test_the_schemes_set_the_level(listed):
    assert listed("--scheme=strassen", "--scheme=winograd", "--kernel_regex=leaf") == [
        "hopper_f32_strassen_sw_cublas_leaf_level_2",
        "hopper_f32_residue_strassen_sw_cublas_leaf_level_2",
    ]


def test_only_kernels_that_can_exist_are_listed(listed):
    names = listed("--scheme=2x2x3", "--level=1")
    assert [name for name in names if "_tile_" in name] == ["hopper_f32_2x2x3r11_tile_128x64"]
    assert [name.split("r11_")[1] for name in names if "residue" in name] == ["stream_128x256", "cublas_leaf"]
    names = listed("--scheme=laderman", "--level=2,3")
    assert names and all("level_2" in name and "_tile_" not in name for name in names)


def test_a_schedule_file_replaces_the_built_in_kernels(listed, tmp_path):
    (path := tmp_path / "own.toml").write_text(OWN_SCHEDULE)
    assert listed("--dtype=f64", "--schedule", path, "--scheme=strassen") == [
        "hopper_f64_strassen_kernel_presum_64x128_mine"
    ]


def test_baselines_and_level_0_run_beside_the_selection():
    names = {implementation.name for implementation in Selection(HOPPER, F16, [2]).implementations()}
    assert names >= {"cublas_f16", "cublaslt_f16", *(kernel.name for kernel in list_kernels(HOPPER, F16, [0, 2]))}


def test_a_regex_keeps_the_baselines_and_one_plain_kernel():
    implementations = Selection(HOPPER, F16, [1], re.compile("sw_cublas_leaf")).implementations()
    plain = list_kernels(HOPPER, F16, [0])[0].name
    assert [implementation.name for implementation in implementations] == [
        "cublas_f16",
        "cublaslt_f16",
        plain,
        "hopper_f16_sw_cublas_leaf",
    ]


def test_the_kernel_that_a_regex_keeps_is_classical():
    *_, plain, selected = Selection(HOPPER, F32, [1], re.compile("residue_sw_stream")).implementations()
    assert (plain.kernel.level, plain.kernel.guard, bool(selected.kernel.guard)) == (0, None, True)


@pytest.mark.parametrize(
    ("options", "floating", "residues"),
    [
        ({}, {"norm"}, {"element"}),
        ({"scaling": True}, {"row"}, {"element"}),
        ({"accuracy": Accuracy.NORM}, {"norm"}, {"row"}),
        ({"accuracy": Accuracy.NORM, "scaling": True}, {"row"}, {"row"}),
        ({"accuracy": Accuracy.ROW}, {"row"}, {"row"}),
        ({"accuracy": Accuracy.ELEMENT, "scaling": True}, set(), {"element"}),
    ],
)
def test_each_kind_of_kernel_gets_its_accuracy(options, floating, residues):
    kernels = [implementation.kernel for implementation in Selection(HOPPER, F32, [1], **options).implementations()]
    assert {kernel.accuracy for kernel in kernels if "residue" in kernel.name} == residues
    assert {kernel.accuracy for kernel in kernels if kernel.encoding is NATIVE and kernel.level} == floating


@pytest.mark.parametrize("levels", [[0], [1]])
def test_the_baselines_can_run_alone(levels):
    implementations = Selection(HOPPER, F32, levels, re.compile("^cublas")).implementations()
    assert [implementation.name for implementation in implementations] == ["cublas_f32", "cublaslt_f32"]


def test_streams_and_packing_go_where_they_mean_something():
    for implementation in Selection(HOPPER, F32, [1], streams=7, packed_b=True).implementations():
        schedule = implementation.kernel.schedule
        is_encoded = implementation.kernel.precision.converts
        assert implementation.kernel.variant.streams == (
            7 if schedule.family in ("stream", "cublas_leaf") and not is_encoded else 1
        )
        assert implementation.kernel.variant.packed_b == (implementation.kernel.level == 1 or is_encoded)


@pytest.mark.parametrize("layout", TRANSPOSES)
def test_layouts(layout):
    problem = Problem.dense(F32, 64, 128, 256, 3, layout)
    assert problem.layouts == tuple(Layout.COL if letter == "t" else Layout.ROW for letter in f"{layout}n")
    assert layout_name(problem) == layout


@pytest.mark.parametrize(
    ("sizes", "splits"),
    [((256, 256, 65536), [1, 2, 3, 4]), ((256, 256, 128), [1]), ((8192, 8192, 65536), [1]), ((2048, 2048, 65536), [1])],
)
def test_k_is_split_only_for_few_tiles_and_a_long_k(sizes, splits):
    assert useful_splits(list_kernels(HOPPER, F32, [0])[0], Problem.dense(F32, *sizes), 132) == splits
