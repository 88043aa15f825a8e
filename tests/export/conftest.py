import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def tool():
    """Runs a build tool and returns its output. Skips the test where there is no such tool."""

    def run(program, *arguments):
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture(scope="session")
def cmake_build(tool):
    def build(source, binary, *options):
        tool("nvcc", "--version")
        tool("cmake", "-S", source, "-B", binary, *options)
        return tool("cmake", "--build", binary, "--parallel", 2)

    return build
