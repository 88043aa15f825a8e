from functools import partial

import pytest

from kernel_runner.cli import main


@pytest.fixture
def run(run_main):
    return partial(run_main, main)
