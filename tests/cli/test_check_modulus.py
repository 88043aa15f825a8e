"""`subcuber check --modulus`."""

import re

import pytest

from subcuber.scheme import load_scheme


def test_the_modulus_admits_a_scheme_and_is_printed(run, binary, tmp_path):
    load_scheme(binary, modulus=2).save(saved := tmp_path / "saved.json")
    for arguments in ((binary, "--modulus=2"), (saved,)):
        status, out, _ = run("check", *arguments)
        assert status == 0 and "<1,2,1;3>" in out and re.search(r"^modulus +2$", out, re.MULTILINE)


def test_a_rational_scheme_has_no_modulus(run):
    assert "modulus" not in run("check", "strassen")[1]
    assert re.search(r"modulus +none", run("check", "strassen", "--modulus=2")[1])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "modulus=2 admits it"),
        (("--modulus=3",), "not a matrix product modulo 3"),
        (("--modulus=0",), "from 2 to 2^31 - 1"),
        (("--modulus=2.0",), "not a valid integer"),
    ],
)
def test_refusals(run, binary, options, cause):
    status, out, err = run("check", binary, *options)
    assert status != 0 and not out and cause in err
