from pathlib import Path

from click.testing import CliRunner
from scheme.samples import coefficients, lopsided, uvw_text

from subcuber.cli.scheme_commands import check, schemes
from subcuber.scheme import load_scheme
from subcuber.scheme.limits import MAX_FILE_BYTES


def test_a_saved_composition_reads_back(tmp_path):
    scheme = load_scheme("strassen").compose(lopsided())
    scheme.save(tmp_path / "both.json")
    assert coefficients(load_scheme(tmp_path / "both.json")) == coefficients(scheme)
    assert [path.name for path in tmp_path.iterdir()] == ["both.json"]


def test_a_failed_save_leaves_nothing_behind(tmp_path, refusal):
    (tmp_path / "taken.json").mkdir()
    assert "cannot be written" in refusal(lopsided().save, tmp_path / "taken.json")
    assert "cannot be written" in refusal(lopsided().save, tmp_path / "absent" / "s.json")
    assert "must end in .json" in refusal(lopsided().save, tmp_path / "s.exp")
    assert [path.name for path in tmp_path.iterdir()] == ["taken.json"]


def test_a_name_means_the_builtin_and_a_path_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("strassen").write_text(uvw_text(lopsided()))
    assert load_scheme("strassen").rank == 7
    assert load_scheme("./strassen") == load_scheme(Path("strassen")) == lopsided()


def test_things_that_are_not_scheme_files(tmp_path, refusal):
    assert "neither a file nor a built-in scheme (winograd, strassen" in refusal(load_scheme, "strasen")
    assert "neither a file" in refusal(load_scheme, "")
    assert "folder" in refusal(load_scheme, tmp_path)
    assert "a name, a path or a Scheme" in refusal(load_scheme, 7)
    assert ".npz" in refusal(load_scheme, "strassen", "2,2,2")
    path = tmp_path / "scheme"
    path.write_text(uvw_text(lopsided()), encoding="utf-16")
    assert "save it as UTF-8" in refusal(load_scheme, path)
    assert ".npz" in refusal(load_scheme, path, "2,2,2")
    with path.open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    assert "limit of 256 MiB" in refusal(load_scheme, path)


def test_the_schemes_command():
    rows = [line.split() for line in CliRunner().invoke(schemes).output.splitlines()]
    assert ["strassen", "<2,2,2;7>", "12.5%", "18", "12"] in rows
    assert ["laderman", "<3,3,3;23>", "14.8%", "98", "35"] in rows


def test_the_check_command(tmp_path):
    load_scheme("2x2x3").save(tmp_path / "s.json")
    output = CliRunner().invoke(check, [str(tmp_path / "s.json")]).output
    assert [" ".join(line.split()) for line in output.splitlines()] == [
        "scheme <2,2,3;11>, proved exactly",
        "dimensions 2 x 2 x 3",
        "rank 11",
        "multiplications saved 1 of 12 (8.3%)",
        "additions 20 (A 5, B 5, C 10; no sum shared)",
        "stability factor 12",
    ]
