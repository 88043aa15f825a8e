import tomllib
from functools import partial

import pytest

from kernel_runner.records import rows_as_csv
from scripts.cost_model.command import command
from scripts.cost_model.fit import Sample, fit_rates, log_errors
from scripts.cost_model.sweep import SWEEPS, row_of
from subcuber.choice.cost import kernel_geometry, predict, predict_cublas
from subcuber.cli.shell import run_command
from subcuber.runtime.timing import Timing
from subcuber.spec.profile import H100, Rates
from subcuber.spec.request import Request


def test_the_fit_finds_the_rates_that_made_the_times():
    _, sweep, _ = SWEEPS["floating"]
    true = H100.rates["f32"]._replace(engine=0.8 * H100.rates["f32"].engine, cublas=1.2 * H100.rates["f32"].cublas)
    samples = [
        Sample(problem, H100, kernel and kernel_geometry(kernel, problem, H100), 0)
        for problem in list(sweep.problems())[:4]
        for kernel in (None, *sweep.kernels(problem, H100)[:3])
    ]
    samples = [sample._replace(seconds=sample.predicted(true)) for sample in samples]
    assert abs(log_errors(samples, H100.rates["f32"])).max() > 0.15
    fitted = fit_rates(samples)
    assert (fitted.engine, fitted.cublas) == pytest.approx((true.engine, true.cublas), rel=0.01)


@pytest.fixture
def fit(tmp_path, run_main):
    def run(content):
        (path := tmp_path / "sweep.csv").write_bytes(content)
        return run_main(partial(run_command, command, "cost_model"), "fit", path)

    return run


def test_residue_kernels_of_both_dtypes_share_their_rates(fit):
    def timing(problem, implementation):
        if implementation.is_generated:
            seconds = predict(kernel_geometry(implementation.kernel, problem, H100), H100, true).total
        else:
            seconds = predict_cublas(problem, problem.layouts, H100, Request()).total
        return Timing((1000 * seconds,), 1, False)

    true = H100.rates["int8"]._replace(engine=0.8 * H100.rates["int8"].engine, cublas=1.2 * H100.rates["int8"].cublas)
    entries = [entry for sweep in SWEEPS["residues"] for entry in sweep._replace(shapes=3).entries(H100)]
    status, out, _ = fit(rows_as_csv([row_of(*entry, timing(*entry), H100) for entry in entries]))
    rows = tomllib.loads(out)["rates"]
    fitted = {kind: Rates._make(rows[rate][kind] for rate in Rates._fields) for kind in rows["engine"]}
    assert status == 0 and fitted["bf16"] == H100.rates["bf16"] and "in f64 with residues, its choices lose 0.0%" in out
    assert (fitted["int8"].engine, fitted["int8"].cublas) == pytest.approx((true.engine, true.cublas), rel=0.03)
    assert fitted["f64"] == pytest.approx(H100.rates["f64"], rel=0.01)


@pytest.mark.parametrize("content", [b"", b"mine\n1\n", b"\xff\xfe"])
def test_a_foreign_file_gets_one_line(fit, content):
    status, out, err = fit(content)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
