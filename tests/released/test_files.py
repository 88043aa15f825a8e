"""Files that earlier releases wrote."""

import csv
import json
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from subcuber import Scheme, load_scheme, matmul
from subcuber.choice.tunings import Winner, read_entries, store_winner, tuned_for
from subcuber.kernels.catalog import find_kernel
from subcuber.spec.dtypes import F32
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem
from subcuber.spec.request import Request

pytestmark = pytest.mark.usefixtures("among_old_files")

H100 = "NVIDIA H100 80GB HBM3"
HALVES = Scheme(u=[[1, 1], [1, -1]], v=[[1, 1], [1, -1]], w=[["1/2"], ["1/2"]])
COMPOSED = load_scheme("2x2x3").compose(HALVES)


def test_a_saved_scheme():
    scheme = load_scheme("scheme.json")
    assert (scheme.dims, scheme.u, scheme.v, scheme.w) == ((2, 4, 3), COMPOSED.u, COMPOSED.v, COMPOSED.w)


def test_pickled_schemes():
    schemes = pickle.loads(Path("schemes.pickle").read_bytes())
    today = [load_scheme("winograd"), COMPOSED]
    assert schemes == today and list(map(hash, schemes)) == list(map(hash, today))
    assert [(scheme.label, scheme.stability, len(scheme.factors)) for scheme in schemes] == [
        ("sw", 18, 1),
        ("2x4x3r22", 48, 2),
    ]
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 40, 40)).astype(np.float64)
    for scheme in schemes:
        assert np.array_equal(matmul(a, b, level=1, scheme=scheme), a @ b)


@pytest.mark.parametrize(
    "name",
    [
        "hopper_f16_sw_interleaved_presum_cooperative_max_fusion_128x192_mine",
        "hopper_bf16_sw_interleaved_presum_level_2_cooperative_max_fusion_128x192_mine",
        "hopper_f16_sw_kernel_presum_pingpong_low_fusion_128x128",
        "volta_f32_sw_fused_presum_128x64",
        "ampere_f32_sw_tile_128x64",
        "hopper_f64_plain_64x128",
        "hopper_f32_sw_stream_level_3_192x128",
    ],
)
def test_a_schedule_file(run, name):
    assert f"{name}\n" in run(f"subcuber explain --schedule schedule.toml --kernel={name}")


@pytest.mark.parametrize("name", ["tuning.json", "with_accuracies/tuning.json"])
def test_an_older_releases_tunings_are_kept_whole_and_not_used(tuning_file, name):
    shutil.copy(name, tuning_file)
    store_winner(H100, Problem.row_major(F32, 64, 64, 64), Request(accuracy=Accuracy.NORM), Winner("cublas", 1, 0.01))
    old = json.loads(Path(name).read_text())["entries"]
    assert read_entries(tuning_file)[:-1] == old
    assert all(find_kernel(entry["kernel"]) for entry in old if entry["kernel"] != "cublas")
    cube = Problem.row_major(F32, 4096, 4096, 4096)
    assert [tuned_for(H100, cube, Request(accuracy=accuracy)) for accuracy in Accuracy] == [None] * 3


def test_a_scheme_that_holds_only_modulo_2():
    saved, pickled = load_scheme("with_accuracies/scheme.json"), Path("with_accuracies/scheme.pickle").read_bytes()
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 40, 40))
    for scheme in (saved, pickle.loads(pickled)):
        assert (scheme.rank, scheme.modulus) == (7, 2)
        assert np.array_equal(matmul(a, b, level=1, scheme=scheme, modulus=2), a @ b % 2)


@pytest.mark.parametrize(
    "name",
    [
        "hopper_c128_residue_sw_stream_128x256_mine",
        "hopper_i64_residue_sw_kernel_presum_128x256_mine",
        "hopper_f32_tf32_plain_cooperative_128x128",
        "ampere_f64_plain_128x64_mine",
    ],
)
def test_a_schedule_file_with_encodings(run, name):
    assert f"{name}\n" in run(f"subcuber explain --schedule with_accuracies/schedule.toml --kernel={name}")


@pytest.mark.parametrize(
    ("results", "selection"),
    [
        ("results", "--dtype=f16 --kernel_regex=^hopper_f16_sw_cublas_leaf$"),
        pytest.param(
            "with_accuracies/results",
            "--dtype=i32 --modulus=251 --kernel_regex=^hopper_i32_residue_plain",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_todays_results_have_every_key_and_column(run, results, selection):
    old_json, old_csv = f"{results}.json", f"{results}.csv"
    run(f"kernel_runner --device=cpu --gpu_arch=hopper {selection} --json today.json --csv today.csv")

    old, new = (json.loads(Path(name).read_text()) for name in (old_json, "today.json"))
    assert old.keys() <= new.keys()
    assert all(new[key] == old[key] for key in ("format", "device", "gpu_arch"))
    assert isinstance(new["schemes"], list) and ("winograd" in new["schemes"]) == ("winograd" in old["schemes"])
    today = {result["kernel"]: result for result in new["results"]}
    for before in old["results"]:
        assert before.keys() <= today[before["kernel"]].keys()
        for key in before.keys() - {"registers", "spill_bytes", "shared_bytes", "reason"}:
            assert today[before["kernel"]][key] == before[key]

    old, new = (csv.DictReader(Path(name).read_text().splitlines()) for name in (old_csv, "today.csv"))
    assert new.fieldnames[: len(old.fieldnames)] == old.fieldnames
    assert {(row["kernel"], row["status"]) for row in old} <= {(row["kernel"], row["status"]) for row in new}


@pytest.mark.parametrize(
    ("tables", "figure"),
    [("evaluation", r"0\.7839 +speed-up of f32 .*: tile"), ("with_accuracies/evaluation", r"7\.04")],
)
@pytest.mark.slow
def test_the_evaluation_reports_on_old_tables(tables, figure):
    pytest.importorskip("matplotlib", reason="needs the plot extra")
    pytest.importorskip("torch")
    folder = Path(tables).resolve()
    command = [sys.executable, "-m", "scripts.evaluate", "--report-only", "--output", folder]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for table in folder.glob("*.csv"):
        assert f"\n{table.stem}, on {H100}" in done.stdout and table.with_suffix(".png").exists()
    assert re.search(figure, done.stdout)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_c_program_fits_todays_export(run):
    run("subcuber compile --standalone --kernel=hopper_f32_sw_stream_128x256 -o gemm")
    command = ["cc", "-std=c11", "-Wall", "-Werror", "-fsyntax-only", "-Igemm/include", "program.c"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "project(hopper_f32_sw_stream_128x256 " in Path("gemm/CMakeLists.txt").read_text()
