"""DTensor's row-, column-, k- and batch-sharded products, and FSDP2, on two gloo processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_two_processes(tmp_path):
    script = Path(__file__).with_name("sharded_rank.py")
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": search_path}
    command = [sys.executable, "-X", "faulthandler", script]  # a crash then says where each thread was
    ranks = [subprocess.Popen([*command, str(rank), tmp_path / "rendezvous"], env=environment) for rank in range(2)]
    try:
        assert [rank.wait(timeout=240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
