import bz2
import gzip
import os
import pickle
import zipfile

import numpy as np
import pytest
from scheme.samples import coefficients, lopsided, matrices

from subcuber.scheme import limits, load_scheme
from subcuber.scheme.loading import is_archive


def columns(scheme, dtype):
    return [table.reshape(scheme.rank, -1).T.astype(dtype) for table in matrices(scheme)]


def pickled(items):
    array = np.empty(3, dtype=object)
    for index, item in enumerate(items):
        array[index] = item
    return array


@pytest.fixture
def archive(tmp_path):
    u, v, w = columns(lopsided(), np.float64)
    members = {
        "2,2,2": np.stack(columns(load_scheme("strassen"), np.int32)),
        "2,3,4": pickled([np.asfortranarray(u), np.ascontiguousarray(v, np.int64), w.astype(np.float32)]),
    }
    np.savez_compressed(tmp_path / "schemes.npz", **members)
    return tmp_path / "schemes.npz"


def test_a_plain_array(archive):
    assert coefficients(load_scheme(archive, "2,2,2")) == coefficients(load_scheme("strassen"))


@pytest.mark.parametrize("key", ["2,3,4", "2x3x4", "<2, 3, 4>"])
def test_a_pickled_object_array(archive, key):
    assert load_scheme(archive, key) == lopsided()


def test_a_lone_member_needs_no_key(tmp_path):
    np.savez(tmp_path / "one.npz", pickled(columns(lopsided(), ">f8")))
    assert load_scheme(tmp_path / "one.npz") == lopsided()


@pytest.mark.parametrize("key", [None, "9,9,9"])
def test_a_missing_key_lists_the_keys(archive, refusal, key):
    assert "'2,2,2' '2,3,4'" in refusal(load_scheme, archive, key)


def test_a_pickle_cannot_call_anything(tmp_path, refusal):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    np.savez(tmp_path / "bad.npz", pickled([MakesAFolder()] * 3))
    assert "only NumPy's array types" in refusal(load_scheme, tmp_path / "bad.npz")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (np.ones((2, 4, 7)), "expected U, V and W"),
        (np.ones((3, 7)), "one column per product"),
        (np.ones((3, 1, 1), complex), "not integers or real floats"),
        (np.full((3, 1, 1), 0.9999999), "approximate"),
        (np.ones((3, 1, 40000), np.int8), "limit"),
        (pickled(["u", "v", "w"]), "not an array of three numeric arrays"),
    ],
)
def test_refusals(tmp_path, refusal, member, cause):
    np.savez(tmp_path / "bad.npz", member)
    assert cause in refusal(load_scheme, tmp_path / "bad.npz")


def test_a_cut_archive(archive, refusal):
    archive.write_bytes(archive.read_bytes()[:-40])
    assert "not a readable .npz archive" in refusal(load_scheme, archive, "2,2,2")


def test_the_size_limit_holds_for_the_unpacked_member(archive, refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", archive.stat().st_size)
    assert "limit" in refusal(load_scheme, archive, "2,3,4")


@pytest.mark.parametrize("name", ["schemes", "schemes.bin", "schemes.npz.1", "schemes.zip", "schemes.json", "s_L.sms"])
def test_an_archive_is_known_by_its_content(archive, name):
    renamed = archive.rename(archive.with_name(name))
    assert is_archive(renamed)
    assert is_archive(str(renamed))
    assert load_scheme(renamed, "2,3,4") == lopsided()


def test_what_is_not_an_archive(archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    archive.rename("strassen")
    lopsided().save("saved.json")
    os.mkfifo("pipe")
    assert is_archive("./strassen")
    assert not any(map(is_archive, ["strassen", "saved.json", "pipe", "absent", ".", "", "x" * 5000]))


def test_a_zip_file_of_something_else(tmp_path, refusal):
    with zipfile.ZipFile(tmp_path / "scheme.docx", "w") as document:
        document.writestr("word/document.xml", "<document/>")
    assert "holds no NumPy array" in refusal(load_scheme, tmp_path / "scheme.docx")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: np.save(file, np.ones((3, 7, 4))), "NumPy .npy file"),
        (lambda file: pickle.dump(np.ones((3, 7, 4)), file), "a pickle"),
        (lambda file: file.write(gzip.compress(b"1 1 1 1")), "compressed"),
        (lambda file: file.write(bz2.compress(b"1 1 1 1")), "compressed"),
    ],
)
def test_another_binary_file_is_named_for_what_it_is(tmp_path, refusal, write, cause):
    with (tmp_path / "scheme").open("wb") as file:
        write(file)
    message = refusal(load_scheme, tmp_path / "scheme")
    assert cause in message and "UTF-8" not in message
