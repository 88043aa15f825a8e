"""What `--report` measures, and what it prints."""

import struct

from blas.calls import STREAM

from subcuber.blas.report import report_lines
from subcuber.blas.stats import Count, Outcome, Totals

LAP, MS = struct.Struct("?QQPPi"), 10**6


def names(result):
    return [event[1] for event in result.events if event[0] in ("launch", "watch", "cublas")]


def test_a_call_lies_between_two_launches_and_nothing_waits(program, server):
    taken, passed = program.call(), program.call(alpha=0)
    for result in (taken, passed):
        assert names(result)[:: len(names(result)) - 1] == ["subcuber_start_watch", "subcuber_stop_watch"]
        assert {stream for _, stream, _ in result.of_kind("watch")} == {STREAM} and not result.of_kind("wait")
    ((workspace, size, _),) = taken.of_kind("allocate")
    is_whole, cublas_time, work, status, totals, _ = LAP.unpack_from(taken.of_kind("watch")[1][2]["bytes"])
    assert is_whole and 3 * MS < cublas_time < 5 * MS and work == 4096 * 4608 * 5120 // 1000 and status == workspace
    assert server.stats.peak_bytes == size and server.modules.compile_seconds > 0

    program.ask("write", totals, struct.pack("6Q", *range(1, 7)))
    assert [each.timed for each in server.stats.counts() if each.outcome is Outcome.TAKEN] == [Totals(*range(1, 7))]


def test_only_some_short_calls_are_timed(program):
    assert [n for n in range(70) if program.call(m=32).of_kind("watch")] == [1, 65]


def test_the_report_leads_with_the_gain_and_is_in_order_of_time():
    counts = [
        Count(640, Outcome.PASSED_ON, (8, 8, 8, 1), "gemm", "f32", "it is small", Totals(10, 2 * MS)),
        *(
            Count(3, Outcome.TAKEN, (m, 9, 9, 1), "trsm", "f64", "", Totals(3, m * MS, MS, 4 * MS, 8, 1))
            for m in range(1, 5)
        ),
        *[Count(1, Outcome.TAKEN, (7, 7, 7, 2), "gemm", "c64", "", Totals(5, 90 * MS, 90 * MS, 70 * MS, 6, 6))] * 2,
        Count(1, Outcome.PASSED_ON, (), "gemm", "", "it is f16"),
    ]
    assert [" ".join(line.split()) for line in report_lines(counts, 2.5, 1.25, 3 * 10**8)][:-1] == [
        "subcuber run: lost about 28 ms of GPU time, in a run of 2,500 ms",
        "Compiling took 1,250 ms, which later runs are spared.",
        "Up to 300 MB of extra GPU memory were held.",
        "GPU ms saved ms classical calls",
        "180.0 -40.0 100% 10 gemm c64, by SubCuber",
        "180.0 -40.0 100% 10 m=7 n=7 k=7 batch=2",
        "128.0 - - 640 gemm f32, left to cuBLAS: it is small",
        "128.0 - - 640 m=8 n=8 k=8",
        "10.0 12.0 12% 12 trsm f64, by SubCuber",
        *(f"{m}.0 3.0 12% 3 m={m} n=9 k=9" for m in (4, 3, 2)),
        "- - - 1 gemm, left to cuBLAS: it is f16",
    ]
