"""`subcuber explain`, `compile` and `doctor`, as a user types them."""

import json
import re

import pytest

from subcuber.choice.tunings import Winner
from subcuber.cli.choosing import refusal
from subcuber.errors import ScheduleError, ToolchainError
from subcuber.kernels.catalog import list_kernels
from subcuber.kernels.planner import draft_plan
from subcuber.runtime.compiling import compiler, toolchain
from subcuber.runtime.driver.device import present_device
from subcuber.scheme import load_scheme
from subcuber.spec.dtypes import F32
from subcuber.spec.gpus import HOPPER
from subcuber.spec.problem import Layouts

WINOGRAD = "hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x256"
RESIDUES = "hopper_f64_residue_sw_kernel_presum_128x256"
QUICK = "hopper_f64_sw_interleaved_presum_128x128"


def test_explain_prints_a_plan_that_a_person_can_follow(run):
    status, out, _ = run("explain", "--kernel", WINOGRAD, "--m=8192", "--accuracy=norm")
    assert status == 0
    for line in (
        "A is 2 x 2 blocks of 4096 x 4096",
        "= 1/2 A[1,0] + 1/2 A[1,1]",
        "acc = A[0,0] @ B[0,0]",
        "acc += A[0,1] @ B[1,0]\n    C[0,0] = acc",
        "3 slot stores and 3 slot loads: 204.0 MiB",
        "sums read 8 blocks and write 8: 512.0 MiB",
        "a_sums: 128.0 MiB",
    ):
        assert line in out


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--gpu_arch=hopper", "--m=256"], "runs cuBLAS: the cost model expects no kernel"),
        (
            ["--gpu_arch=hopper", "--m=16384", "--dtype=F16", "--accuracy=row"],
            r"runs hopper_f16_sw_\w+: the cost model ranks it first",
        ),
        (["--gpu_arch=hopper", "--m=4096", "--scheme=sw", "--scheme=2x2x3"], "runs hopper_f32_residue_sw_2x2x3r11_"),
        (
            ["--gpu_arch=ada", "--m=4096", "--scheme=sw", "--scheme=2x2x3", "--accuracy=row"],
            "runs ampere_f32_sw_2x2x3r11_",
        ),
        (["--gpu_arch=ada", "--m=4096"], "runs cuBLAS: the cost model has no measurements for ada"),
        (["--gpu_arch=ampere", "--m=16384"], r"runs ampere_f32_halves_.*: .* a cautious estimate favours it"),
        (["--gpu_arch=ampere", "--m=16384", "--dtype=f64"], "runs cuBLAS: the cost model has no measurements"),
        (["--gpu_arch=ampere", "--m=16384", "--dtype=f64", "--accuracy=norm"], "runs ampere_f64_sw_cublas_leaf: "),
        (["--gpu_arch=hopper", "--m=16384", "--dtype=f16", "--accuracy=element"], "runs (cuBLAS|hopper_f16_plain_)"),
    ],
)
def test_explain_says_what_is_chosen_and_why(run, arguments, reason):
    status, out, _ = run("explain", *arguments)
    assert status == 0 and re.search(reason, out.splitlines()[0])


@pytest.mark.parametrize(
    ("kernel", "options", "accuracy"),
    [
        (QUICK, [], "row"),
        (QUICK, ["--accuracy=NORM"], "norm"),
        (RESIDUES, [], "element"),
        (RESIDUES, ["--accuracy=norm"], "row"),
    ],
)
def test_explain_gives_a_named_kernel_the_guard_that_matmul_would(run, kernel, options, accuracy):
    status, out, _ = run("explain", "--kernel", kernel, *options)
    assert status == 0 and f'its accuracy is "{accuracy}"' in out
    assert ("measure" in out) == (accuracy != "norm")


@pytest.mark.parametrize("selection", [f"--kernel={RESIDUES}", f"--kernel={QUICK}", "--level=1", "--max_level=2"])
def test_explain_keeps_a_cap(run, selection):
    def mebibytes(*options):
        status, out, _ = run("explain", "--gpu_arch=hopper", "--dtype=f64", "--m=16384", selection, *options)
        assert status == 0
        return float(re.search(r"^workspace: ([\d,.]+) MiB", out, re.MULTILINE)[1].replace(",", "")), out

    size, out = mebibytes("--max_workspace=2 GiB")
    assert size <= 2048 < mebibytes()[0] and re.search(r"C is computed in \d+ panels", out)


def test_options_that_agree_with_a_kernel_change_nothing(run):
    alone = run("explain", "--kernel", QUICK, "--gpu_arch=hopper")
    agreeing = ("--dtype=double", "--level=1", "--max_level=2", "--gpu_arch=sm_90", "--scheme=winograd")
    assert alone[0] == 0 and run("explain", "--kernel", QUICK, *agreeing) == alone


def test_an_option_that_cannot_matter_gets_a_warning(run):
    status, _, err = run("explain", "--kernel", QUICK, "--streams=4")
    assert (status, len(err.splitlines())) == (0, 1) and err.startswith("subcuber: warning: --streams is not used")


def test_max_level_holds_for_a_schedule_file(run, tmp_path):
    text = '[[kernel]]\ngpu="hopper"\ndtype="f32"\nfamily="stream"\nlevel=[1,2]\ntile=[128,256,16]'
    (path := tmp_path / "mine.toml").write_text(text)
    arguments = ("explain", "--gpu_arch=hopper", "--m=16384", "--schedule", path)
    assert "level_2" in run(*arguments)[1]
    status, out, _ = run(*arguments, "--max_level=1")
    assert status == 0 and "level_2" not in out


def test_compile_writes_source_and_cubin_and_a_warm_start_compiles_nothing(run, tmp_path, monkeypatch):
    assert run("compile", "--kernel", QUICK, "-o", tmp_path / "first")[0] == 0
    source = (tmp_path / "first" / f"{QUICK}.cu").read_text()
    assert "// acc += A[0,1] @ B[1,0]" in source and "hopper::Dmma<" in source and len(source.splitlines()) < 200
    cubin = (tmp_path / "first" / f"{QUICK}.cubin").read_bytes()
    assert cubin.startswith(b"\x7fELF") and b"subcuber_products" in cubin

    monkeypatch.setattr(compiler, "write_entry", lambda *_: pytest.fail("compiled again"))
    assert run("compile", "--gpu_arch=sm90", f"--kernel_regex=^{QUICK}$", "-o", tmp_path / "second")[0] == 0
    assert (tmp_path / "second" / f"{QUICK}.cubin").read_bytes() == cubin


def test_an_unaligned_export_takes_any_layout(run, tmp_path):
    assert run("compile", "--kernel", QUICK, "--standalone", "--unaligned", "-o", tmp_path)[0] == 0
    assert all(f"kStrided, k{side}," in (tmp_path / "kernel.cu").read_text() for side in "ABC")
    assert (tmp_path / "include" / f"{QUICK}_any_any_any.h").exists()


@pytest.mark.parametrize(
    ("kernel", "options", "ending"),
    [
        (QUICK, [], ""),
        (QUICK, ["--accuracy=row"], "_accuracy_row"),
        (RESIDUES, [], ""),
        (RESIDUES, ["--accuracy=row", "--max_workspace=1e9"], "_accuracy_row_max_workspace_1000000000"),
    ],
)
def test_an_export_is_guarded_if_it_has_residues_or_is_asked_to_be(run, tmp_path, kernel, options, ending):
    assert run("compile", "--kernel", kernel, "--standalone", *options, "-o", tmp_path)[0] == 0
    assert (tmp_path / "include" / f"{kernel}{ending}.h").exists()
    assert ("subcuber_measure" in (tmp_path / "kernel.cu").read_text()) == (kernel == RESIDUES or bool(options))


def test_compile_leaves_out_kernels_that_cannot_give_the_accuracy(run):
    arguments = (
        "compile",
        "--gpu_arch=hopper",
        "--dtype=f64",
        "--level=1",
        "--kernel_regex=sw_kernel_presum",
        "-o",
        "-",
    )
    assert "prints one kernel" in run(*arguments)[2]
    status, out, err = run(*arguments, "--accuracy=element", "--max_workspace=1GB")
    assert status == 0 and out.startswith(f"// {RESIDUES},")
    assert "--max_workspace is not used" in err


def test_tune_stores_the_accuracy_that_it_raced(run, fake_gpu, tuning_file, monkeypatch):
    from subcuber.runtime import tuner

    def run_trials(problem, device, request):
        requests.append(request)
        return [Winner("cublas", 1, 1.0)]

    requests = []
    monkeypatch.setattr(tuner, "run_trials", run_trials)
    assert run("tune")[0] == run("tune", "--accuracy=row", "--max_workspace=4GiB")[0] == 0
    assert [(each.accuracy, each.max_workspace) for each in requests] == [(None, None), ("row", 2**32)]
    assert [entry["accuracy"] for entry in json.loads(tuning_file.read_text())["entries"]] == ["element", "row"]


def test_cuda_13_says_what_volta_needs(run, tmp_path):
    if toolchain.find_toolchain().version < (13, 0):
        pytest.skip("CUDA 12 can target Volta")
    for flags, expected in ([], 1), (["--skip-unsupported"], 0):
        status, _, err = run("compile", "--gpu_arch=volta", "-o", tmp_path / "out", *flags)
        assert status == expected and 'pip install ".[cu12]"' in err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["explain", "--m=0"], "a size must be from 1"),
        (["explain", "--kernel=nope"], "no kernel named 'nope'"),
        (["explain", "--scheme=missing.json"], "missing.json"),
        (["compile", "--kernel_regex=("], "not a regular expression"),
        (["compile", "--kernel_regex=nothing"], "no kernel for"),
        (["compile", "--standalone", "--gpu_arch=hopper", "--dtype=f64"], "exports one kernel"),
        (["compile", f"--kernel={QUICK}", "--gpu_arch=ampere"], "does not run on sm_80"),
        (["compile", f"--kernel={QUICK}", "--gpu_arch=120", "--standalone"], "does not run on sm_120"),
        (["explain", f"--kernel={QUICK}", "--gpu_arch=ampere"], "does not run on sm_80"),
        (["compile", f"--kernel={QUICK}", "--dtype=f32"], "--dtype=f32 contradicts"),
        (["explain", f"--kernel={QUICK}", "--dtype=f32"], "--dtype=f32 contradicts"),
        (["compile", f"--kernel={QUICK}", "--level=0,2"], "--level=0,2 contradicts"),
        (["explain", f"--kernel={QUICK}", "--level=0"], "--level=0 contradicts"),
        (["explain", f"--kernel={QUICK}", "--max_level=0"], "--max_level=0 contradicts"),
        (["compile", f"--kernel={QUICK}", "--kernel_regex=stream"], "does not match"),
        (["explain", f"--kernel={QUICK}", "--accuracy=element"], 'cannot give accuracy="element"'),
        (["compile", f"--kernel={QUICK}", "--accuracy=element"], 'cannot give accuracy="element"'),
        (["compile", "--dtype=f16", "--level=1", "--accuracy=element"], 'cannot give accuracy="element"'),
        (["explain", "--dtype=f16", "--level=1", "--accuracy=element"], 'gives accuracy="element"'),
        (["explain", "--level=1", "--max_workspace=4"], "max_workspace is 4"),
        (["explain", "--scheme=sw", "--scheme=strassen", "--max_workspace=4"], "max_workspace"),
        (["compile", f"--kernel={RESIDUES}", "--standalone", "--max_workspace=4"], "max_workspace is 4"),
        (["tune", "--max_workspace=4G"], "write 4GB for powers of 1000, or 4GiB"),
        (["explain", "--level=2", "--max_level=1"], "contradicts --max_level=1"),
        (["explain", "--scheme=sw", "--scheme=strassen", "--max_level=1"], "--max_level=1 contradicts"),
        (["compile", "--scheme=laderman", "--level=3"], "12167 products"),
        (["compile", f"--kernel={QUICK}", "--standalone", "-o", "-"], "cannot go to stdout"),
        (["compile", f"--kernel={QUICK}", "-o", f"{__file__}/kernels"], "not a folder"),
        *([] if present_device() else [(["tune"], "NVIDIA driver")]),
    ],
)
def test_bad_input_gets_one_line(run, arguments, cause):
    status, out, err = run(*arguments)
    assert status != 0 and not out and len(err.splitlines()) == 1 and cause in err


def test_doctor_reports_each_part(run, tmp_path, monkeypatch):
    monkeypatch.setenv("SUBCUBER_CACHE_DIR", str(tmp_path))
    status, out, _ = run("doctor")
    assert status == 0 and f"{tmp_path}: 0 entries" in out and "cutlass_library" in out and "NVRTC 1" in out
    assert {"GPU", "driver", "compiler", "headers", "cache"} <= {line.split()[0] for line in out.splitlines()}


def test_doctor_says_what_to_install(run, monkeypatch):
    def missing():
        raise ToolchainError(f"the NVRTC compiler was not found: {toolchain.INSTALL_HINT}")

    monkeypatch.setattr(toolchain, "find_toolchain", missing)
    status, out, _ = run("doctor")
    assert status == 1 and 'pip install ".[cu1' in out


@pytest.mark.parametrize("names", [("laderman", "sw"), ("sw", "laderman"), ("strassen", "2x2x3"), ("2x2x3", "2x3x2")])
def test_the_quick_refusal_agrees_with_the_planner(names):
    listed = list_kernels(HOPPER, F32, [2], [load_scheme(name) for name in names])
    kernels = [kernel for kernel in listed if kernel.schedule.family == "tile" or "residue" in kernel.name]
    assert len(kernels) == 5
    for kernel in kernels:
        if error := refusal(kernel):
            with pytest.raises(ScheduleError, match=re.escape(str(error))):
                draft_plan(kernel, Layouts())
        else:
            draft_plan(kernel, Layouts())
