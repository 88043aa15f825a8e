"""Schedule files, as people write them, and the kernels that the built-in ones name."""

import os
from pathlib import Path

import pytest

from subcuber.errors import ScheduleError
from subcuber.kernels.catalog import find_kernel, list_kernels
from subcuber.kernels.schedule_file import read_schedules
from subcuber.spec.dtypes import BF16, F16, F32, FLOATS
from subcuber.spec.gpus import HOPPER

CLEAN = """format = 1

[[kernel]]
gpu = "hopper"
dtype = ["f16", "bf16"]
family = "kernel_presum"
level = [1, 2]
form = "cooperative"
tile = [128, 192, 64]
stages = 4
suffix = "mine"
"""


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
        return tmp_path / "mine.toml"

    return write


def test_a_users_file_names_its_own_kernels(write):
    assert [kernel.name for kernel in list_kernels(HOPPER, BF16, [2], schedule_file=write(CLEAN))] == [
        "hopper_bf16_sw_kernel_presum_level_2_cooperative_128x192_mine",
        "hopper_bf16_strassen_kernel_presum_level_2_cooperative_128x192_mine",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "  \r\n"),
        CLEAN.replace('"hopper"', '"SM90"').replace('"f16"', '"Half"').replace("kernel_presum", "Kernel_Presum"),
        CLEAN.replace("format = 1", "# mine"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(write, text):
    assert read_schedules(write(text)) == read_schedules(write(CLEAN))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("stages", "stagse", "kernel 1: unknown key 'stagse'; did you mean 'stages'"),
        ("stages = 4", "stages = 7", "tile 128x192x64 in f16 with 7 stages needs 319600 bytes of shared memory"),
        ("128, 192", "256, 256", "tile 256x256x64 in f16 needs 256 accumulator registers"),
        ("128, 192", "128, 100", r"must have its n among \[64, 128, 192, 256\]"),
        ("[128, 192, 64]", "[128, 192]", r"tile: \[128, 192\] is not a list \[m, n, k\]"),
        ("stages = 4", "stages = true", "stages: True is not a whole number"),
        ('form = "cooperative"\n', "", "takes cooperative or pingpong"),
        ('gpu = "hopper"\n', "", "the key 'gpu' is missing"),
        ('"mine"', '"x\\n#include <evil>"', "suffix: .* is not 1 to 40 letters"),
        ('"kernel_presum"', '"stream"\nfusion = "low_fusion"', "stream has no chains"),
        ("format = 1", "format = 2", "format 2 is not one that this release reads"),
        ("[[kernel]]", "[kernel]", r"no \[\[kernel\]\] table"),
        ("stages = 4", "stages 4", "line 10"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(write, old, new, complaint):
    with pytest.raises(ScheduleError, match=f"mine.toml: .*{complaint}"):
        read_schedules(write(CLEAN.replace(old, new)))


def test_an_unreadable_file_is_refused(write, tmp_path):
    with pytest.raises(ScheduleError, match="not UTF-8"):
        read_schedules(write(CLEAN, "utf-16"))
    with pytest.raises(ScheduleError, match="No such file"):
        read_schedules(tmp_path / "none.toml")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("kernel = " + "[\n" * 2000 + "]\n" * 2000, "nested too deeply"),
        ("a" + ".a" * 2000 + " = 1", "line 1 is longer than the limit of 1000 characters"),
        (CLEAN.replace("stages = 4", "stages = " + "9" * 5000), "line 10 is longer"),
        (CLEAN + "#\n" * 2**17, "limit of 256 KiB"),
        (CLEAN.removeprefix("format = 1").replace("[1, 2]", "[0, 1, 2, 3]") * 1251, "limit of 10000 schedules"),
    ],
    ids=["nested", "dotted", "digits", "long", "many"],
)
def test_a_file_past_a_limit_is_refused(write, text, complaint):
    with pytest.raises(ScheduleError, match=complaint):
        read_schedules(write(text))


def test_an_endless_file_is_refused():
    with pytest.raises(ScheduleError, match="limit of 256 KiB"):
        read_schedules(Path("/dev/zero"))


def test_a_pipe_reads_the_same_each_time(write):
    reading, writing = os.pipe()
    with open(reading):
        with open(writing, "w") as pipe:
            pipe.write(CLEAN)
        path = Path(f"/dev/fd/{reading}")
        assert read_schedules(path) == read_schedules(path) == read_schedules(write(CLEAN))


def test_a_tile_that_the_headers_cannot_compile_is_refused(write):
    text = '[[kernel]]\ngpu="hopper"\ndtype="f32"\nfamily="kernel_presum"\nlevel=1\ntile=[64,192,16]'
    with pytest.raises(ScheduleError, match="48 accumulator registers, which must be a multiple of 32"):
        read_schedules(write(text))
    assert read_schedules(write(text.replace("64,", "128,")))


def test_two_schedules_cannot_share_a_name(write):
    twice = CLEAN + CLEAN.removeprefix("format = 1").replace("stages = 4", "stages = 3")
    with pytest.raises(ScheduleError, match=r"both named .* give one of them a suffix"):
        list_kernels(HOPPER, F16, schedule_file=write(twice))


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(ScheduleError, match="the nearest is hopper_f32_sw_stream_128x256"):
        find_kernel("hopper_f32_sw_streem_128x256")


@pytest.mark.parametrize("scheme", ["sw", "strassen"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_hopper_has_every_family_at_its_levels(dtype, scheme):
    kernels = [kernel for kernel in list_kernels(HOPPER, dtype) if f"_{scheme}_" in kernel.name]
    levels = {}
    for kernel in kernels:
        levels.setdefault(kernel.schedule.family, set()).add(kernel.level)
    assert levels["stream"] == levels["cublas_leaf"] == {1, 2, 3}
    assert levels["interleaved_presum"] == levels["kernel_presum"] == ({1, 2} if dtype.size == 2 else {1, 2, 3})
    if dtype.size == 2:
        assert len({(k.schedule.form, k.schedule.fusion) for k in kernels if "interleaved" in k.name}) == 4
    if dtype is F32:
        assert levels["tile"] == levels["fused_presum"] == {1, 2}
