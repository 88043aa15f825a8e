"""The evaluation resumes, judges from its files alone, and fails when a claim does."""

import csv
import re
from itertools import product
from pathlib import Path

import pytest

from subcuber.encodings.residues import RESIDUES

pytest.importorskip("torch")

from scripts.evaluate import command as main
from scripts.evaluate.catalog import EXPERIMENTS
from scripts.evaluate.experiment import Claim, Experiment, Scale, Trial, largest
from subcuber.cli.shell import run_command
from subcuber.runtime.driver.device import get_device
from subcuber.spec.dtypes import FLOATS

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def run(tmp_path, capsys):
    def run(*arguments, commit="first"):
        with pytest.raises(SystemExit) as stop:
            run_command(main.command, "evaluate", [*arguments, f"--output={tmp_path}", f"--commit={commit}"])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def outcomes(monkeypatch):
    """What the steps of a stand-in for `sizes` give in turn. An exception is raised."""
    queue = []

    def measure():
        if isinstance(outcome := queue.pop(0), BaseException):
            raise outcome
        return [{"speedup": outcome}]

    def claims(rows):
        return [Claim("the best", largest(rows, "speedup"), at_least=1.1), Claim("another", None, at_most=1)]

    steps = [Trial("one", measure), Trial("two", measure)]
    stand_in = Experiment("sizes", lambda *_: steps, lambda _, figure: figure.add_subplot(), claims, needs_gpu=False)
    monkeypatch.setitem(EXPERIMENTS, "sizes", stand_in)
    return queue


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_an_interrupted_run_resumes_where_it_stopped(run, outcomes, tmp_path):
    outcomes += [1.0, KeyboardInterrupt(), 1.25]
    assert run("sizes")[0] == 130
    status, out, _ = run("sizes")
    assert status == 0 and not outcomes and "1.25  the best: at least 1.1" in out
    assert out.endswith("1 held, 0 failed, 1 not measured.\n")
    rows = rows_of(tmp_path / "sizes.csv")
    assert [(row["step"], row["speedup"]) for row in rows] == [("one", "1.0"), ("two", "1.25")]
    assert {"device", "driver", "cublas", "nvrtc", "power_limit_w"} <= rows[0].keys() and rows[0]["commit"] == "first"
    assert (tmp_path / "sizes.png").read_bytes().startswith(b"\x89PNG")


def test_a_claim_that_fails_fails_the_run(run, outcomes):
    outcomes += [1.0, 1.09]
    for arguments in ([], ["--report-only"]):
        status, out, _ = run("sizes", *arguments)
        assert status == 1 and "FAILS" in out


def test_results_of_two_commits_are_never_mixed(run, outcomes, tmp_path):
    outcomes += [1.0, KeyboardInterrupt()]
    run("sizes")
    before = (tmp_path / "sizes.csv").read_bytes()
    status, _, err = run("sizes", commit="second")
    assert status == 1 and "from commit first" in err and (tmp_path / "sizes.csv").read_bytes() == before


def test_a_foreign_file_is_left_alone_and_an_empty_folder_is_no_success(run, outcomes, tmp_path):
    assert "has no results" in run("--report-only")[2]
    (tmp_path / "sizes.csv").write_text("mine\n1\n")
    assert "not a result of this evaluation" in run("sizes")[2]
    assert (tmp_path / "sizes.csv").read_text() == "mine\n1\n"


@pytest.mark.parametrize("name", [name for name in EXPERIMENTS if name != "structure"])  # that run did not have it
def test_the_published_run_keeps_every_claim_and_the_manual_gives_its_figures(name):
    rows, first = rows_of(DOCS / f"results/{name}.csv"), rows_of(DOCS / "results/sizes.csv")[0]
    assert {(row["device"], row["commit"], row["scale"]) for row in rows} == {
        (first["device"], first["commit"], "full")
    }
    claims = list(EXPERIMENTS[name].claims(rows))
    assert claims and [claim for claim in claims if not claim.holds] == []
    in_manual = set(map(float, re.findall(r"\d+(?:\.\d+)?", (DOCS / "performance.md").read_text())))
    assert {float(x) for claim in claims for x in re.findall(r"published as (.*)", claim.text)} <= in_manual


def test_the_error_study_sees_errors_grow_with_the_level(run, tmp_path):
    assert run("errors", "--scale=tiny")[0] == 0
    rows = [row for row in rows_of(tmp_path / "errors.csv") if row["dtype"] == "bf16" and row["method"] != "cuBLAS"]
    classical, one, two = (float(row["rel_error"]) for row in rows)
    assert classical == pytest.approx(1.66e-3, rel=0.05) and 3 * classical < one < two / 2
    assert not any("residue" in row["kernel"] for row in rows_of(tmp_path / "errors.csv"))


def test_only_the_chosen_dtypes_are_measured(run, monkeypatch, tmp_path):
    steps = [Trial(dtype.name, lambda: [{"speedup": 1}], dtype=dtype) for dtype in FLOATS]
    stand_in = Experiment("sizes", lambda *_: steps, lambda _, figure: None, lambda _: [], needs_gpu=False)
    monkeypatch.setitem(EXPERIMENTS, "sizes", stand_in)
    run("sizes", "--dtype=f32", "--dtype=double")
    assert [row["step"] for row in rows_of(tmp_path / "sizes.csv")] == ["f32", "f64"]


@pytest.mark.parametrize(
    ("has_gpu", "names", "measures_errors"), [(True, [], False), (True, ["sizes", "errors"], True), (False, [], True)]
)
def test_the_quick_scale_keeps_what_is_named_or_all_that_can_run(run, monkeypatch, has_gpu, names, measures_errors):
    measured = []
    monkeypatch.setattr(main, "present_device", lambda: object() if has_gpu else None)
    monkeypatch.setattr(main, "describe_machine", lambda _: {})
    monkeypatch.setattr(main, "_measure", lambda experiments, *_: measured.extend(each.name for each in experiments))
    run(*names, "--scale=quick")
    assert "sizes" in measured and ("errors" in measured) == measures_errors
    assert list(EXPERIMENTS["errors"].steps(Scale.QUICK, None))


@pytest.mark.parametrize("name", [name for name, experiment in EXPERIMENTS.items() if name != "compile_time"])
def test_every_step_can_be_planned_and_has_a_dtype(fake_gpu, name):
    steps = list(EXPERIMENTS[name].steps(Scale.TINY, get_device()))
    assert steps and all(step.dtype for step in steps)
    kernels = [build.kernel for step in steps for build in step.builds]
    if name in ("errors", "schedules", "breakdown"):
        assert kernels and not any(kernel.guard for kernel in kernels)
    if name == "levels":
        assert {(kernel.level, (kernel.encoding is RESIDUES)) for kernel in kernels} == set(
            product((0, 1, 2), (False, True))
        )
    if name == "random_shapes":
        wide = [kernel for kernel in kernels if kernel.dtype.size > 2]
        assert {kernel.accuracy for kernel in wide} == {"element"} and any(
            (kernel.encoding is RESIDUES) for kernel in wide
        )
