"""Published files, from the folder that SUBCUBER_SCHEMES names. Its expected.json says what each one is."""

import json
import os
from pathlib import Path

import pytest
from scheme.samples import multiplies

from subcuber.scheme import load_scheme
from subcuber.scheme.measures import count_additions

FOLDER = Path(os.environ.get("SUBCUBER_SCHEMES", ""))
if not FOLDER.parts:
    pytest.skip("set SUBCUBER_SCHEMES to a folder of published schemes with expected.json", allow_module_level=True)

ENTRIES = json.loads((FOLDER / "expected.json").read_text())
CAUSES = {"mod2": "valid only mod 2", "apa": "approximate", "Q(sqrt3)": "irrational", "wrong": "not a matrix product"}


def _name(entry):
    return f"{entry['file']} {entry['key'] or ''}".strip()


@pytest.mark.parametrize("entry", [entry for entry in ENTRIES if entry["kind"] == "Q"], ids=_name)
def test_a_rational_scheme_loads(entry):
    scheme = load_scheme(FOLDER / entry["file"], entry["key"])
    assert (*scheme.dims, scheme.rank) == (entry["m"], entry["k"], entry["n"], entry["rank"])
    assert scheme.stability == pytest.approx(entry["stability"], abs=1e-4)
    assert sum(count_additions(scheme.u, scheme.v, scheme.w)) == entry["additions"]


@pytest.mark.parametrize("entry", [entry for entry in ENTRIES if entry["kind"] != "Q"], ids=_name)
def test_any_other_is_refused_with_its_cause(refusal, entry):
    message = refusal(load_scheme, FOLDER / entry["file"], entry["key"])
    assert [kind for kind, cause in CAUSES.items() if cause in message] == [entry["kind"]]


@pytest.mark.parametrize("entry", [entry for entry in ENTRIES if entry["kind"] in ("Q", "mod2")], ids=_name)
def test_a_modulus_is_kept_only_where_it_is_needed(entry):
    scheme = load_scheme(FOLDER / entry["file"], entry["key"], modulus=2)
    assert (*scheme.dims, scheme.rank) == (entry["m"], entry["k"], entry["n"], entry["rank"])
    assert scheme.modulus == (2 if entry["kind"] == "mod2" else None) and multiplies(scheme)
