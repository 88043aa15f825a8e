"""What the commands write never costs the user a file."""

import os

import pytest

from subcuber.cli.outputs import read_output
from subcuber.scheme import load_scheme

QUICK = "hopper_f16_sw_cublas_leaf"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert run("compile", "--kernel", QUICK, "--output=~/k")[0] == 0
    return tmp_path / "k"


@pytest.mark.parametrize("other", ["--layout=nt", "--unaligned", "--streams=7", "--gpu_arch=100", "--accuracy=row"])
def test_a_kernel_does_not_replace_another_of_its_name(run, folder, other):
    before = contents(folder)
    status, _, err = run("compile", "--kernel", QUICK, "-o", folder, other)
    assert status == 1 and "is there already" in err and contents(folder) == before


def test_two_schemes_of_one_shape_do_not_share_files(run, tmp_path):
    for name, status in ("strassen", 0), ("winograd", 1):
        load_scheme(name).save(scheme := tmp_path / f"{name}.json")
        arguments = ("--kernel=hopper_f16_2x2x2r7_cublas_leaf", "--scheme", scheme, "-o", tmp_path)
        assert run("compile", *arguments)[0] == status


def test_a_kernel_replaces_its_own_files_from_another_release(run, folder):
    before, source = contents(folder), folder / f"{QUICK}.cu"
    source.write_text(source.read_text().replace("#include <", "#include <older/"))
    assert run("compile", "--kernel", QUICK, "-o", folder)[0] == 0 and contents(folder) == before


def test_a_guarded_kernel_comes_with_its_fallback(run, tmp_path):
    name = "ampere_f64_residue_sw_cublas_leaf"
    assert "fallback" in run("compile", "--kernel", name, "-o", "-")[2]
    (mine := tmp_path / f"{name}.standby.cu").write_text("mine")
    assert run("compile", "--kernel", name, "-o", tmp_path)[0] == 1 and contents(tmp_path) == {mine.name: b"mine"}
    mine.unlink()
    for _ in range(2):
        status, out, _ = run("compile", "--kernel", name, "-o", tmp_path)
        assert (status, out.split()) == (0, [str(tmp_path / f"{name}{end}") for end in (".cubin", ".standby.cubin")])
    files = contents(tmp_path)
    assert len(files) == 4 and files[mine.name].startswith(b"// ampere_f64_plain_")
    assert b"subcuber_products" in files[f"{name}.standby.cubin"] != files[f"{name}.cubin"]


def test_a_users_own_file_is_not_replaced(run, tmp_path):
    (tmp_path / f"{QUICK}.cu").write_text("mine")
    assert run("compile", "--kernel", QUICK, "-o", tmp_path)[0] == 1
    assert contents(tmp_path) == {f"{QUICK}.cu": b"mine"}


def test_a_dash_prints_the_source(run, folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert run("compile", "--kernel", QUICK, "-o", "-") == (0, (folder / f"{QUICK}.cu").read_text(), "")
    assert not (folder / "-").exists()


def test_a_file_that_is_open_is_added_to(tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as file:
        read_output(f"/dev/fd/{file.fileno()}").write(b"report\n")
    assert log.read_text() == "earlier\nreport\n"


def test_a_replaced_file_keeps_its_links_and_permissions(tmp_path):
    (private := tmp_path / ("x" * 255)).touch(0o600)
    (link := tmp_path / "link").symlink_to(private)
    read_output(str(link)).write(b"report")
    assert link.is_symlink() and private.read_bytes() == b"report" and os.stat(private).st_mode & 0o777 == 0o600
