import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from kernel_runner import dry_run, interpreted
from kernel_runner.cli import command
from kernel_runner.data import compile_data_kernels
from subcuber.errors import DeviceError, NoDeviceError, ScheduleError, ToolchainError
from subcuber.kernels.catalog import find_kernel
from subcuber.runtime.compiling import build
from subcuber.runtime.compiling.build import Build, compile_many
from subcuber.runtime.compiling.compiler import Binary
from subcuber.scheme import load_scheme
from subcuber.spec.dtypes import DTYPES
from subcuber.spec.schedule import Family, Kernel

KERNEL = "hopper_f16_sw_cublas_leaf"
RESIDUES = "hopper_f64_residue_sw_cublas_leaf"
ARGUMENTS = ("--gpu_arch=hopper", "--dtype=f16", f"--kernel_regex=^{KERNEL}$")


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    def get_device():
        raise NoDeviceError("there is none")

    monkeypatch.setattr(command, "get_device", get_device)


def results_in(path):
    return {result["kernel"]: result for result in json.loads(path.read_text())["results"]}


def test_it_compiles_and_prints_no_times(run, tmp_path):
    status, out, err = run(*ARGUMENTS, "--json", tmp_path / "out.json", "--csv", tmp_path / "out.csv")
    assert status == 0, err
    assert "No GPU (there is none)" in out and "registers" in out
    assert "avg_ms" not in out and "Best" not in out
    results = results_in(tmp_path / "out.json")
    assert [result["status"] for result in results.values()] == ["skipped", "skipped", "compiled", "compiled"]
    assert results[KERNEL]["registers"] > 0 and "median_ms" not in results[KERNEL]
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1 + len(results)


def test_a_wrong_plan_fails_the_run(run, tmp_path, monkeypatch):
    interpret = interpreted.interpret_with_marks

    def off_by_one(plan, a, b, **options):
        product, marks = interpret(plan, a, b, **options)
        product[-1, -1] += plan.kernel.level
        return product, marks

    monkeypatch.setattr(interpreted, "interpret_with_marks", off_by_one)
    monkeypatch.setattr(dry_run, "_interpreted", dry_run._interpreted.__wrapped__)
    status, out, _ = run(*ARGUMENTS, "--json", tmp_path / "out.json")
    assert status == 1 and "wrong: on integers, 1 of" in out
    assert [name for name, result in results_in(tmp_path / "out.json").items() if result["status"] == "wrong"] == [
        KERNEL
    ]


def residue_result(run, *arguments):
    status, out, _ = run("--gpu_arch=hopper", "--dtype=f64", f"--kernel_regex=^{RESIDUES}$", "--json=-", *arguments)
    *others, result = json.loads(out)["results"]
    assert result["kernel"] == RESIDUES and all(each.keys().isdisjoint({"groups", "marked_share"}) for each in others)
    assert status == (result["status"] == "wrong")
    return result


def test_a_residue_kernel_records_its_guard_and_its_cap(run):
    result = residue_result(run, "--m=256")
    assert [result.get(key) for key in ("accuracy", "groups", "marked_share", "max_workspace")] == [
        "element",
        1,
        0,
        None,
    ]
    result = residue_result(run, "--m=256", "--max_workspace=1kB")
    assert (result["status"], result["max_workspace"]) == ("skipped", 1000) and "even for" in result["reason"]


def test_a_call_may_fall_back_only_on_a_short_sum(run, monkeypatch):
    result = residue_result(run, "--m=3")
    assert (result["status"], result["marked_share"]) == ("compiled", 1)
    monkeypatch.setattr("subcuber.plan.guard.PairLimits.needed_cosine", lambda limits, k: 0.99)
    monkeypatch.setattr(dry_run, "_interpreted", dry_run._interpreted.__wrapped__)
    result = residue_result(run, "--m=128")
    assert result["status"] == "wrong" and "the fast kernel did not run" in result["reason"]


def test_emulation_variables_do_not_reach_the_baselines(run, monkeypatch):
    monkeypatch.setenv("CUBLAS_EMULATE_DOUBLE_PRECISION", "1")
    assert run("--kernel_regex=^cublas_").status == 0 and "CUBLAS_EMULATE_DOUBLE_PRECISION" not in os.environ


def test_cuda_insists_on_a_gpu(run):
    assert run(*ARGUMENTS, "--device=CUDA") == (1, "", "kernel_runner: --device=cuda needs a GPU, and there is none\n")


def test_a_busy_gpu_is_an_error_unless_none_is_needed(run, monkeypatch):
    def get_device():
        raise DeviceError("the CUDA driver reports CUDA_ERROR_DEVICE_UNAVAILABLE")

    monkeypatch.setattr(command, "get_device", get_device)
    status, out, err = run(*ARGUMENTS)
    assert (status, out, len(err.splitlines())) == (1, "", 1) and "DEVICE_UNAVAILABLE" in err
    assert run(*ARGUMENTS, "--list") == (0, f"{KERNEL}\n", "")


def test_a_report_on_stdout_has_it_alone_and_names_only_the_schemes_used(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = run(*ARGUMENTS, "--json", "-")
    assert (status, json.loads(out)["schemes"]) == (0, ["winograd"])
    assert "registers" in err and not list(tmp_path.iterdir())


def test_a_report_has_the_key_of_each_scheme_used(run, tmp_path):
    strassen = load_scheme("strassen")
    u, v, w = (np.array(table, dtype=int).T for table in (strassen.u, strassen.v, strassen.w))
    with (archive := tmp_path / "download").open("wb") as file:
        np.savez(file, **{"2,2,2": np.array([u, v, w[[0, 2, 1, 3]]])})
    schemes = ("--scheme", archive, "--key=2,2,2", "--scheme=laderman")
    status, out, err = run(*ARGUMENTS[:2], "--kernel_regex=leaf", "--level=1", *schemes, "--json=-")
    assert (status, json.loads(out)["schemes"], json.loads(out)["keys"]) == (0, [str(archive)], ["2,2,2"])
    assert "kernel_runner: warning: the --scheme of level 2 is not used" in err


def test_a_log_that_stdout_appends_to_is_kept(tmp_path):
    (log := tmp_path / "run.log").write_text("earlier\n")
    arguments = ["--device=cpu", "--kernel_regex=^cublas_", "--json=/dev/stdout"]
    with log.open("a") as stdout:
        subprocess.run([sys.executable, "-m", "kernel_runner", *arguments], stdout=stdout, check=True)
    first, _, report = log.read_text().partition("\n")
    assert first == "earlier" and json.loads(report)["schemes"] == []


def test_a_report_that_cannot_be_written_does_not_cost_the_other(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    status, _, err = run("--kernel_regex=^cublas_", "--json=/dev/full", "--csv=~/kept.csv")
    assert (status, err) == (1, "kernel_runner: /dev/full: No space left on device\n")
    assert "cublas_f32" in (tmp_path / "kept.csv").read_text()


def test_a_missing_compiler_gets_one_line(run, monkeypatch):
    def find_toolchain():
        raise ToolchainError("no compiler")

    monkeypatch.setattr(build, "find_toolchain", find_toolchain)
    status, _, err = run(*ARGUMENTS)
    assert (status, err) == (1, "kernel_runner: no compiler\n")


def test_a_fault_common_to_every_compile_gets_one_line(run, monkeypatch):
    monkeypatch.setenv("SPLIT_COMPILE", "many")
    status, _, err = run(*ARGUMENTS)
    assert (status, len(err.splitlines())) == (1, 1) and "SPLIT_COMPILE" in err


def test_a_warm_build_is_silent_and_a_refusal_stops_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SUBCUBER_CACHE_DIR", str(tmp_path))
    kernel = find_kernel(KERNEL)
    builds = [
        Build(Kernel(replace(find_kernel("hopper_f32_plain_128x256").schedule, family=Family.STREAM))),
        Build(kernel),
    ]
    refusal, cold = compile_many(builds, "sm_90a").values()
    assert isinstance(refusal, ScheduleError) and not cold.was_cached
    assert KERNEL in capsys.readouterr().err
    _, warm = compile_many(builds, "sm_90a").values()
    assert (warm.cubin, warm.was_cached, capsys.readouterr().err) == (cold.cubin, True, "")


def test_a_fallback_that_does_not_compile_fails_its_kernel(monkeypatch):
    def compile_plan(plan, *_):
        if plan.kernel.variant.is_fallback:
            raise ToolchainError("no fallback")
        return Binary(b"", "", was_cached=True)

    monkeypatch.setattr(build, "compile_plan", compile_plan)
    names = ("ampere_f32_residue_plain_128x128", KERNEL)
    guarded, bare = compile_many([Build(find_kernel(name)) for name in names], "sm_90a").values()
    assert str(guarded) == "no fallback" and isinstance(bare, Binary)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_data_kernels_compile(dtype):
    functions = compile_data_kernels(dtype, "sm_80").resources
    floating = {"fill_normal", "fill_integers", "mirror_lower", "count_asymmetric"}
    own = {"fill_whole", "multiply_whole"} if dtype.is_integer else floating
    assert functions.keys() == own | {"widen", "gather", "compare"}
