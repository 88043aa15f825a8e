"""--gram, --modulus, --tf32 and the complex and integer dtypes in `explain`, `compile` and `tune`."""

import json

import pytest

from subcuber.cli import kernel_files
from subcuber.runtime import trials
from subcuber.runtime.timing import Timing

WHOLE, COMPLEX = "hopper_i32_residue_plain_128x256", "hopper_c64_plain_32x128"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("explain --modulus=7", "the dtype is f32"),
        (f"explain --kernel={COMPLEX} --modulus=7", "the dtype is c64"),
        (f"explain --kernel={WHOLE} --gram", "the dtype is i32"),
        ("tune --gram --m=64 --n=128", "m=64 and n=128"),
        ("tune --gram --dtype=i64", "the dtype is i64"),
        ("compile --gram --layout=nt", "--layout=nt contradicts"),
        ("compile --dtype=c128 --modulus=7", "the dtype is c128"),
        ("tune --tf32 --dtype=f64", "the dtype is f64"),
        ("compile --tf32 --modulus=7", "the dtype is f32"),
        ("explain --tf32 --kernel=hopper_f32_plain_128x256", "not a TF32 kernel"),
        ("compile --gram --modulus=7", "--gram contradicts"),
    ],
)
def test_contradictions_name_their_cause(run, arguments, cause):
    status, out, err = run(*arguments.split())
    assert (status, out) == (2, "") and cause in err


@pytest.mark.parametrize(
    ("options", "start", "has_cublas"),
    [
        ("--dtype=c64", "c64 m=4096 n=4096 k=4096 runs hopper_c64_residue", True),
        ("--dtype=c128 --gram", "k=4096 gram runs hopper_c128_residue", True),
        ("--tf32", "k=4096 tf32 runs hopper_f32_tf32", True),
        ("--dtype=i64 --modulus=251", "k=4096 modulus=251 runs hopper_i64_residue", False),
    ],
)
def test_explain_weighs_cublas_only_where_it_could_run(run, options, start, has_cublas):
    status, out, err = run("explain", "--gpu_arch=hopper", "--m=4096", "--max_level=1", *options.split())
    assert status == 0 and start in out.splitlines()[0], err
    assert ("\ncuBLAS " in out) == has_cublas


def test_the_modulus_reaches_a_named_kernel_and_admits_a_scheme(run, binary):
    wrapping, modular = (run("explain", f"--kernel={WHOLE}", *more) for more in ([], ["--modulus=251"]))
    assert wrapping[0] == modular[0] == 0 and "251" in modular[1] and wrapping[1] != modular[1]
    arguments = ("explain", "--gpu_arch=hopper", "--dtype=i32", "--level=1", "--scheme", binary)
    assert "modulus=2 admits it" in run(*arguments)[2]
    assert "1x2x1r3" in run(*arguments, "--modulus=2")[1].splitlines()[0]


@pytest.mark.parametrize(
    ("options", "dtypes"),
    [
        ([], {"f16", "bf16", "f32", "f64"}),
        (["--modulus=7"], {"i32", "i64"}),
        (["--dtype=z"], {"c128"}),
        (["--tf32"], {"f32"}),
    ],
)
def test_compile_takes_the_dtypes_that_its_product_implies(run, monkeypatch, tmp_path, options, dtypes):
    builds = []
    monkeypatch.setattr(kernel_files, "write_kernels", lambda wanted, *_: builds.extend(wanted))
    assert run("compile", "--gpu_arch=hopper", "--level=0", "-o", tmp_path, *options)[0] == 0
    assert {build.kernel.dtype.name for build in builds} == dtypes


@pytest.mark.parametrize(
    ("name", "option", "constant", "ending"),
    [(COMPLEX, "--gram", "kIsGram = true", "gram_col_row_row"), (WHOLE, "--modulus=7", "kModulus = 7", "modulus_7")],
)
def test_compile_prints_and_exports_the_product(run, tmp_path, name, option, constant, ending):
    _, out, _ = run("compile", f"--kernel={name}", option, "--output=-")
    assert constant in out and f"Compiled as {name}_{ending} for" in out
    assert run("compile", f"--kernel={name}", option, "--standalone", "-o", tmp_path)[0] == 0
    assert (tmp_path / "include" / f"{name}_{ending}.h").is_file()


@pytest.mark.parametrize(
    ("options", "keys"), [("--dtype=c64 --gram", {"gram": True}), ("--dtype=i32 --modulus=251", {"modulus": 251})]
)
def test_tune_races_what_auto_would_run(run, fake_gpu, monkeypatch, tuning_file, options, keys):
    def race(device, workloads, effort):
        with device.current():
            for workload in workloads:
                workload.run(1)
        return [Timing((1.0,), 1, False)] * len(workloads)

    monkeypatch.setattr(trials, "race", race)
    monkeypatch.setattr(trials, "compile_many", lambda *_: {})
    status, _, err = run("tune", "--m=256", "--max_level=0", *options.split())
    (entry,) = json.loads(tuning_file.read_text())["entries"]
    assert status == 0 and {key: entry[key] for key in ("gram", "modulus") if key in entry} == keys, err
    *_, last = fake_gpu.work
    a, b, *_ = last.details["params"].matrices
    assert (entry["kernel"] == "cublas") == (a.data == b.data) == ("gram" in keys)
    assert ("subcuber_mirror" in [work.name for work in fake_gpu.work]) == ("gram" in keys)
    assert ("kIsGram = true" if "gram" in keys else "kModulus = 251") in last.details["source"]


def test_a_tf32_winner_serves_only_calls_that_allow_tf32(run, fake_gpu, monkeypatch, tuning_file):
    monkeypatch.setattr(trials, "race", lambda _, workloads, effort: [Timing((1.0,), 1, False)] * len(workloads))
    monkeypatch.setattr(trials, "compile_many", lambda *_: {})
    assert run("tune", "--m=256", "--tf32")[0] == 0
    (entry,) = json.loads(tuning_file.read_text())["entries"]
    assert (entry["tf32"], entry["accuracy"]) == (True, "element")
    reasons = [run("explain", "--m=256", option)[1].splitlines()[0] for option in ("--tf32", "--accuracy=row")]
    assert ["`subcuber tune`" in reason for reason in reasons] == [True, False]
