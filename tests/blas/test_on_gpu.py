"""Against the real cuBLAS. The stats show which calls our kernels ran."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from blas.level3 import cases

from subcuber.blas.preloading import preloading
from subcuber.blas.report import summary_of
from subcuber.blas.server import Server
from subcuber.blas.stats import Outcome, Stats
from subcuber.spec.gpus import HOPPER

pytestmark = pytest.mark.gpu
PROGRAMS = Path(__file__).with_name("gpu_programs.py")


@pytest.fixture(autouse=True)
def needs_pytorch_on_hopper(device):
    if device.gpu is not HOPPER:
        pytest.skip("these shapes are the ones that are taken on Hopper")
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a PyTorch that was built for CUDA")


def environment():
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(PROGRAMS.parents[1]), *sys.path])}


def counts_of(name, launcher=(), max_workspace=None):
    """The program's output, and its calls. Those that it asks of cuBLAS as a reference are left out."""
    server = Server(max_workspace, Stats())
    server.start()
    command = [sys.executable, *launcher, PROGRAMS, name]
    done = subprocess.run(command, env=preloading(environment(), server), capture_output=True, text=True)
    server.stop()
    counts = [each for each in server.stats.counts() if "multiprocessors" not in each.reason]
    assert done.returncode == 0, (done.stderr[-2000:], counts[:9])
    return done.stdout, counts


def run(name, **options):
    """The program's output, how many calls were taken, and why others were passed on."""
    output, counts = counts_of(name, **options)
    taken = sum(each.calls for each in counts if each.outcome is Outcome.TAKEN)
    return output, taken, " | ".join(each.reason for each in counts if each.reason)


TAKEN_CALLS = {"layer": 3, "views": 1, "batch_with_a_nan": 1, "conjugates": 2, "syrk": 2, "herk": 2, "gram": 2}
TAKEN_CALLS |= {"complex_step": 1, "scalars_on_the_device": 7, "arrays_of_pointers": 1, "tf32_allowed": 2, "graph": 5}
TAKEN_CALLS |= {
    f"level3_{name}": sum(len(list(cases(x))) for x in own) for name, own in (("single", "SC"), ("double", "DZ"))
}


@pytest.mark.parametrize("name", TAKEN_CALLS)
def test_taken_calls_are_right(name):
    assert run(name)[1:] == (TAKEN_CALLS[name], "")


def test_in_panels_under_a_cap():
    assert run("layer", max_workspace=12 * 2**20)[1:] == (3, "")


def test_threads_and_streams():
    assert run("threads_and_streams")[1] == 60


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_ill_conditioned_triangles_keep_cublass_residual(dtype):
    taken = [each for each in counts_of(f"ill_conditioned_{dtype}")[1] if each.outcome is Outcome.TAKEN]
    assert [each.calls for each in taken if (each.routine, each.dtype, each.shape[1]) == ("trsm", dtype, 4096)] == [2]


def test_jax():
    pytest.importorskip("jax")
    assert run("jax")[1]


def test_the_report_has_times_and_the_classical_share():
    summary = summary_of(counts_of("batch_with_a_nan")[1])
    assert summary.milliseconds > 0 and summary.saved_milliseconds is not None
    assert summary.classical_share == pytest.approx(1 / 8192, rel=0.01)


def test_torchrun():
    assert (
        run(
            "rank",
            launcher=["-m", "torch.distributed.run", "--standalone", "--local_addr=127.0.0.1", "--nproc_per_node=2"],
        )[1]
        == 2
    )


@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="other workers change the free memory")
@pytest.mark.parametrize("expandable", [False, True])
def test_the_program_can_still_have_all_of_the_memory(monkeypatch, expandable):
    pytest.importorskip("cupy")
    monkeypatch.setenv("PYTORCH_ALLOC_CONF", f"expandable_segments:{expandable}")
    assert run("memory")[1:] == (5, "")


def test_calls_that_are_passed_on_give_the_same_bits():
    digest, taken, reasons = run("passed_on")
    assert digest == subprocess.check_output([sys.executable, PROGRAMS, "passed_on"], text=True, env=environment())
    assert not taken and all(reason in reasons for reason in ("small", "type", "TF32"))
