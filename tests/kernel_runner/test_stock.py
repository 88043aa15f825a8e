import json
import re

import pytest

from kernel_runner.cli.selection import Selection
from kernel_runner.dry_run import dry_run
from kernel_runner.measure import measure
from kernel_runner.stock import nvcc
from kernel_runner.stock.catalog import stock_kernels
from kernel_runner.stock.gemm import build_stock, load_launcher
from kernel_runner.stock.source import stock_source
from subcuber.encodings.native import NATIVE
from subcuber.errors import ScheduleError, ToolchainError
from subcuber.kernels.catalog import list_kernels
from subcuber.spec.dtypes import BF16, F16, F32, F64, FLOATS
from subcuber.spec.gpus import AMPERE, HOPPER, VOLTA
from subcuber.spec.problem import TRANSPOSES, Problem

FAMILIES = [(gpu, dtype) for gpu in (VOLTA, AMPERE, HOPPER) for dtype in FLOATS if (gpu, dtype) != (VOLTA, BF16)]
RECORDING_NVCC = """#!/bin/sh
if [ "$1" = --version ]; then echo "release {release}"; exit; fi
for last; do :; done
echo "$0 $*" > "$last"
"""


def label(value):
    return getattr(value, "name", None)


def stock_implementations(gpu, dtype):
    return [
        implementation
        for implementation in Selection(gpu, dtype, [0], re.compile("cutlass")).implementations()
        if implementation.build
    ]


@pytest.fixture
def real_nvcc():
    try:
        nvcc.find_nvcc()
    except ToolchainError as error:
        pytest.skip(str(error))


@pytest.fixture
def toolkit(tmp_path, monkeypatch):
    """Makes a toolkit whose nvcc writes its command line where the library belongs."""
    monkeypatch.setenv("SUBCUBER_CACHE_DIR", str(tmp_path / "cache"))
    for variable in ("NVCC", "CUDA_HOME", "CXX"):
        monkeypatch.delenv(variable, raising=False)

    def make(name, release="13.0"):
        (program := tmp_path / name / "bin" / "nvcc").parent.mkdir(parents=True)
        program.write_text(RECORDING_NVCC.format(release=release))
        program.chmod(0o755)
        return tmp_path / name

    return make


def test_the_names_are_listed_at_level_0(run):
    arguments = ("--list", "--device=cpu", "--dtype=bf16", "--kernel_regex=cutlass")
    names = ["hopper_bf16_cutlass_cooperative_128x256", "hopper_bf16_cutlass_pingpong_128x128"]
    assert run(*arguments).out.split() == names
    assert run(*arguments, "--level=1").status == 1


@pytest.mark.parametrize(("gpu", "dtype"), FAMILIES, ids=label)
def test_every_family_has_them_in_its_own_dtypes(gpu, dtype):
    kernels = stock_kernels(gpu, dtype)
    assert kernels and len({kernel.name for kernel in kernels}) == len(kernels)
    for kernel in kernels:
        assert re.match(rf"{gpu.name}_{dtype}_cutlass_((cooperative|pingpong)_)?\d+x\d+", kernel.name)
        source = stock_source(kernel, Problem.dense(dtype, 64, 64, 64))
        assert ("OpClassSimt" in source) == (dtype is F32 or (gpu, dtype) == (VOLTA, F64))


@pytest.mark.parametrize(("gpu", "dtype"), [pair for pair in FAMILIES if pair[0] is not HOPPER], ids=label)
def test_older_families_match_their_own_level_0(gpu, dtype):
    classical = [
        kernel for kernel in list_kernels(gpu, dtype, [0]) if kernel.encoding is NATIVE and kernel.schedule.tile.m > 64
    ]
    for stock, plain in zip(stock_kernels(gpu, dtype), classical, strict=True):
        source, engine = stock_source(stock, Problem.dense(dtype, 64, 64, 64)), plain.engine
        shapes = [tuple(map(int, found)) for found in re.findall(r"GemmShape<(\d+), (\d+), (\d+)>", source)]
        assert shapes == [plain.schedule.tile, engine.warp_tile, engine.instruction]
        assert re.search(rf"Swizzle<8>,\s+{plain.schedule.stages},", source)


@pytest.mark.parametrize("layout", TRANSPOSES)
@pytest.mark.parametrize("dtype", [F16, F64], ids=str)
def test_the_declaration_has_the_problems_layouts(dtype, layout):
    source = stock_source(stock_kernels(HOPPER, dtype)[0], Problem.dense(dtype, 64, 128, 256, 1, layout))
    letters = "".join("n" if order == "Row" else "t" for order in re.findall(r"layout::(Row|Column)Major", source))
    assert letters == (f"nn{layout}" if dtype is F16 else f"{layout}n")  # 3.x declares its epilogue first


@pytest.mark.parametrize(
    ("sizes", "layout", "reason"),
    [((64, 64, 65), "nn", "A's rows"), ((65, 64, 64), "tn", "A's columns"), ((64, 65, 64), "nt", "C's rows")],
)
def test_a_misaligned_problem_is_skipped(sizes, layout, reason):
    results = dry_run(Problem.dense(F16, *sizes, 1, layout), stock_implementations(HOPPER, F16), HOPPER)
    assert {(result.status, reason in result.reason) for result in results} == {("skipped", True)}


@pytest.mark.parametrize("dtype", [F16, F64], ids=str)
def test_hoppers_own_are_refused_on_an_older_card(dtype):
    with pytest.raises(ScheduleError, match="does not run on sm_80"):
        build_stock(stock_kernels(HOPPER, dtype)[0], Problem.dense(dtype, 64, 64, 64), "sm_80")


def test_without_nvcc_they_are_skipped(run, tmp_path, monkeypatch):
    monkeypatch.setenv("NVCC", str(tmp_path / "absent"))
    status, _, _ = run("--device=cpu", "--dtype=f64", "--kernel_regex=cutlass", "--json", tmp_path / "out.json")
    result = json.loads((tmp_path / "out.json").read_text())["results"][-1]
    assert (status, result["kernel"], result["status"]) == (0, "hopper_f64_cutlass_128x128", "skipped")
    assert result["reason"] == f"nvcc was not found: NVCC is {tmp_path / 'absent'}"


def test_nvcc_outranks_cuda_home_which_outranks_the_path(toolkit, monkeypatch):
    for variable, tail in (("PATH", "bin"), ("CUDA_HOME", ""), ("NVCC", "bin/nvcc")):
        home = toolkit(variable)
        monkeypatch.setenv(variable, str(home / tail))
        assert nvcc.find_nvcc() == str(home / "bin" / "nvcc")


def test_the_cache_knows_the_version_and_host_compiler_but_no_folder(toolkit, monkeypatch):
    def command_line(home):
        monkeypatch.setenv("CUDA_HOME", str(home))
        return nvcc.build_library("name", "source", "sm_90a").decode()

    first = command_line(toolkit("first"))
    assert "arch=compute_90a,code=sm_90a" in first and "-ccbin" not in first
    assert command_line(toolkit("moved")) == first
    assert "/newer/" in command_line(toolkit("newer", "13.1"))
    monkeypatch.setenv("CXX", "/opt/my g++")
    assert "-ccbin /opt/my g++" in command_line(toolkit("last"))


def test_a_failed_build_names_its_cause(real_nvcc):
    with pytest.raises(ToolchainError, match=r"nvcc failed: .*(sm|compute)_12"):
        nvcc.build_library("name", "", "sm_12")


@pytest.mark.slow
def test_one_is_built_and_loads(real_nvcc):
    problem, (implementation,) = Problem.dense(F64, 65, 67, 69), stock_implementations(HOPPER, F64)
    (result,) = dry_run(problem, [implementation], HOPPER)
    assert result.status == "compiled", result.reason
    assert load_launcher(implementation.build(problem, "sm_90a")).__name__ == "stock_gemm"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("gpu", "dtype", "experts", "layout"),
    [(HOPPER, F16, 1, "nn"), (HOPPER, F64, 3, "tn"), (AMPERE, F16, 2, "nt"), (VOLTA, F32, 1, "nn")],
    ids=label,
)
def test_they_pass_both_oracles(real_nvcc, device, gpu, dtype, experts, layout):
    if device.capability < gpu.capability or (gpu is HOPPER and device.gpu is not HOPPER):
        pytest.skip(f"needs {gpu.name}")
    results = measure(
        Problem.dense(dtype, 520, 328, 392, experts, layout), stock_implementations(gpu, dtype), device, None
    )
    assert {(result.status, result.reason) for result in results} == {("ok", None)}
