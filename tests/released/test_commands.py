"""Command lines with every flag that the manual of release 0.1.0 names, and its kernels' names."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from subcuber import load_scheme

ROOT = Path(__file__).parents[2]
LIST = "kernel_runner --list --gpu_arch=hopper"
EXPLAIN = "subcuber explain --gpu_arch=hopper"
LEAF = "hopper_f16_sw_cublas_leaf"


@pytest.fixture(autouse=True)
def archive(among_old_files):
    scheme = load_scheme("strassen")
    u, v, w = (np.array(table, int).T for table in (scheme.u, scheme.v, scheme.w))
    np.savez("schemes.npz", **{"2,2,2": np.stack([u, v, w[[0, 2, 1, 3]]]), "1,1,1": np.ones((3, 1, 1))})


@pytest.mark.parametrize("gpu", ["volta", "ampere", "ada", "hopper", "blackwell"])
def test_every_kernel_keeps_its_name_and_its_gpus(run, gpu):
    lines = "".join(Path(folder, "kernel_names.txt").read_text() for folder in (".", "with_accuracies")).splitlines()
    released = {name for name, *gpus in map(str.split, lines) if gpu in gpus}
    products = {f"--dtype={name.split('_')[1]}{' --tf32' * ('_tf32_' in name)}" for name in released}
    lists = (run(f"kernel_runner --list --gpu_arch={gpu} {product} --strassen_level=all") for product in products)
    assert released and not released - set("".join(lists).split())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("subcuber doctor", "compiler"),
        ("subcuber schemes", r"laderman +<3,3,3;23>"),
        ("subcuber check laderman", r"stability factor +35"),
        ("subcuber check scheme.json", "<2,4,3;22>"),
        ("subcuber check schemes.npz --key 2,2,2", "<2,2,2;7>"),
        (f"{EXPLAIN} --m=8192 --n=4096 --k=6000 --dtype=f64 --max_level=1", "f64 m=8192 n=4096 k=6000 runs"),
        (f"{EXPLAIN} --m 2048 --experts 4 --dtype bf16 --layout tn --level 1", r"runs hopper_bf16_(sw|strassen)_"),
        (f"{EXPLAIN} --m=4096 --dtype=f16 --scheme=sw --scheme=2x2x3", "runs hopper_f16_sw_2x2x3r11_"),
        (f"{EXPLAIN} --dtype=f16 --level=1 --scheme=schemes.npz --key=2,2,2", "runs hopper_f16_2x2x2r7_"),
        (f"{EXPLAIN} --dtype=bf16 --level=1 --scheme=sw --schedule=schedule.toml", r"runs \w+_128x192_mine"),
        ("subcuber explain --kernel=hopper_f32_sw_stream_128x256 --streams=7", "stream 6"),
        (f"{LIST} --strassen_level=1,2 --dtype=f64", "^hopper_f64_strassen_stream_level_2_"),
        (f"{LIST} --level 3 --kernel_regex=sw_stream", "^hopper_f32_sw_stream_level_3_128x256$"),
        (f"{LIST} --kernel_regex=cutlass --dtype=f64", "^hopper_f64_cutlass_128x128$"),
        (f"{LIST} --scheme LADERMAN", "^hopper_f32_3x3x3r23_stream_128x256$"),
        (f"{LIST} --scheme schemes.npz --key 2,2,2 --scheme sw", "^hopper_f32_2x2x2r7_sw_stream_level_2_128x256$"),
        (f"{LIST} --schedule schedule.toml --dtype=bf16", "_mine$"),
        *((f"{LIST} --dtype={name}", "^hopper_f16_") for name in ("fp16", "half", "H")),
        *((f"{LIST} --dtype={name}", "^hopper_f32_") for name in ("fp32", "float", "s")),
        *((f"{LIST} --dtype={name}", "^hopper_f64_") for name in ("FP64", "double", "d")),
        *((f"kernel_runner --list --gpu_arch={name}", "^ampere_f32_") for name in ("80", "sm80", "Ampere")),
        *((f"kernel_runner --list --gpu_arch={name}", "^hopper_f32_") for name in ("sm90a", "compute_90a")),
    ],
)
def test_a_command_line(run, line, expected):
    assert re.search(expected, run(line), re.MULTILINE)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ("--m=4096,8192", [(4096, 4096, 4096), (8192, 8192, 8192)]),
        ("--m=4096:12288:4096 --k=64", [(4096, 4096, 64), (8192, 8192, 64), (12288, 12288, 64)]),
        ("--m=1024:4096:x2 --n=14336 --k=4096", [(1024, 14336, 4096), (2048, 14336, 4096), (4096, 14336, 4096)]),
        ("--experts=8 --layout=nt", [(8192, 8192, 8192)]),
        ("--groups 8 --layout TT --iterations 3 --warmup 0", [(8192, 8192, 8192)]),
    ],
)
def test_the_runners_problems(run, sizes, expected):
    out = run(f"kernel_runner --device=cpu --kernel_regex=^cublas {sizes}")
    found = re.findall(r"^Problem:.* m=(\d+) n=(\d+) k=(\d+)", out, re.MULTILINE)
    assert [tuple(map(int, problem)) for problem in found] == expected


def test_the_runners_variants_of_a_kernel(run):
    pytest.importorskip("matplotlib", reason="needs the plot extra")
    line = f"kernel_runner --device=cpu --gpu_arch=hopper --dtype=f16 --kernel_regex=^{LEAF}$ --csv out.csv"
    for options, columns in (
        ("--streams=7 --packed_b --plot out.svg", ",7,True,False,"),
        ("--scaling", ",1,False,True,"),
    ):
        run(f"{line} {options}")
        assert re.search(f"^{LEAF},1,compiled,.*{columns}", Path("out.csv").read_text(), re.MULTILINE)


@pytest.mark.parametrize(
    "options",
    [
        f"--kernel={LEAF}",
        f"--gpu_arch=hopper --dtype=f16 --level=1 --kernel_regex=^{LEAF}$ --scheme=sw --layout=nn --skip-unsupported",
    ],
)
def test_compile_writes_a_source_and_a_cubin(run, options):
    run(f"subcuber compile {options} --output out")
    assert Path(f"out/{LEAF}.cu").exists() and Path(f"out/{LEAF}.cubin").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("--kernel=hopper_f32_sw_stream_128x256 --layout=tn --streams=7", "_col_row_row_streams_7"),
        ("--kernel=hopper_f32_sw_stream_128x256 --unaligned", "_any_any_any"),
        ("--kernel=hopper_f32_2x2x2r7_stream_128x256 --scheme=schemes.npz --key=2,2,2", "_[0-9a-f]{8}"),
        ("--kernel=hopper_f64_plain_64x128 --schedule=schedule.toml", "_[0-9a-f]{8}"),
    ],
)
def test_an_exports_name(run, options, name):
    run(f"subcuber compile --standalone {options} -o out")
    kernel = options.split()[0].removeprefix("--kernel=")
    assert sum(bool(re.fullmatch(kernel + name, header.stem)) for header in Path("out/include").iterdir()) == 1


def test_tune_takes_its_options(run):
    """An unknown option is refused before --help is answered."""
    options = "--m=4096,8192 --n=14336 --k=4096 --experts=2 --dtype=bf16 --layout=nt --max_level=1"
    assert "Usage" in run(f"subcuber tune {options} --help")
    assert "--max_levels" in run("subcuber tune --max_levels=1 --help", status=2)


def test_exit_statuses(run):
    assert len(run("kernel_runner --m=many", status=2).splitlines()) == 1
    assert len(run("subcuber check absent.txt", status=1).splitlines()) == 1


def test_the_environment(run, monkeypatch):
    monkeypatch.setenv("SUBCUBER_CACHE_DIR", str(Path("cache").resolve()))
    assert str(Path("cache").resolve()) in run("subcuber doctor")
    for variable, level in ("SPLIT_COMPILE", ""), ("PRESUM_LEVEL_2_SPLIT_COMPILE", "_level_2"):
        with monkeypatch.context() as patch:
            patch.setenv(variable, "many")
            assert variable in run(f"subcuber compile --kernel={LEAF}{level}", status=1)


@pytest.mark.parametrize(
    "line",
    [
        "scripts.evaluate sizes errors --scale=quick --output=results",
        "scripts.cost_model measure sweep.csv",
        "scripts.cost_model fit sweep.csv",
    ],
)
@pytest.mark.slow
def test_the_scripts_take_their_arguments(line):
    pytest.importorskip("matplotlib", reason="needs the plot extra")
    pytest.importorskip("torch")
    done = subprocess.run([sys.executable, "-m", *line.split(), "--help"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "Usage" in done.stdout, done.stderr


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    "targets",
    [
        "all run test eval eval-quick no_cuda_declarations EXTRA=cu12",
        "kernel_runner_volta kernel_runner_ampere kernel_runner_hopper",
        "-C tests run-tests run-volta-tests run-ampere-tests run-hopper-tests TIER=extended STRICT=1",
        "-C tests run-test_ampere_f32_strassen_winograd_tile",
    ],
)
def test_the_make_targets_exist(targets):
    done = subprocess.run(["make", "--dry-run", *targets.split()], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
