"""Against the real cuBLAS. The stats show which calls our kernels ran."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from subcuber.blas.preloading import preloading
from subcuber.blas.report import TAKEN, Stats
from subcuber.blas.server import Server
from subcuber.spec.gpus import HOPPER

pytestmark = pytest.mark.gpu
PROGRAMS = Path(__file__).with_name("gpu_programs.py")


@pytest.fixture(autouse=True)
def needs_pytorch_on_hopper(device):
    if device.gpu is not HOPPER:
        pytest.skip("these shapes are the ones that are taken on Hopper")
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a PyTorch that was built for CUDA")


def run(name, launcher=(), max_workspace=None):
    """The program's output, how many calls were taken, and why others were passed on."""
    with Server(max_workspace, Stats()) as server:
        server.start(poll_interval=0.01)
        command = [sys.executable, *launcher, PROGRAMS, name]
        done = subprocess.run(command, env=preloading(os.environ, server), capture_output=True, text=True)
        server.shutdown()
    counts = server.stats.counts()
    assert done.returncode == 0, (done.stderr[-2000:], counts)
    taken = sum(each.calls for each in counts if each.kind == TAKEN and re.search("halves|residue", each.text))
    return done.stdout, taken, " | ".join(each.text for each in counts if each.kind != TAKEN)


TAKEN_CALLS = {"layer": 3, "views": 1, "batch_with_a_nan": 1, "conjugates": 2, "syrk": 2, "herk": 2, "gram": 2}
TAKEN_CALLS["complex_step"] = 1


@pytest.mark.parametrize("name", TAKEN_CALLS)
def test_taken_calls_are_right(name):
    assert run(name)[1:] == (TAKEN_CALLS[name], "")


def test_in_panels_under_a_cap():
    assert run("layer", max_workspace=12 * 2**20)[1:] == (3, "")


def test_threads_and_streams():
    assert run("threads_and_streams")[1] == 60


def test_a_graph():
    _, taken, reasons = run("graph")
    assert taken == 4 and "captured" in reasons


def test_torchrun():
    assert (
        run("rank", ["-m", "torch.distributed.run", "--standalone", "--local_addr=127.0.0.1", "--nproc_per_node=2"])[1]
        == 2
    )


@pytest.mark.skipif("PYTEST_XDIST_WORKER" in os.environ, reason="other workers change the free memory")
def test_the_program_can_still_have_all_of_the_memory():
    assert run("memory")[1:] == (4, "")


def test_scalars_on_the_device():
    assert run("scalars_on_the_device")[1:] == (0, "alpha and beta are on the device")


def test_calls_that_are_passed_on_give_the_same_bits():
    digest, taken, reasons = run("passed_on")
    assert digest == subprocess.check_output([sys.executable, PROGRAMS, "passed_on"], text=True)
    assert not taken and all(reason in reasons for reason in ("small", "type", "TF32"))
