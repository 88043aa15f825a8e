"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from itertools import takewhile
from pathlib import Path

import pytest

import kernel_runner.cli
import subcuber.cli
from subcuber.choice.tunings import tuned_for
from subcuber.kernels.catalog import find_kernel, list_kernels
from subcuber.kernels.planner import derive_plan
from subcuber.scheme import load_scheme
from subcuber.spec.dtypes import BF16, F32
from subcuber.spec.gpus import HOPPER
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Problem
from subcuber.spec.request import Request

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "ArtifactEval.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [block for page in pages for block in pattern.findall(page.read_text())]


def commands(program):
    lines = (shlex.split(line, comments=True) for block in blocks("sh") for line in block.splitlines())
    return [words[1:] for words in lines if words[:1] == [program]]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code.split("\n")[0])
def test_python_examples_run(code):
    """On the interpreter: the GPU becomes the CPU, and the sizes shrink."""
    torch = pytest.importorskip("torch")
    a, b = torch.randn(2, 64, 64)
    names = {"subcuber": subcuber, "a": a, "b": b, "model": torch.nn.Linear(4, 4)}
    exec(code.replace('"cuda"', '"cpu"').replace("8192", "64"), names)
    if "c" in names:
        assert torch.allclose(names["c"], names["a"] @ names["b"], atol=1e-3)
    elif "whole" in names:
        assert (names["gram"] == names["gram"].T).all()
        assert (names["reduced"] == names["whole"] @ names["whole"][:3] % 251).all()
    else:
        assert names["mine"] == names["same"] and load_scheme("4x2x2.json").dims == (4, 2, 2)


@pytest.mark.parametrize("arguments", commands("subcuber"), ids=" ".join)
def test_subcuber_commands_succeed(arguments, run_main):
    status, out, _ = run_main(subcuber.cli.main, *arguments)
    assert status == 0 and out


@pytest.mark.parametrize("arguments", commands("kernel_runner"), ids=" ".join)
def test_runner_commands_select_kernels(arguments, run_main):
    """A built-in scheme stands in for a published file."""
    arguments = takewhile(lambda word: word not in ("--json", "--csv", "--plot"), arguments)  # --list takes none
    arguments = ["laderman" if word.endswith(".sms") else word for word in arguments]
    status, out, _ = run_main(kernel_runner.cli.main, "--gpu_arch=hopper", *arguments, "--list")
    assert status == 0 and re.search("hopper_|ampere_|volta_", out)


def test_the_schedule_file_gives_kernels():
    (text,) = blocks("toml")
    Path("mine.toml").write_text(text)
    kernels = list_kernels(HOPPER, BF16, schemes=[load_scheme("sw")], schedule_file=Path("mine.toml"))
    assert [derive_plan(kernel).kernel.name.split("_")[-2:] for kernel in kernels] == [["128x192", "mine"]] * 2


def test_the_tuning_file_is_read(tuning_file):
    (text,) = blocks("json")
    tuning_file.write_text(text)
    winner = tuned_for("NVIDIA H100 80GB HBM3", Problem.row_major(F32, 4096, 4096, 4096), Request())
    assert find_kernel(winner.kernel).accuracy is Accuracy.ELEMENT


def test_the_typed_scheme_is_strassens():
    typed = re.search(r"    # Strassen, 1969\n(    .*\n)+", (ROOT / "docs/schemes.md").read_text())[0]
    Path("typed.txt").write_text(typed)
    assert load_scheme("typed.txt").w == load_scheme("strassen").w


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
