"""What earlier releases documented keeps working, and the files that they wrote keep opening.

Everything in files/ and pytorch/ was written by commit 40bd99e, or written for it and accepted by it; and likewise
files/with_accuracies/ by 20a89cb. Never write them again. The evaluation's larger tables are cut to their first step.
"""

import shlex
import shutil
from pathlib import Path

import pytest

import kernel_runner.cli
import subcuber.cli

PROGRAMS = {"subcuber": subcuber.cli.main, "kernel_runner": kernel_runner.cli.main}


@pytest.fixture
def among_old_files(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "files", tmp_path / "files"))


@pytest.fixture
def run(among_old_files, run_main):
    """Runs a command line in this process, checks its exit status, and gives its stdout, or stderr if it failed."""

    def run_line(line, status=0):
        program, *arguments = shlex.split(line)
        found, out, err = run_main(PROGRAMS[program], *arguments)
        assert found == status, err
        return err if status else out

    return run_line
