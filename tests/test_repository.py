"""The shape of the source tree. `make lint` checks the direction of its imports."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def files():
    """Those that git tracks or would add, relative to the root."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    return [Path(name) for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0") if name]


def test_there_is_no_symbolic_link(files):
    """pip unpacks a link in a zip as a text file, so a package built from one would lack what it points to."""
    assert [path for path in files if (ROOT / path).is_symlink()] == []


def test_the_source_names_no_path_that_is_gone(files):
    sources = [path for path in files if path.parts[0] in ("subcuber", "kernel_runner", "scripts")]
    text = re.sub(r"#include .*", "", "".join((ROOT / path).read_text() for path in sources))
    named = set(re.findall(r"(?<![\w/{}])(?:\w+/)+\w+\.(?:py|cuh|hpp|md|toml)(?:\.in)?\b", text))
    known = {"/".join(path.parts[start:]) for path in files for start in range(len(path.parts))}
    assert len(named) > 20 and named - known == set()
