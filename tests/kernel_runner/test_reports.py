import csv
import io
import json
from dataclasses import replace

import pytest

from kernel_runner.implementations import baselines
from kernel_runner.records import as_csv, as_json
from kernel_runner.results import Result, Status
from kernel_runner.table import TIMED, format_table
from subcuber.spec.dtypes import F16
from subcuber.spec.problem import Problem

LONG_NAME = "hopper_f16_" + "x" * 90
BASE = Result.of(baselines(F16)[0], Problem.dense(F16, 64, 32, 16), Status.OK)
RESULTS = [
    replace(BASE, median_ms=2.0, gflops=500.0, speedup=1.0, spread=0.01, rel_error=2e-4, workspace_bytes=0),
    replace(BASE, kernel=LONG_NAME, level=1, split_k=2, median_ms=1.6, gflops=625.0, speedup=1.25),
    replace(BASE, kernel="broken", status=Status.WRONG, median_ms=0.1, gflops=1e4, reason="it\ndiffers"),
    replace(BASE, kernel="absent", status=Status.SKIPPED, reason="no room"),
]


def test_the_table_can_be_parsed():
    _, header, *rows, last = format_table(RESULTS, TIMED).splitlines()
    assert header.split()[:4] == ["kernel", "split_k", "avg_ms", "gflops"]
    cells = [row.split(maxsplit=len(header.split()) - 1) for row in rows]
    assert cells[0] == ["cublas_f16", "1", "2.0000", "500.0", "1.000", "1.0%", "2.0e-04", "0.0", "ok"]
    assert [row[-1] for row in cells[2:]] == ["wrong: it differs", "skipped: no room"]
    assert last == f"Best kernel: {LONG_NAME} split_k=2 avg_ms=1.6000 gflops=625.0"


def test_a_wrong_kernel_is_never_best():
    assert "Best" not in format_table(RESULTS[2:], TIMED)


def test_packed_figures_are_labelled():
    *_, row, last = format_table([replace(RESULTS[1], packed_b=True)], TIMED).splitlines()
    assert row.endswith("ok packed_b=1") and last.endswith("packed_b=1")


def test_marks_are_shown_only_where_there_are_some():
    rows = [format_table([replace(BASE, marked_share=share)], TIMED) for share in (0.0, 1 / 16384, 1.0)]
    assert [row.split()[-1] for row in rows] == ["ok", "marked=0.0061%", "marked=100%"]


def test_json_has_figures_only_for_what_ran():
    document = json.loads(as_json(RESULTS, {"device": "card"}))
    assert (document["format"], document["device"]) == (1, "card")
    assert document["results"][0].keys() >= {"kernel", "level", "status", "median_ms", "speedup", "rel_error"}
    assert "median_ms" not in document["results"][3]


def test_csv_keeps_a_file_name_as_text():
    text = as_csv(RESULTS, {"schemes": ['=SUM(1,"2").txt']}).decode()
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["median_ms"] for row in rows] == ["2.0", "1.6", "0.1", ""]
    assert rows[0]["schemes"] == '\'=SUM(1,"2").txt'


@pytest.mark.parametrize(("sizes", "label"), [([64], LONG_NAME), ([64, 128], "best of level 1")], ids=["bars", "lines"])
def test_figures_name_what_they_show(sizes, label):
    pytest.importorskip("matplotlib", reason="needs the plot extra")
    from kernel_runner.plot import draw

    figure = draw([replace(result, m=size) for size in sizes for result in RESULTS[:2]], "card", "svg").decode()
    assert label in figure and "card, f16" in figure
