"""The evaluation resumes, judges from its files alone, and fails when a claim does."""

import csv
import re
from functools import partial
from pathlib import Path

import pytest

pytest.importorskip("torch")

from scripts.evaluate import claims, races, unchanged
from scripts.evaluate import command as main
from scripts.evaluate.step import Setting, Step
from scripts.evaluate.tables import TABLES
from subcuber.cli.shell import run_command
from subcuber.runtime.driver.device import get_device
from subcuber.spec.dtypes import F32, FLOATS

DOCS = Path(__file__).parents[2] / "docs"
ROW = {"step": "one", "label": "default", "device": "H100", "scale": "full", "run": "second", "tolerance": "0.05"}


@pytest.fixture
def run(tmp_path, run_main, monkeypatch):
    monkeypatch.setenv("SUBCUBER_TUNING_FILE", "")  # so that the command's own setting is undone

    def run(*arguments, commit="first"):
        evaluate = partial(run_command, main.command, "evaluate")
        return run_main(evaluate, *arguments, f"--output={tmp_path}", f"--commit={commit}")

    return run


@pytest.fixture
def outcomes(monkeypatch):
    """What the steps of a stand-in for `sizes` give in turn. An exception is raised. Only the second repeats."""
    queue = []

    def measure():
        if isinstance(outcome := queue.pop(0), BaseException):
            raise outcome
        return [{"label": "default", "speedup": outcome, "least_speedup": 1.1, "most_distance": 1}]

    monkeypatch.setitem(TABLES, "sizes", lambda _: [Step("one", measure), Step("two", measure, repeats=True)])
    return queue


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_an_interrupted_run_resumes_where_it_stopped(run, outcomes, tmp_path):
    outcomes += [1.2, KeyboardInterrupt(), 1.25]
    assert run("sizes")[0] == 130
    status, out, _ = run("sizes")
    assert status == 0 and not outcomes and "1.25  speed-up of two, at least 1.1" in out
    assert out.endswith("2 held, 0 failed, 2 not measured.\n")
    rows = rows_of(tmp_path / "sizes.csv")
    assert [(row["step"], row["speedup"]) for row in rows] == [("one", "1.2"), ("two", "1.25")]
    assert {"device", "driver", "cublas", "nvrtc", "power_limit_w"} <= rows[0].keys() and rows[0]["commit"] == "first"
    assert (tmp_path / "sizes.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("figure", [1.09, float("nan")])
def test_a_claim_that_fails_fails_the_run(run, outcomes, figure):
    outcomes += [figure, 1.2]
    for arguments in ([], ["--report-only"]):
        status, out, _ = run("sizes", *arguments)
        assert status == 1 and "FAILS" in out


@pytest.mark.parametrize(("again", "status"), [([1.3, 1.0, 1.2], 0), ([1.3, 1.0, 1.05], 1)])
def test_a_race_that_misses_counts_by_the_median_of_three_more(run, outcomes, tmp_path, again, status):
    outcomes += [1.2, 0.9, *again]
    assert run("sizes")[0] == status and float(rows_of(tmp_path / "sizes.csv")[1]["speedup"]) == again[-1]


@pytest.mark.parametrize(
    ("change", "verdicts"),
    [
        ({}, [True, True]),
        ({"speedup": "1.89"}, [False, True]),
        ({"speedup": "1.89", "tolerance": "0.5"}, [False, True]),
        ({"rel_error": "3e-6"}, [True, False]),
        ({"speedup": "1.2", "device": "H200"}, [True, True]),
        ({"speedup": "0.9", "device": "H200"}, [False, True]),
        ({"speedup": "1.2", "rel_error": "1", "run": "first"}, [True, None]),
    ],
    ids=str,
)
def test_limits_come_from_another_run_and_for_speeds_from_the_same_card(change, verdicts):
    published = [ROW | {"run": "first", "speedup": "2", "rel_error": "1e-6"}]
    row = ROW | {"speedup": "1.91", "least_speedup": "0.95", "rel_error": "1.9e-6"} | change
    assert [claim.holds for claim in claims.claims(row, published)] == verdicts


def test_results_of_two_commits_are_never_mixed(run, outcomes, tmp_path):
    outcomes += [1.2, KeyboardInterrupt()]
    run("sizes")
    before = (tmp_path / "sizes.csv").read_bytes()
    status, _, err = run("sizes", commit="second")
    assert status == 1 and "from commit first" in err and (tmp_path / "sizes.csv").read_bytes() == before


def test_a_foreign_file_is_left_alone_and_an_empty_folder_is_no_success(run, outcomes, tmp_path):
    assert "has no results" in run("--report-only")[2]
    (tmp_path / "sizes.csv").write_text("mine\n1\n")
    assert "not a result of this evaluation" in run("sizes")[2]
    assert (tmp_path / "sizes.csv").read_text() == "mine\n1\n"


def test_only_the_chosen_dtypes_are_measured(run, monkeypatch, tmp_path):
    steps = [Step(dtype.name, lambda: [{"label": "default", "speedup": 1}], dtype=dtype) for dtype in FLOATS]
    monkeypatch.setitem(TABLES, "sizes", lambda _: steps)
    run("sizes", "--dtype=f32", "--dtype=double")
    assert [row["step"] for row in rows_of(tmp_path / "sizes.csv")] == ["f32", "f64"]


def test_a_wrong_product_fails_its_race(run, monkeypatch):
    monkeypatch.setitem(TABLES, "sizes", lambda setting: races.race_steps([races.Race(F32, (4096,) * 3)], setting))
    monkeypatch.setattr(races.subcuber, "matmul", lambda a, b, c: c.copy_(a @ b * 1.001))
    status, out, _ = run("sizes", "--scale=tiny")
    assert status == 1 and re.search(r"FAILS .* share of an element's bound", out)


@pytest.mark.slow
def test_a_program_that_fails_ends_both_processes_and_the_run(run, monkeypatch):
    monkeypatch.setattr(unchanged, "PROGRAMS", ["f32 k-means", "absent"])
    status, _, err = run("programs", "--scale=tiny")
    assert status == 1 and "the programs failed (alone, subcuber run)" in err


def test_the_error_study_sees_errors_grow_with_the_level_and_with_no_guard(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Setting, "side", lambda *_: 1024)  # a tiny product would lie in one block
    assert run("errors", "--scale=tiny", "--dtype=bf16")[0] == 0
    rows = rows_of(tmp_path / "errors.csv")
    guarded, one, two, uneven_guarded, uneven, _ = (float(row["rel_error"]) for row in rows)
    classical = float(rows[0]["cublas_error"])
    assert classical == pytest.approx(1.66e-3, rel=0.1) and 3 * classical < one < two / 2
    assert uneven > 10 * uneven_guarded and uneven_guarded < 2 * guarded


@pytest.mark.parametrize("name", TABLES)
def test_every_step_can_be_planned_and_has_a_name_of_its_own(fake_gpu, name):
    full, quick = ([step.name for step in TABLES[name](Setting(get_device(), is_quick))] for is_quick in (False, True))
    assert full and len(set(full)) == len(full) and set(quick) <= set(full)


@pytest.mark.parametrize("name", TABLES)
def test_one_run_is_published_which_keeps_its_own_limits_and_whose_speeds_the_manual_gives(name):
    rows, manual = rows_of(DOCS / "results" / f"{name}.csv"), (DOCS / "performance.md").read_text()
    assert {row["run"] for row in rows} == {rows_of(DOCS / "results" / "programs.csv")[0]["run"]}
    assert [row["step"] for row in rows for each in claims.claims(row, []) if each.holds is False] == []
    listed = [row for row in rows if row.get("speedup") and name != "sweep"]
    assert [row["step"] for row in listed if f"{float(row['speedup']):.2f}" not in manual] == []
