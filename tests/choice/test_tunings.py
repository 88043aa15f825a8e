"""What "auto" makes of the tuning file."""

import json

import pytest
from choice.cards import CUBLAS, H100, choose, first_choice

from subcuber.choice import tunings
from subcuber.choice.tunings import Winner, store_winner
from subcuber.cli import main
from subcuber.errors import TuningError
from subcuber.spec.dtypes import F32, I32
from subcuber.spec.precision import Accuracy
from subcuber.spec.problem import Flag, Problem
from subcuber.spec.request import Request
from subcuber.version import VERSION

PROBLEM = Problem.row_major(F32, 300, 400, 500)  # too small for the model to leave cuBLAS
WINNER = Winner("hopper_f32_strassen_stream_level_2_128x256", 2, 0.5)
# Format 1, as released.
ENTRY = {
    "gpu": "H100",
    "version": VERSION,
    "dtype": "f32",
    "m": 300,
    "n": 400,
    "k": 500,
    "batch": 1,
    "layouts": "row,row,row",
    "kernel": "hopper_f32_strassen_stream_level_2_128x256",
    "split_k": 2,
    "median_ms": 0.5,
}
NO_GUARD = Request(accuracy=Accuracy.NORM)
STORED = ENTRY | {"accuracy": "norm"}


def chosen_for(problem, accuracy=Accuracy.NORM, **options):
    return choose(problem, H100, Request(accuracy=accuracy, **options))


def document(*entries, format=1):
    return json.dumps({"format": format, "entries": entries})


def test_auto_prefers_a_stored_winner_and_can_still_step_down(tuning_file):
    assert chosen_for(PROBLEM) == [CUBLAS]
    store_winner("H100", PROBLEM, NO_GUARD, WINNER)
    assert json.loads(tuning_file.read_text()) == {"format": 1, "entries": [STORED]}
    tuned, last = chosen_for(PROBLEM)
    assert (tuned.name, tuned.variant.split_k, last) == (WINNER.kernel, 2, CUBLAS)


def test_a_winner_does_not_override_the_caller():
    store_winner("H100", PROBLEM, NO_GUARD, WINNER)
    assert chosen_for(PROBLEM, max_level=1) == [CUBLAS]
    assert chosen_for(PROBLEM, level=1)[0].level == 1


@pytest.mark.parametrize("stored", [None, *Accuracy])
@pytest.mark.parametrize("asked", [None, *Accuracy])
def test_an_entry_serves_only_the_accuracy_that_it_was_raced_at(tuning_file, stored, asked):
    entry = ENTRY | {"kernel": "hopper_f32_residue_sw_stream_128x256"} | ({"accuracy": stored} if stored else {})
    tuning_file.write_text(document(entry))
    first, *_ = chosen_for(PROBLEM, asked)
    if (stored or Accuracy.NORM) is (asked or Accuracy.ELEMENT):
        assert first.name == entry["kernel"] and first.accuracy.keeps(stored or Accuracy.NORM)
    else:
        assert first is CUBLAS


def test_a_winner_gets_the_guard_that_its_accuracy_takes_or_is_passed_over():
    for accuracy in Accuracy:
        store_winner("H100", PROBLEM, Request(accuracy=accuracy), WINNER)
    norm, row, element = (chosen_for(PROBLEM, accuracy)[0] for accuracy in Accuracy)
    assert (norm.name, bool(norm.guard), row.name, bool(row.guard)) == (WINNER.kernel, False, WINNER.kernel, True)
    assert element is CUBLAS


@pytest.mark.parametrize("cap", [0, 2**26], ids=["no panel fits", "panels would"])
def test_a_winner_that_passes_the_cap_is_passed_over(cap):
    problem = Problem.row_major(F32, 3000, 4000, 100)
    store_winner("H100", problem, NO_GUARD, WINNER)
    assert chosen_for(problem)[0].name == WINNER.kernel
    assert WINNER.kernel not in [each.name for each in chosen_for(problem, max_workspace=cap) if each]


def test_a_gram_matrix_has_its_own_entry(tuning_file):
    problem, other = Problem.dense(F32, 400, 400, 500, 1, "tn"), WINNER._replace(kernel="hopper_f32_plain_128x256")
    store_winner("H100", problem, NO_GUARD, WINNER)
    assert chosen_for(problem, gram=True) == [CUBLAS]
    store_winner("H100", problem, NO_GUARD._replace(gram=True), other)
    assert [entry.get("gram") for entry in json.loads(tuning_file.read_text())["entries"]] == [None, True]
    usual, gram = chosen_for(problem)[0], chosen_for(problem, gram=True)[0]
    assert (usual.name, gram.name, gram.variant.gram) == (WINNER.kernel, other.kernel, True)
    assert chosen_for(problem._replace(flags=int(Flag.SKIP_UPPER)), gram=True) == [CUBLAS]


def test_each_modulus_has_its_own_entry():
    problem, name = PROBLEM._replace(dtype=I32), "hopper_i32_residue_sw_stream_level_2_128x256"
    store_winner("H100", problem, NO_GUARD._replace(modulus=251), Winner(name, 1, 0.5))
    firsts = {modulus: chosen_for(problem, modulus=modulus)[0] for modulus in (None, 7, 251)}
    assert [first.name == name for first in firsts.values()] == [False, False, True]
    assert firsts[251].variant.modulus == 251


def test_a_named_encoding_has_its_own_entry():
    name = "hopper_f32_residue_sw_stream_128x256"
    store_winner("H100", PROBLEM, NO_GUARD._replace(encoding="residues"), Winner(name, 1, 0.5))
    assert chosen_for(PROBLEM) == [CUBLAS] and chosen_for(PROBLEM, encoding="residues")[0].name == name


def test_cublas_can_be_the_winner():
    large = Problem.row_major(F32, 8192, 8192, 8192)
    assert chosen_for(large)[0] is not CUBLAS
    store_winner("H100", large, NO_GUARD, Winner("cublas", 1, 1.0))
    assert chosen_for(large) == [CUBLAS]


@pytest.mark.parametrize(
    "text",
    [
        *(document(ENTRY | change) for change in ({"gpu": "H200"}, {"version": "0.0"}, {"m": 301}, {"kernel": "gone"})),
        *(document(ENTRY | change) for change in ({"kernel": 7}, {"split_k": 0}, {"split_k": "2"})),
        document(ENTRY | {"kernel": "hopper_f64_sw_stream_128x128"}),
        document(None, [], "text"),
        document(ENTRY)[:-9],
        document(ENTRY, format=2),
        "",
    ],
)
def test_a_damaged_or_stale_entry_is_a_miss(tuning_file, text):
    tuning_file.write_text(text)
    assert chosen_for(PROBLEM) == [CUBLAS]


def test_a_damaged_entry_hides_no_other(tuning_file):
    tuning_file.write_text("\ufeff" + document(17, ENTRY | {"split_k": None}, ENTRY), encoding="utf-8")
    assert tunings.tuned_for("H100", PROBLEM, NO_GUARD) == WINNER


def test_storing_replaces_its_own_entry_and_keeps_the_rest(tuning_file):
    others = [ENTRY | {"version": "0.0"}, "damaged"]
    tuning_file.write_text(document(ENTRY | {"split_k": 1}, *others))
    store_winner("H100", PROBLEM, NO_GUARD, WINNER)
    assert json.loads(tuning_file.read_text())["entries"] == [*others, STORED]


@pytest.mark.parametrize("text", [document(ENTRY)[:-9], document(ENTRY, format=2)])
def test_a_file_that_cannot_be_read_is_never_overwritten(tuning_file, text):
    tuning_file.write_text(text)
    with pytest.raises(TuningError, match=r"tuning.json"):
        store_winner("H100", PROBLEM, NO_GUARD, WINNER)
    assert tuning_file.read_text() == text


@pytest.mark.gpu
def test_tune_stores_what_auto_then_runs(device, run_main):
    status, out, _ = run_main(main, "tune", "--m=3072", "--dtype=f32", "--max_level=1")
    problem = Problem.row_major(F32, 3072, 3072, 3072)
    winner, chosen = (
        tunings.tuned_for(device.name, problem, Request()),
        first_choice(problem, device.profile, Request()),
    )
    assert status == 0 and winner.kernel in out.splitlines()[1]
    assert (chosen.name if chosen else "cublas") == winner.kernel
