import pytest
from scheme.samples import lopsided, sms_texts

from subcuber.scheme import classical, load_scheme


def save(folder, texts, name="s"):
    for part, text in texts.items():
        (folder / f"{name}_{part}.sms").write_bytes(text.encode())
    return folder / f"{name}_L.sms"


@pytest.mark.parametrize("part", "LRP")
def test_any_of_the_three_files_names_the_scheme(tmp_path, part):
    texts = sms_texts(lopsided())
    texts["R"] = "\ufeff" + texts["R"].lower().replace("\n", " \r\n")
    save(tmp_path, texts)
    assert load_scheme(tmp_path / f"s_{part}.sms") == lopsided()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 1 R\n1 1 1\n", "in s_P.sms: line 2: the file ends without"),
        ("1 1 1\n0 0 0", "line 1: expected the header"),
        ("1 1 R\n1 2 1\n0 0 0", "line 2: entry (1, 2) is outside"),
        ("1 1 R\n1 1\n0 0 0", "line 2: expected 'row column value'"),
        ("1 1 R\n1 1 1\n1 1 1\n0 0 0", "line 3: entry (1, 1) is given twice"),
        ("1 1 R\n0 0 0\n1 1 1", "line 3: there is more"),
        ("1 1 R\n1 1 -2/3*X\n0 0 0", "irrational"),
        ("1 1 R\n1 1 1/2X\n0 0 0", "irrational"),
        ("# 1013 is a placeholder for sqrt(3)\n1 1 R\n1 1 -2026/3\n0 0 0", "irrational"),
        ("1 2 R\n1 1 1\n0 0 0", "must equal the rank"),
        ("3 1 R\n1 1 1\n0 0 0", "not a matrix product"),
    ],
)
def test_refusals(tmp_path, refusal, text, cause):
    assert cause in refusal(load_scheme, save(tmp_path, sms_texts(classical(1, 1, 1)) | {"P": text}))


def test_a_huge_header_is_refused_before_anything_is_allocated(tmp_path, refusal):
    assert "limit" in refusal(load_scheme, save(tmp_path, dict.fromkeys("LRP", "100000000 100000000 R\n0 0 0")))


def test_a_missing_file_is_named(tmp_path, refusal):
    path = save(tmp_path, sms_texts(lopsided()))
    (tmp_path / "s_P.sms").unlink()
    assert "s_P.sms is missing" in refusal(load_scheme, path)


def test_half_of_an_alternative_basis(tmp_path, refusal):
    path = save(tmp_path, dict.fromkeys("LRP", "1 1 R\n1 1 2\n0 0 0"), "s-ALT")
    assert "alternative-basis scheme: not a matrix product" in refusal(load_scheme, path)
